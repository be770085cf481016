"""A finished map, or a snapshot of one in the making. It never changes, so any thread may ask it."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from panogs_ros.core.run_stats import logger
from panogs_ros.export.map_files import write_exports
from panogs_ros.language.vocabulary import Vocabulary, load_vocabulary, vocabulary_of_query
from panogs_ros.language.word_kinds import complete
from panogs_ros.map.keyframe_images import KeyframeImages
from panogs_ros.map.labelled_map import LabelledMap
from panogs_ros.map.labelling import Labelling
from panogs_ros.map.results import Instance
from panogs_ros.models.checkpoint import same_model
from panogs_ros.models.encoder import PretrainedEncoder
from panogs_ros.models.protocols import ImageTextEncoder
from panogs_ros.query.by_image import EXAMPLE, ImageClassifier, read_example
from panogs_ros.query.by_text import QueryClassifier
from panogs_ros.query.place import Near, within
from panogs_ros.store.blurring import blurred_images
from panogs_ros.store.output_folder import adding_derived, claim
from panogs_ros.store.reading import read_map
from panogs_ros.store.writing import MapWriter


class PanopticMap(LabelledMap):
    """A labelled map that can be loaded, saved, relabelled and asked."""

    @classmethod
    def load(cls, folder: str | Path, encoder: ImageTextEncoder | None = None) -> "PanopticMap":
        """`encoder` is used if it is the one that made the map, which saves loading that again."""
        stored = read_map(Path(folder).expanduser())
        name = stored.contents.metadata.encoder
        known = cls(stored.contents, encoder if encoder and same_model(encoder.name, name) else PretrainedEncoder(name))
        if stored.predictions:
            known.labelling.recall(stored.contents, stored.predictions)
        if not stored.contents.finished:
            advice = " If its run has stopped, repeat the command with --resume." if stored.contents.run else ""
            logger.warning(f"The map in {folder} is unfinished, and may lack what was near the sensor.{advice}")
        return known

    @cached_property
    def images(self) -> tuple[KeyframeImages, ...]:
        """The photos as they are stored and shown: with the people that were found blurred."""
        return blurred_images(self.contents, self.labelling)

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Writes map/ first, and then the exports. A map that is replaced stays until the new one is whole."""
        folder = Path(folder).expanduser()
        claim(folder, overwrite, self.vocabulary)
        MapWriter(folder).save(
            replace(self.contents, images=self.images), self.labelling.all_predictions(self.contents)
        )
        with adding_derived(folder) as stage:
            write_exports(self, stage)

    def relabel(self, classes: Vocabulary | str | Path) -> "PanopticMap":
        """The same map under another vocabulary. Objects keep their ids."""
        vocabulary = classes if isinstance(classes, Vocabulary) else load_vocabulary(classes)
        vocabulary = complete(vocabulary, self.encoder)
        images = tuple(album.to_be_blurred() for album in self.contents.images)  # It may find more people.
        return PanopticMap(replace(self.contents, vocabulary=vocabulary, images=images), self.encoder)

    def query(self, text: str, parts: bool = False, near: Near | None = None) -> list[Instance]:
        """The objects that `text` describes better than anything everyday does, best first.

        With `parts`, it looks for pieces of objects, such as a wheel, and for small things that lie on others.
        A flat thing, such as a drain, is looked for among the parts if no whole object matches.
        `near` is a point and a radius, within which their centres must lie.
        """
        labelling, label = self.labelling_for(text)
        found = self._answer(labelling, label, parts, near)
        # Something flat, such as a manhole cover, is often a part of the ground around it and no object of its own.
        flat = any(entry.id == label and entry.ground and entry.thing for entry in labelling.vocabulary.classes)
        return self._answer(labelling, label, True, near) if flat and not found else found

    def query_image(
        self, image: np.ndarray | str | Path, parts: bool = False, near: Near | None = None
    ) -> list[Instance]:
        """Likewise, the objects that look like the one in the middle of an image: a file, or [H, W, 3] uint8 RGB."""
        judge = ImageClassifier(image if isinstance(image, np.ndarray) else read_example(Path(image)), self.encoder)
        return self._answer(Labelling(EXAMPLE, self.encoder, judge), 1, parts, near)

    def labelling_for(self, text: str) -> tuple[Labelling, int]:
        """The labelling that answers a query, and the label that its matches have in it."""
        asked = vocabulary_of_query(text)
        name = asked.classes[0].name.lower()
        if known := next((entry.id for entry in self.vocabulary.classes if entry.name.lower() == name), 0):
            return self.labelling, known
        asked = complete(asked, self.encoder)
        return Labelling(asked, self.encoder, QueryClassifier(asked, self.encoder)), asked.classes[0].id

    def _answer(self, labelling: Labelling, label: int, parts: bool, near: Near | None) -> list[Instance]:
        found = within(
            labelling.parts(self.contents, label) if parts else labelling.instances(self.contents, label), near
        )
        return found if labelling is self.labelling else [replace(one, class_id=0) for one in found]
