"""Classes from text: each segment's language, checked against its object's and against what the vocabulary knows."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from panogs_ros.core.groups import greatest, grouping
from panogs_ros.language.vocabulary import Vocabulary
from panogs_ros.models.protocols import ImageTextEncoder
from panogs_ros.panoptic.regions import Regions
from panogs_ros.panoptic.rivals import choose_rivals, is_kind_of

_BARRED = 10.0  # taken from a cosine, this rules a class out
_SLENDER_WIDTH = 2.0  # metres
_TALL = 0.5  # metres; ground that may be higher than this may be something that stands, too
_SOME_ANCHORS, _GLIMPSE = 10, 0.2
_FRAGMENT = 0.5  # of the size of the thing that it touches
_LEEWAY = 0.1  # of a box's length


@dataclass(frozen=True, eq=False)
class Predictions:
    """A row for each segment."""

    labels: np.ndarray  # class ids, or 0
    confidences: np.ndarray
    things: np.ndarray  # bool; if so, the whole object has this label
    owners: np.ndarray  # the object whose instance it belongs to

    @classmethod
    def blank(cls, regions: Regions) -> "Predictions":
        labels, confidences, things = (np.zeros(len(regions.objects), kind) for kind in (np.uint16, np.float32, bool))
        return cls(labels, confidences, things, regions.objects.copy())


class Classifier:
    def __init__(self, vocabulary: Vocabulary, encoder: ImageTextEncoder, brief: bool = False) -> None:
        self._thresholds = encoder.thresholds
        asked = encoder.embed_texts([text for entry in vocabulary.classes for text in entry.texts], brief)
        rivals = choose_rivals(vocabulary, asked, encoder)
        classes = vocabulary.classes + rivals
        self._texts = np.concatenate([asked, *(encoder.embed_texts(entry.texts) for entry in rivals)])
        self._starts = np.cumsum([0] + [len(entry.texts) for entry in classes[:-1]])
        self._ids = np.array([entry.id for entry in vocabulary.classes] + [0] * len(rivals), np.uint16)
        self._things = np.array([entry.thing for entry in classes])
        self._ground = np.array([entry.ground for entry in classes])
        self._widths = np.array([entry.width or (0, np.inf) for entry in classes], np.float32)
        self._heights = np.array([entry.height or (0, np.inf) for entry in classes], np.float32)
        self._faint = self._thresholds.faint if vocabulary.others is None else -1
        # Where each class may be. It keeps off the ground unless it is ground, or its height may be 0.
        measured = np.array([entry.height is not None for entry in classes])
        anywhere = (self._ids == 0) & ~measured  # a rival that is only a prompt
        standing = np.where(measured, self._heights[:, 0] > 0, ~self._ground & ~anywhere)
        doubtful = self._ground & measured & (self._heights[:, 1] > _TALL)
        self._if_lying = np.where(standing, _BARRED, self._thresholds.doubtful * (doubtful & self._things)).astype(
            np.float32
        )
        self._if_standing = np.float32(self._thresholds.aloft) * (self._ground & ~doubtful)
        # The classes with no size, and the rivals that each class is a narrower kind of.
        self._unsized = np.flatnonzero([not (entry.width or entry.height) for entry in vocabulary.classes])
        self._rivals = np.flatnonzero(self._ids == 0)
        kinds = (self._rivals[[is_kind_of(entry, rival) for rival in rivals]] for entry in vocabulary.classes)
        self._broader = {column: broader for column, broader in enumerate(kinds) if len(broader)}
        rare = np.array([entry.rare for entry in classes])
        self._biases = self._thresholds.slender * (self._widths[:, 1] < _SLENDER_WIDTH) - self._thresholds.rare * rare
        for broader in self._broader.values():
            self._biases[broader] = -self._thresholds.narrower

    def classify(self, regions: Regions) -> Predictions:
        if not regions.evidence.any():
            return Predictions.blank(regions)
        cosines = np.maximum.reduceat(regions.descriptors @ (regions.basis @ self._texts.T), self._starts, axis=1)
        for column, broader in self._broader.items():  # What looks nothing like a car is no red car, however red.
            cosines[:, column] = np.minimum(cosines[:, column], cosines[:, broader].max(1) + self._thresholds.beyond)
        scores = self._scores(regions, cosines)
        chances = softmax(self._thresholds.sharpness * scores, axis=1) * (scores > -_BARRED / 2)
        weights = np.sqrt(regions.evidence)
        means = grouping(regions.objects, weights / (np.bincount(regions.objects, weights)[regions.objects] + 1e-9))
        votes, whole = (means @ chances)[regions.objects], (means @ cosines)[regions.objects]
        # A thing takes its whole object, and none of any other. It must do more than be the least bad match.
        rows, favourites = np.arange(len(votes)), votes.argmax(1)
        things = self._things[favourites] & (whole[rows, favourites] > self._thresholds.faint_thing)
        chances = np.where(things[:, None], votes, chances * ~self._things)
        matches = np.where(things[:, None], whole, cosines)[rows, chances.argmax(1)]
        labels = self._ids[chances.argmax(1)] * (votes.any(1) & chances.any(1) & (matches > self._faint))
        # A label is sure if it beats the others, matches well in itself, and rests on more than a speck or a glimpse.
        evidence = np.bincount(regions.objects, regions.evidence)
        support = (regions.sizes / (regions.sizes + _SOME_ANCHORS) * evidence / (evidence + _GLIMPSE))[regions.objects]
        confidences = (chances.max(1) * expit(matches / self._thresholds.faint * 2) * support * (labels > 0)).astype(
            np.float32
        )
        owners = join_fragments(regions, greatest(regions.objects, labels * things))
        return Predictions(labels, confidences, things & (labels > 0), owners[regions.objects])

    def _scores(self, regions: Regions, cosines: np.ndarray) -> np.ndarray:
        """[S, classes] the cosines, less what the object's place and size say against each class."""
        stands = (regions.tops > 0)[regions.objects, None]
        scores = cosines + self._biases - np.where(stands, self._if_standing, self._if_lying)
        misfits = (_misfit(regions.boxes[:, 3], self._widths) + _misfit(regions.tops, self._heights))[regions.objects]
        if len(self._rivals):
            # A class with no size shares the misfit of a rival that matches better. Else it wins what is half seen.
            best = self._rivals[scores[:, self._rivals].argmax(1), None]
            trails = scores[:, self._unsized] < np.take_along_axis(scores, best, 1)
            misfits[:, self._unsized] = trails * np.take_along_axis(misfits, best, 1)
        for column, broader in self._broader.items():  # "Red car" may trail "car" only on what has a car's size.
            misfit = misfits[:, broader].min(1) * (cosines[:, column] < cosines[:, broader].max(1))
            misfits[:, column] = np.maximum(misfits[:, column], misfit)
            scores[:, column] -= self._thresholds.narrower * misfit.clip(0, 1)
        return scores - self._thresholds.misfit * misfits


