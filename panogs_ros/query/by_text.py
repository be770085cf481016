"""The classifier for a query, which passes over what its text does not resemble at all."""

import numpy as np

from panogs_ros.core.groups import greatest
from panogs_ros.language.vocabulary import Vocabulary
from panogs_ros.models.protocols import ImageTextEncoder
from panogs_ros.panoptic.classifier import Classifier, Predictions
from panogs_ros.panoptic.regions import Regions


class QueryClassifier(Classifier):
    """For a vocabulary of one class, whose text is encoded briefly. It gives the verdicts that the classifier would.

    It is quicker, because it skips the objects whose match is too faint to get a label.
    """

    def __init__(self, asked: Vocabulary, encoder: ImageTextEncoder) -> None:
        super().__init__(asked, encoder, brief=True)
        self._asked = self._texts[: len(asked.classes[0].texts)]

    def classify(self, regions: Regions) -> Predictions:
        predictions = Predictions.blank(regions)
        if not regions.evidence.any():
            return predictions
        cosines = (regions.descriptors @ (regions.basis @ self._asked.T)).max(1)
        if self._things[0]:  # It is judged by the mean over its object.
            chosen = np.bincount(regions.objects, np.sqrt(regions.evidence) * (cosines - self._faint)) > 0
        else:
            chosen = greatest(regions.objects, cosines) > self._faint
        if chosen.any():
            found, rows = super().classify(regions.take(chosen)), chosen[regions.objects]
            predictions.labels[rows], predictions.confidences[rows] = found.labels, found.confidences
            predictions.things[rows], predictions.owners[rows] = found.things, np.flatnonzero(chosen)[found.owners]
        return predictions
