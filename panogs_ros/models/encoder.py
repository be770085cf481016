"""A pretrained image-text encoder: image regions and texts as unit vectors in one space."""

import hashlib
import io
import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np
from safetensors import safe_open

from panogs_ros import CACHE
from panogs_ros.models.checkpoint import PINNED, SAFETENSORS, Checkpoint, locate, split_name, write_cached
from panogs_ros.models.thresholds import Thresholds, for_siglip

if TYPE_CHECKING:
    import torch

    from panogs_ros.models.siglip import TextTower, VisionTower
    from panogs_ros.models.transformers_towers import TransformersTowers

TEMPLATES = ("a photo of a {}.", "a photo of the {}.", "there is a {} in the scene.", "{}")


class PretrainedEncoder:
    """A SigLIP or CLIP checkpoint, by name or folder. SigLIP at a fixed resolution needs no transformers.

    Each tower loads on first use: a query needs no vision tower, and cached texts need neither a tower nor torch.
    """

    def __init__(self, name: str, device: "torch.device | str" = "cpu", int8: bool = True) -> None:
        self._asked, self.device, self._int8 = name, device, int8
        self._embed_text = lru_cache(4096)(self._from_disk)

    @cached_property
    def name(self) -> str:
        """The model's name with the revision of its weights, as a map stores it."""
        source, revision = split_name(self._asked)
        return f"{source}@{revision}" if revision else self._checkpoint.name

    @cached_property
    def thresholds(self) -> Thresholds:
        """Those measured for SigLIP 2 base, moved by the logit scale and bias that another SigLIP has learnt."""
        if split_name(self._asked)[0] in PINNED:
            return Thresholds()
        for file in self._checkpoint.folder.glob(SAFETENSORS):
            with safe_open(file, "pt") as weights:
                if {"logit_scale", "logit_bias"} <= set(weights.keys()):
                    scale, bias = (weights.get_tensor(f"logit_{name}").item() for name in ("scale", "bias"))
                    return for_siglip(math.exp(scale), bias)
        return Thresholds()

    def load(self) -> None:
        """Loads the vision tower now, so that a missing model shows before any work is done."""
        _ = self._vision

    def warm_up(self) -> None:
        """Loads and runs the text tower now, so that the first new text does not wait for that."""
        self._text.embed(["a text"])

    def tokens(self, pixels: np.ndarray, rows: int, spots: np.ndarray | None = None) -> "torch.Tensor":
        """Dense [h, w, D] values, from `rows` of tiles. Patches far from all [N, 2] `spots` may be left zero."""
        return self._vision.tokens(pixels, rows, spots)

    def crop_tokens(self, crops: Sequence[np.ndarray]) -> "torch.Tensor":
        """Dense [N, h, w, D] values of small pictures of any shape, on one coarse grid."""
        return self._vision.crop_tokens(crops)

    def describe(self, means: "torch.Tensor") -> np.ndarray:
        """The features of regions, from the [R, D] means of their `tokens`."""
        return self._vision.describe(means)

    def embed_texts(self, texts: Sequence[str], brief: bool = False) -> np.ndarray:
        """[T, D], each the mean over a few templates. They are kept on disk, since a vocabulary takes seconds.

        If `brief`, only one template is used, which is four times as quick.
        """
        return np.stack([self._embed_text(text.lower(), brief) for text in texts])

    def _from_disk(self, text: str, brief: bool) -> np.ndarray:
        sentences = [template.format(text) for template in (TEMPLATES[:1] if brief else TEMPLATES)]
        file = CACHE / "texts" / f"{hashlib.sha256(repr((self.name, sentences)).encode()).hexdigest()}.npy"
        if not file.exists():
            total = self._text.embed(sentences).sum(0)
            np.save(data := io.BytesIO(), total / np.linalg.norm(total))
            write_cached(file, data.getvalue())
        return np.load(file)

    @cached_property
    def _checkpoint(self) -> Checkpoint:
        return locate(self._asked, ("tokenizer*.json",))

    @cached_property
    def _by_transformers(self) -> "TransformersTowers | None":
        """None where the project's own towers can run the checkpoint, which are faster."""
        files = self._checkpoint.has("tokenizer.json") and self._checkpoint.has(SAFETENSORS)
        if files and self._checkpoint.read_json("config.json").get("model_type") == "siglip":
            return None
        from panogs_ros.models.transformers_towers import TransformersTowers

        return TransformersTowers(self._checkpoint, self.device)

    @cached_property
    def _vision(self) -> "VisionTower | TransformersTowers":
        from panogs_ros.models.siglip import VisionTower

        return self._by_transformers or VisionTower(self._checkpoint, self.device, self._int8)

    @cached_property
    def _text(self) -> "TextTower | TransformersTowers":
        from panogs_ros.models.siglip import TextTower

        return self._by_transformers or TextTower(self._checkpoint, self.device)
