"""A finished map, or a snapshot of one in the making. It never changes, so any thread may ask it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from panogs_ros.geometry import invert, rigid
from panogs_ros.language.encoder import Encoder
from panogs_ros.language.vocabulary import Vocabulary, load_vocabulary, vocabulary_of_query
from panogs_ros.language.word_kinds import complete
from panogs_ros.networks.checkpoint import same_model
from panogs_ros.panoptic.likeness import EXAMPLE, Likeness, read_example
from panogs_ros.panoptic.screening import Screening
from panogs_ros.sensing.camera import Camera
from panogs_ros.sensing.ledger import logger
from panogs_ros.splatting.gaussians import Gaussians
from panogs_ros.store.album import Album
from panogs_ros.store.archive import Archive
from panogs_ros.store.blurring import blurred_albums
from panogs_ros.store.contents import Contents
from panogs_ros.store.exports import write_exports
from panogs_ros.store.finder import Finder
from panogs_ros.store.labelling import Labelling
from panogs_ros.store.output_folder import adding_derived, claim
from panogs_ros.store.place import Near, within
from panogs_ros.store.reading import read_map
from panogs_ros.store.results import Instance, LabelledCloud
from panogs_ros.store.submap import Submap

_DRAWN = 1000  # voxels from the camera

Colours = Callable[[Submap, np.ndarray], np.ndarray]  # gives [N, 3] uint8 for some of a submap's anchors


class PanopticMap:
    def __init__(self, contents: Contents, encoder: Encoder, labelling: Labelling | None = None) -> None:
        self.contents, self.encoder = contents, encoder
        self.vocabulary, self.trajectory = contents.vocabulary, contents.trajectory
        self.origin = np.array(contents.facts.origin, float)
        self._finder = Finder(contents.submaps, contents.facts.voxel)
        self.labelling = labelling or Labelling(self.vocabulary, encoder)

    @classmethod
    def load(cls, folder: str | Path, encoder: Encoder | None = None) -> "PanopticMap":
        """`encoder` is used if it is the one that made the map, which saves loading that again."""
        stored = read_map(Path(folder).expanduser())
        name = stored.contents.facts.encoder
        known = cls(stored.contents, encoder if encoder and same_model(encoder.name, name) else Encoder(name))
        if stored.verdicts:
            known.labelling.recall(stored.contents, stored.verdicts)
        if not stored.contents.finished:
            advice = " If its run has stopped, repeat the command with --resume." if stored.contents.run else ""
            logger.warning(f"The map in {folder} is unfinished, and may lack what was near the sensor.{advice}")
        return known

    @cached_property
    def albums(self) -> tuple[Album, ...]:
        """The photos as they are stored and shown: with the people that were found blurred."""
        return blurred_albums(self.contents, self.labelling)

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Writes map/ first, and then the exports. A map that is replaced stays until the new one is whole."""
        folder = Path(folder).expanduser()
        claim(folder, overwrite, self.vocabulary)
        Archive(folder).save(replace(self.contents, albums=self.albums), self.labelling.all_verdicts(self.contents))
        with adding_derived(folder) as stage:
            write_exports(self, stage)

    def relabel(self, classes: Vocabulary | str | Path) -> "PanopticMap":
        """The same map under another vocabulary. Objects keep their ids."""
        vocabulary = classes if isinstance(classes, Vocabulary) else load_vocabulary(classes)
        vocabulary = complete(vocabulary, self.encoder)
        albums = tuple(album.to_be_blurred() for album in self.contents.albums)  # It may find more people.
        return PanopticMap(replace(self.contents, vocabulary=vocabulary, albums=albums), self.encoder)

    def instances(self) -> list[Instance]:
        """The countable things, best first."""
        return self.labelling.instances(self.contents)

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
        judge = Likeness(image if isinstance(image, np.ndarray) else read_example(Path(image)), self.encoder)
        return self._answer(Labelling(EXAMPLE, self.encoder, judge), 1, parts, near)

    def labelling_for(self, text: str) -> tuple[Labelling, int]:
        """The labelling that answers a query, and the label that its matches have in it."""
        asked = vocabulary_of_query(text)
        name = asked.classes[0].name.lower()
        if known := next((entry.id for entry in self.vocabulary.classes if entry.name.lower() == name), 0):
            return self.labelling, known
        asked = complete(asked, self.encoder)
        return Labelling(asked, self.encoder, Screening(asked, self.encoder)), asked.classes[0].id

    def clouds(self, step: int = 1, near: tuple[np.ndarray, float] | None = None) -> Iterator[LabelledCloud]:
        """Every `step`-th anchor, a submap at a time. `near` is a centre and a radius."""
        for submap in self.contents.submaps:
            shown = ~submap.departed if not near or submap.reaches(near[0] - self.origin, near[1]) else np.zeros(0)
            if near and len(shown):
                offsets = submap.points() - (near[0] - self.origin).astype(np.float32)
                shown &= np.einsum("nx,nx->n", offsets, offsets) <= near[1] ** 2
            which = np.flatnonzero(shown)[::step]
            yield self._coloured(submap.points(which) + self.origin, *self.labelling.of_anchors(submap, which))

    def cloud(self, max_points: int | None = None, near: tuple[np.ndarray, float] | None = None) -> LabelledCloud:
        sizes = [len(submap.anchors) for submap in self.contents.submaps]
        step = -(-sum(sizes) // max(max_points - len(sizes) + 1, 1)) if max_points else 1
        return LabelledCloud.concatenate(list(self.clouds(step, near)))

    def label(self, points: np.ndarray, stamp: int | None = None) -> LabelledCloud:
        """Labels [N, 3] points of the world as the anchors at them are labelled. NaN is allowed.

        Given the `stamp` of their scan, those on something that was then passing get its label.
        """
        if stamp is not None:
            return self.label_scan(points, stamp)[0]
        return self._coloured(points, *self._at_anchors(points))

    def label_scan(self, points: np.ndarray, stamp: int) -> tuple[LabelledCloud, np.ndarray]:
        """As `label` does. It also says of each point whether it was moving."""
        columns, (numbers, moving) = self._at_anchors(points), self.contents.cast.tracks.at(stamp, points)
        for column, values in zip(columns, self.labelling.of_movers(self.contents), strict=True):
            column[numbers > 0] = values[numbers[numbers > 0]]
        return self._coloured(points, *columns), moving

    def draw(
        self, camera: Camera, world_from_camera: np.ndarray, colours: Colours | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Colour in 0..1, depth and alpha. With `colours`, each Gaussian has that of its anchor."""
        from panogs_ros.splatting.rasteriser import render  # This brings torch, which a query need not wait for.

        map_from_camera, parts = rigid(translation=-self.origin) @ world_from_camera, []
        for submap in self.contents.submaps:
            if submap.reaches(map_from_camera[:3, 3], _DRAWN * self.contents.facts.voxel):
                parts.append(submap.placed_gaussians())
                if colours:
                    parts[-1] = replace(parts[-1], colors=colours(submap, submap.gaussians.anchors) / np.float32(255))
        return render(Gaussians.concatenate(parts), camera, invert(map_from_camera), self.encoder.device)

    def render(self, camera: Camera, world_from_camera: np.ndarray, colours: Colours | None = None) -> np.ndarray:
        """[H, W, 3] uint8 RGB."""
        return np.rint(255 * self.draw(camera, world_from_camera, colours)[0]).astype(np.uint8)

    def _answer(self, labelling: Labelling, label: int, parts: bool, near: Near | None) -> list[Instance]:
        found = within(
            labelling.parts(self.contents, label) if parts else labelling.instances(self.contents, label), near
        )
        return found if labelling is self.labelling else [replace(one, class_id=0) for one in found]

    def _at_anchors(self, points: np.ndarray) -> list[np.ndarray]:
        """Their classes, instances and confidences."""
        columns = [np.zeros(len(points), kind) for kind in (np.uint16, np.uint32, np.float32)]
        for submap, rows, anchors in self._finder.find((points - self.origin).astype(np.float32)):
            for column, values in zip(columns, self.labelling.of_anchors(submap, anchors), strict=True):
                column[rows] = values
        return columns

    def _coloured(self, points: np.ndarray, labels: np.ndarray, *rest: np.ndarray) -> LabelledCloud:
        return LabelledCloud(points, self.labelling.palette.take(labels, axis=0), labels, *rest)
