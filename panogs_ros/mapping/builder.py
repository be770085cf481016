"""The steps that build the map from scans whose place is known. `Mapper` calls them in order."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from panogs_ros.config import Config
from panogs_ros.geometry import rigid, squared_lengths
from panogs_ros.language.vocabulary import Vocabulary
from panogs_ros.loops.route import Route
from panogs_ros.mapping.atlas import Atlas
from panogs_ros.mapping.casting import Casting
from panogs_ros.mapping.keyframes import Keyframes
from panogs_ros.mapping.observer import Observer
from panogs_ros.mapping.photographer import Photographer
from panogs_ros.motion import Movers, Sifted
from panogs_ros.panoptic.models import Models
from panogs_ros.sensing.frame import Scan
from panogs_ros.sensing.ledger import Ledger
from panogs_ros.splatting.view import View
from panogs_ros.splatting.visibility import Sight, spot
from panogs_ros.store.contents import Contents, Facts
from panogs_ros.store.records import Shelve
from panogs_ros.store.submap import Submap
from panogs_ros.vectors import moved

_NEAREST = {"lidar": 1.0, "depth": 0.2}  # metres; nearer returns are the sensor's own mount
_PAUSE = 10**10  # nanoseconds


@dataclass(frozen=True, eq=False)
class Placed:
    """A scan's points within range, in the map."""

    sifted: Sifted
    row: int  # of the trajectory
    map_from_sensor: np.ndarray  # [4, 4] float32
    points: np.ndarray  # [N, 3] float32
    tracks: np.ndarray  # [N] 0 for what stands


@dataclass(frozen=True, eq=False)
class Shot:
    """A keyframe, and what shows in it."""

    view: View
    sight: Sight  # of anchors
    movers: Sight  # of moving points, by their tracks


class Builder:
    """It works in odometry's frame, which never jumps. `start` is a map to carry on."""

    def __init__(
        self,
        facts: Facts,
        config: Config,
        models: Models,
        ledger: Ledger,
        start: Contents | None,
        shelve: Shelve,
        live: bool,
    ) -> None:
        self.facts, self._config, self._ledger = facts, config, ledger
        self._world_from_map, self._growing = rigid(translation=np.array(facts.origin)), not config.mapping.init_cloud
        self.route = Route(np.array(facts.origin), config.mapping.reach(facts.sensor))
        self.atlas = Atlas(facts, self.route, config, models.device, ledger, shelve)
        if start and start.submaps:
            self.route.restore(start.trajectory, start.loops)
            self.atlas.adopt(start.submaps)
        self.movers = Movers(config.motion, start.cast.tracks if start else None, self.atlas.reach)
        self._casting = Casting(self.atlas.registry, start.cast if start else None)
        self.observer = Observer(self.atlas.active, self._casting, models, config, ledger, live)
        self.keyframes = Keyframes(config.mapping, facts.voxel, self._world_from_map, ledger)
        self.photographer = Photographer(facts.voxel, start.albums if start else (), shelve, config.mapping.keep_photos)

    def sift(self, scan: Scan) -> Iterator[Placed]:
        """The scan waits a moment for later ones, which show what moves in it. Gives those whose wait is over."""
        route, correction, scan = self.route, scan.world_from_odometry, scan.corrected(np.eye(4))
        if route.stamps and (lead := route.stamps[-1] - scan.frame.stamp) >= 0:
            self._ledger.notice("The loaded map's clock is ahead of this run's, so its path is dated to just before.")
            route.stamps = [stamp - lead - _PAUSE for stamp in route.stamps]
            self.movers.backdate(lead + _PAUSE)
        route.add(scan.frame.stamp, scan.world_from_sensor)
        if scan.jumped or route.graph.is_localised:
            self.atlas.relocate(correction if scan.jumped else np.eye(4))
        with self._ledger.timed("movers"):
            return map(self._place, self.movers.push(scan))

    def flush(self) -> Iterator[Placed]:
        """Gives all that wait."""
        with self._ledger.timed("movers"):
            return map(self._place, self.movers.flush())

    def follow(self, placed: Placed) -> None:
        with self._ledger.timed("submaps"):
            self.atlas.follow(placed.row, placed.map_from_sensor[:3, 3], self._drifts(placed.sifted.scan))

    def anchor(self, placed: Placed) -> None:
        if self._growing:
            with self._ledger.timed("anchors"):
                standing, eye = placed.points.compress(placed.tracks == 0, 0), placed.map_from_sensor[:3, 3]
                self.atlas.active.add_scan(standing, eye, placed.sifted, self._world_from_map)

    def shots(self, placed: Placed) -> Iterator[Shot]:
        """The scan's keyframes."""
        active, moving = self.atlas.active, placed.tracks > 0
        for view in self.keyframes.choose(placed.sifted, placed.points):
            with self._ledger.timed("visibility"):
                shot = Shot(view, active.look(view), spot(view, placed.points[moving], placed.tracks[moving]))
            with self._ledger.timed("photos"):
                self.photographer.add(view, placed.row, placed.map_from_sensor, shot.movers)
            yield shot

    def fit(self, shot: Shot, hurry: bool) -> None:
        with self._ledger.timed("splatting"):
            self.atlas.active.paint(shot.view, shot.sight, hurry)

    def perceive(self, shot: Shot) -> None:
        self.observer.consider(shot.view, shot.sight, shot.movers)

    def contents(self, vocabulary: Vocabulary, submaps: tuple[Submap, ...]) -> Contents:
        cast = self._casting.cast(self.route.corrected(self.movers.tracks()))
        facts = replace(self.facts, last_id=self.atlas.registry.last)
        trajectory, loops = self.route.trajectory(), np.array(self.route.graph.true_loops(), np.int64).reshape(-1, 2)
        return Contents(facts, vocabulary, trajectory, submaps, cast, self.photographer.albums(), loops)

    def _drifts(self, scan: Scan) -> bool:
        settings = self._config.mapping
        return settings.close_loops and not (scan.frame.anchored or scan.jumped or settings.init_cloud)

    def _place(self, sifted: Sifted) -> Placed:
        scan = sifted.scan
        self._casting.enrol(sifted.sightings.numbers)
        map_from_sensor = (rigid(translation=-self._world_from_map[:3, 3]) @ scan.world_from_sensor).astype(np.float32)
        with self._ledger.timed("anchors"):
            squares = squared_lengths(scan.points)
            kept = (squares > _NEAREST[scan.frame.sensor] ** 2) & (squares < self.atlas.reach**2)
            kept[sifted.airborne()] = False
            points = moved(scan.points.compress(kept, 0), map_from_sensor.astype(float))
        return Placed(sifted, self.route.row(scan.frame.stamp), map_from_sensor, points, sifted.tracks[kept])
