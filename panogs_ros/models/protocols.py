"""What the mapper needs of its two 2D models. Implement these to use your own; docs/models.md has an example."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np

from panogs_ros.models.thresholds import Thresholds

if TYPE_CHECKING:
    import torch

# Takes [P, 2] points, as fractions of the image's width and height. For each it gives K masks that hold the point, as
# [P, K, h, w] logits that are above 0 inside, and their [P, K] quality from 0 to 1.
Prompter = Callable[[np.ndarray], "tuple[torch.Tensor, torch.Tensor]"]


class ImageTextEncoder(Protocol):
    """Gives regions of images, and texts, as unit vectors in one space. Two threads may call it at once."""

    @property
    def name(self) -> str:
        """A map stores this, and is asked only with an encoder of the same name."""

    @property
    def device(self) -> "torch.device | str":
        """Where it runs."""

    @property
    def thresholds(self) -> Thresholds:
        """The cosines at which its vectors count as matching."""

    def warm_up(self) -> None:
        """Loads now what the first new text would otherwise wait for. The ROS node calls it as it starts."""

    def tokens(self, pixels: np.ndarray, rows: int, spots: np.ndarray | None = None) -> "torch.Tensor":
        """Takes an [H, W, 3] uint8 RGB image to an [h, w, C] grid of values, which are averaged over each region.

        `rows` is the number of tiles that the image's height should be cut into. Cells far from all [N, 2] `spots`,
        which are fractions of width and height, may be left zero. Both are hints, and may be ignored.
        """

    def crop_tokens(self, crops: Sequence[np.ndarray]) -> "torch.Tensor":
        """Takes N small RGB images, each around one object, to [N, h, w, C] values like those of `tokens`.

        The images differ in shape. A map has about ten for each whole image, so a coarse grid is enough.
        """

    def describe(self, means: "torch.Tensor") -> np.ndarray:
        """Takes the [R, C] means of `tokens` over regions to their [R, D] unit vectors."""

    def embed_texts(self, texts: Sequence[str], brief: bool = False) -> np.ndarray:
        """[T, D] unit vectors. `brief` says that a user is waiting, so speed matters more than accuracy."""


class MaskModel(Protocol):
    """Outlines the objects in an image. Two threads may call it at once."""

    def open(self, pixels: np.ndarray, size: int) -> Prompter:
        """Looks at an [H, W, 3] uint8 RGB image, with about as many pixels as a square of this size."""
