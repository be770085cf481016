"""Judges objects by an example image, in place of a text."""

from pathlib import Path

import cv2
import numpy as np

from panogs_ros.core.groups import grouping, unit
from panogs_ros.errors import InputError
from panogs_ros.language.vocabulary import Vocabulary, everyday_classes
from panogs_ros.models.protocols import ImageTextEncoder
from panogs_ros.panoptic.classifier import Predictions
from panogs_ros.panoptic.merging import merge_touching
from panogs_ros.panoptic.regions import Regions

EXAMPLE = Vocabulary.model_validate([{"name": "example", "thing": True, "ground": False}])  # names the matches

_SPREAD = 0.45  # of the weight of its patches about the middle, in half sides; the edges are mostly background
_WIDEST = 3  # times its height; each square of it costs a pass of the model


class ImageClassifier:
    """Gives label 1 to the objects that look like an example image.

    Any two images have much in common, so a low cosine counts only if both look like the same everyday class.
    """

    def __init__(self, pixels: np.ndarray, encoder: ImageTextEncoder) -> None:
        self._thresholds = encoder.thresholds
        self._example = _feature(pixels, encoder)
        owners = [entry for entry in everyday_classes() for _ in entry.texts]
        self._texts = encoder.embed_texts([text for entry in everyday_classes() for text in entry.texts])
        self._kind = owners[(self._texts @ self._example).argmax()]
        self._of_kind = np.array([entry.name == self._kind.name for entry in owners])

    def classify(self, regions: Regions) -> Predictions:
        """A match's confidence is its cosine with the example."""
        cosines, matches = np.zeros(len(regions.sizes), np.float32), np.zeros(len(regions.sizes), bool)
        if regions.evidence.any():
            codes = unit(grouping(regions.objects, np.sqrt(regions.evidence)) @ regions.descriptors)
            cosines = codes @ (regions.basis @ regions.centred(self._example))
            akin = self._of_kind[(codes @ (regions.basis @ self._texts.T)).argmax(1)]
            # The ground at a thing's foot takes on much of its look.
            matches = (cosines > np.where(akin, self._thresholds.akin, self._thresholds.alike)) & (
                (regions.tops == 0) == self._kind.ground
            )
        owners = merge_touching(regions, matches.astype(int))
        columns = matches.astype(np.uint16), (cosines * matches).clip(0, 1), matches, owners
        return Predictions(*(column[regions.objects] for column in columns))


def read_example(path: Path) -> np.ndarray:
    """Reads an image file as [H, W, 3] uint8 RGB."""
    try:
        data = np.fromfile(path.expanduser(), np.uint8)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    try:
        return cv2.cvtColor(cv2.imdecode(data, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)
    except cv2.error as error:
        raise InputError(f"{path} is not an image that can be read. Save it as a PNG or a JPEG.") from error


def _feature(pixels: np.ndarray, encoder: ImageTextEncoder) -> np.ndarray:
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        raise InputError(f"An example is an [H, W, 3] uint8 RGB array, and this is {pixels.dtype} {pixels.shape}.")
    height, width, _ = pixels.shape
    pixels = cv2.resize(pixels, (min(width, _WIDEST * height), height), interpolation=cv2.INTER_AREA)
    tokens = encoder.tokens(pixels, 1)
    weights = np.outer(*(np.exp(-0.5 * (np.linspace(-1, 1, side) / _SPREAD) ** 2) for side in tokens.shape[:2]))
    return encoder.describe(tokens.new_tensor(weights.reshape(1, -1) / weights.sum()) @ tokens.flatten(0, 1))[0]
