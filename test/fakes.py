"""Quick stand-ins for the two 2D models. They know colours, and nothing else."""

import zlib

import cv2
import numpy as np
import torch
from scipy import ndimage

from panogs_ros.core.groups import unit
from panogs_ros.models.loading import Models
from panogs_ros.models.thresholds import Thresholds

WIDTH = 32
PATCHES = 32, 48  # rows and columns
COLOURS = {"red": (200, 40, 40), "green": (60, 130, 50), "blue": (40, 60, 200), "grey": (110, 110, 110)}
WORDS = {"car": "red", "tree": "green", "grass": "green", "bush": "green", "road": "grey", "floor": "grey"}
# Where a bush looks just like a tree, a tree's score is near the least that is published, and chance decides.
WITHOUT_BUSHES = {word: colour for word, colour in WORDS.items() if word != "bush"}
_WAVES = np.random.default_rng(0).normal(0, 6, (3, WIDTH // 2))


def feature(colours):
    """Unit vectors that are alike for like hues, however bright."""
    colours = np.asarray(colours, float) + 1
    phases = colours / colours.sum(-1, keepdims=True) @ _WAVES
    return (np.concatenate([np.cos(phases), np.sin(phases)], -1) / np.sqrt(WIDTH / 2)).astype(np.float32)


def _noise(text):
    return unit(np.random.default_rng(zlib.crc32(text.encode())).normal(size=WIDTH).astype(np.float32))


class FakeEncoder:
    name, device, thresholds = "fake", torch.device("cpu"), Thresholds()
    words = WORDS

    def warm_up(self):
        pass

    def tokens(self, pixels, rows, spots=None):
        """As in the real encoder, the patches that are not at or beside one of the `spots` are zero."""
        values = feature(cv2.resize(pixels, PATCHES[::-1], interpolation=cv2.INTER_AREA))
        if spots is not None:
            wanted = np.zeros(PATCHES, bool)
            wanted[tuple((spots[:, ::-1] * PATCHES).astype(int).T)] = True
            values[~ndimage.binary_dilation(wanted, np.ones((3, 3)))] = 0
        return torch.from_numpy(values)

    def crop_tokens(self, crops):
        coarse = [cv2.resize(crop, (8, 8), interpolation=cv2.INTER_AREA) for crop in crops]
        return torch.from_numpy(feature(coarse))

    def describe(self, means):
        return torch.nn.functional.normalize(means).numpy()

    def embed_texts(self, texts, brief=False):
        """As in the real encoder, a `brief` embedding is near the full one, at a cosine of about 0.98."""
        vectors = np.stack([self._text(text.lower()) for text in texts])
        return unit(vectors + 0.2 * _noise("one template")) if brief else vectors

    def _text(self, text):
        for word in text.split():
            if (colour := self.words.get(word, word)) in COLOURS:
                return feature(COLOURS[colour])
        return _noise(text)


class FakeMasker:
    """Floods the image from each prompt, once for each likeness of colour. Loose masks spill over blurred edges."""

    def __init__(self, likenesses=(0.97, 0.9, 0.8)):
        self._likenesses = likenesses

    def open(self, pixels, size):
        features = feature(cv2.resize(pixels, (96, 64), interpolation=cv2.INTER_AREA))

        def mask(x, y, likeness):
            regions, _ = ndimage.label(features @ features[y, x] > likeness)
            return np.where(regions == regions[y, x], 8.0, -8.0)

        def prompt(points):
            logits = [
                [mask(x, y, likeness) for likeness in self._likenesses] for x, y in (points * (96, 64)).astype(int)
            ]
            return torch.tensor(np.array(logits), dtype=torch.float32), torch.full(
                (len(points), len(self._likenesses)), 0.9
            )

        return prompt


def fake_models(words=WORDS):
    encoder = FakeEncoder()
    encoder.words = words
    return Models(encoder, FakeMasker(), torch.device("cpu"))
