"""A set of 3D Gaussians, as they are stored, exported and drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from panogs_ros.core.groups import pick


@dataclass(frozen=True, eq=False)
class Gaussians:
    """3D Gaussians as arrays, with one row for each."""

    means: np.ndarray  # [N, 3] float32 metres
    quats: np.ndarray  # [N, 4] float32 wxyz, map from Gaussian; a disc's normal is its z axis
    log_scales: np.ndarray  # [N, 3] float32, of standard deviations in metres
    opacity_logits: np.ndarray  # [N] float32
    colors: np.ndarray  # [N, 3] float32 RGB in 0..1
    anchors: np.ndarray  # [N] int32, the anchor that holds each one's language and labels

    def __len__(self) -> int:
        return len(self.means)

    def take(self, which: np.ndarray) -> "Gaussians":
        """Returns the Gaussians that an index or a mask picks."""
        return Gaussians(*pick((getattr(self, field.name) for field in fields(self)), which))

    @staticmethod
    def concatenate(parts: Sequence["Gaussians"]) -> "Gaussians":
        """Joins any number of sets, leaving their anchor numbers as they are."""
        none = (np.zeros((0, *shape), np.float32) for shape in ((3,), (4,), (3,), (), (3,)))
        parts = parts or [Gaussians(*none, np.zeros(0, np.int32))]  # type: ignore[call-arg]
        return Gaussians(*(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(Gaussians)))