def _misfit(sizes: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """[O, classes] 0 within the range. It levels off, as objects are cut short or have others stuck to them."""
    sizes = np.maximum(sizes, 1e-3)[:, None]
    return (2 * (np.maximum(ranges[:, 0] / sizes, sizes / np.maximum(ranges[:, 1], 1e-3)) - 1)).clip(0, 1)


def join_fragments(regions: Regions, labels: np.ndarray) -> np.ndarray:
    """Where masks split a thing, touch holds it together: an object joins a larger one of its class.

    That one must be much larger, or stand in the same place, as a bench's seat does with its back.
    """
    owners, (small, large) = np.arange(len(labels)), regions.contacts.T
    joins = (labels[small] > 0) & (labels[small] == labels[large])
    small, large = small[joins], large[joins]
    few, many = regions.sizes[small], regions.sizes[large]
    lesser = (few < many) | ((few == many) & (small < large))
    ours, theirs = regions.boxes[small], regions.boxes[large]
    joins = (few < _FRAGMENT * many) | (lesser & (_stands_in(ours, theirs) | _stands_in(theirs, ours)))
    owners[small[joins]] = large[joins]
    while (owners != owners[owners]).any():
        owners = owners[owners]
    return owners


def _stands_in(others: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Whether the centre of each of [N, 7] other boxes is in its box, seen from above."""
    offsets = ((others[:, :2] - boxes[:, :2]) @ (1, 1j)) * np.exp(-1j * boxes[:, 6])
    return (abs(np.c_[offsets.real, offsets.imag]) <= boxes[:, 3:5] / 2 + _LEEWAY * boxes[:, 3:4]).all(1)
