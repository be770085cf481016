"""Loop closure on a simulated 500 m circuit with drifting odometry: a lap, and on along the first street."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from benchmarks.figures import Figure, Job
from panogs_ros import Mapper, PanopticMap, load_config
from panogs_ros.core.geometry import separation, transform
from panogs_ros.odometry.localiser import follow
from panogs_ros.simulation import Circuit, Lidar, drifting

_SPEED = 8.0  # m/s
_OVERLAP = 45.0  # metres that are driven a second time
_NEAR = 40.0  # metres; a thing that came so near was visited
_APART = 1.0  # metres between the places that two visits give a thing, at which it stands twice
_SHARE = 0.25  # of a thing's anchors, for an instance to count as being it


@dataclass(frozen=True)
class Thing:
    """A true object, and the instances that the map has for it."""

    ids: list[int]
    revisited: bool
    gap: float  # metres between the places that its two visits give it

    def is_doubled(self, last_early_id: int) -> bool:
        """Whether the map has it in two places, or has an instance from each visit."""
        return self.gap > _APART or min(self.ids) <= last_early_id < max(self.ids)


def measure(job: Job) -> list[Figure]:
    blocks, reach = (1, 35) if job.small else (3, 60)
    frames = round(10 * (Circuit(0, blocks=blocks).lap + _OVERLAP) / _SPEED)
    sensors = {"lidar": Lidar(16, 900, (-0.26, 0.26)), "image_size": (320, 192)}
    circuit = Circuit(frames, blocks=blocks, speed=_SPEED, seed=job.seed, posed=True, **sensors)
    mapper = Mapper(load_config(None, {"quality": "fast", "device": job.device, "mapping.lidar_range": reach}))
    for index, frame in enumerate(drifting(circuit, seed=job.seed)):
        mapper.add(frame)
        if index == frames // 2:
            last_early_id = mapper.snapshot().contents.metadata.last_id
    map_, truth = mapper.finish(), circuit.truth(frames - 1).world_from_sensor
    before, after = (separation(truth, pose)[0] for pose in (frame.world_from_sensor, map_.trajectory.poses[-1]))
    things = list(things_of(map_, circuit))
    twice, once = ([thing for thing in things if thing.revisited == again] for again in (True, False))
    return [
        Figure("end error of the odometry", before, "m"),
        Figure("end error with loop closure", after, "m"),
        Figure("fall of the end error", before / after, "times", at_least=5),
        Figure("revisited things", len(twice), ""),
        Figure("of those, doubled", 100 * np.mean([one.is_doubled(last_early_id) for one in twice]), "%", at_most=5),
        Figure("of those, in two instances for any reason", _split(twice), "%", at_most=5),
        Figure("things visited once that are in two instances", _split(once), "%"),
    ]


def _split(things: list[Thing]) -> float:
    return 100 * np.mean([len(one.ids) > 1 for one in things])


def things_of(map_: PanopticMap, circuit: Circuit) -> Iterator[Thing]:
    """Finds the true objects in the map, by the anchors at their returns. Undetected ones are left out."""
    cloud, sightings = map_.cloud(), defaultdict(list)
    for index in range(0, len(circuit), 4):
        frame, truth = circuit.sweep(index)
        scan = follow(frame, map_.trajectory)
        points = transform(scan.world_from_sensor, scan.points)
        numbers = truth.instances * ((np.linalg.norm(scan.points, axis=1) < _NEAR) & ~truth.moving)
        for number in np.unique(numbers[numbers > 0]):
            own = numbers == number
            sightings[number].append(np.c_[points[own], points[own] - truth.points[own], np.full(own.sum(), index)])
    anchors = cKDTree(cloud.points)
    for points, errors, indices in (np.hsplit(np.vstack(rows), (3, 6)) for rows in sightings.values()):
        found = anchors.query_ball_point(points, map_.contents.metadata.voxel)
        instances = cloud.instances[np.unique(np.concatenate(found)).astype(int)]
        ids, counts = np.unique(instances[instances > 0], return_counts=True)
        if counts.sum() >= _SHARE * len(instances) > 0:
            later = indices[:, 0] > indices[0, 0] + len(circuit) / 2
            gap = np.linalg.norm(errors[later].mean(0) - errors[~later].mean(0)) if later.any() else 0
            yield Thing(ids[counts >= min(_SHARE * counts.sum(), counts.max())].tolist(), later.any(), float(gap))
