"""The clean recordings, each with its true labels: real ones from their folders, and simulated ones."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from benchmarks.inputs import MINIATURE
from panogs_ros import load_config, open_source
from panogs_ros.core.depth import OPTICAL_FROM_SENSOR, depth_points
from panogs_ros.core.frame import Frame
from panogs_ros.core.geometry import invert, rigid, transform
from panogs_ros.evaluation.classes import scored_classes
from panogs_ros.evaluation.meshes import REACH, read_mesh
from panogs_ros.language.vocabulary import load_vocabulary
from panogs_ros.simulation import CLASSES, Street
from panogs_ros.simulation.parts import Material, Shape, part
from panogs_ros.simulation.shapes import CAR_SIZE
from panogs_ros.simulation.tracing import sense

FRAMES = 10
_SCORED = 8000  # points of a scan, at most
_SIMULATED_CLASSES = ", ".join(CLASSES[1:-1])


@dataclass(frozen=True, eq=False)
class Scene:
    """A clean recording with its ground truth."""

    frames: list[Frame]  # with true poses
    classes: str  # the vocabulary
    truth: dict[str, tuple[np.ndarray, np.ndarray]]  # by frame name: some points that the camera sees, and their ids


def _scene(frames: Iterable[Frame], classes: str, labels: Iterable[np.ndarray]) -> Scene:
    """Makes a scene, and decodes its images once. `labels` has the class id of each point of each frame."""
    kept, truth = [], {}
    for frame, ids in zip(frames, labels, strict=False):
        image = frame.images[0]
        seen = np.flatnonzero(image.camera.project(transform(image.camera_from_sensor, frame.points))[1])
        seen = seen[:: len(seen) // _SCORED + 1]
        truth[frame.name] = seen, ids[seen]
        kept.append(replace(frame, images=(replace(image, decode=partial(np.asarray, image.pixels)),)))
    return Scene(kept, classes, truth)


def semantickitti(folder: Path) -> Scene:
    frames = list(islice(open_source(folder), FRAMES))
    vocabulary = load_vocabulary("semantickitti")
    classes = scored_classes("semantickitti", None, vocabulary)
    ids = np.zeros(len(classes.names) + 1, int)  # Moving cars count as cars, and so on.
    for entry in vocabulary.classes:
        ids[classes.lookup(vocabulary)[entry.id]] = entry.id
    ids[0] = 0
    raw = (np.fromfile(folder / "labels" / f"{frame.name}.label", "<u4") & 0xFFFF for frame in frames)
    return _scene(frames, "semantickitti", (ids[classes.lookup()[each]] for each in raw))


def scannet(folder: Path, truth: Path, first: int) -> Scene:
    """Every tenth frame, from the `first` of those. A point has the label of the mesh's nearest vertex."""
    source = open_source(folder, config=load_config(None, {"input.stride": 10}))
    frames, mesh = list(islice(source, first, first + FRAMES)), read_mesh(truth)
    scene, tree = _scene(frames, "scannet", (np.zeros(len(f.points), int) for f in frames)), KDTree(mesh.points)
    labels = mesh.labels * np.isin(mesh.labels, [entry.id for entry in load_vocabulary("scannet").classes])
    for frame in frames:
        seen, ids = scene.truth[frame.name]
        distances, nearest = tree.query(transform(frame.world_from_sensor, frame.points[seen]))
        ids[:] = np.where(distances < REACH, labels[nearest], 0)
    return scene


def _simulated_ids() -> np.ndarray:
    ids = {entry.name: entry.id for entry in load_vocabulary(_SIMULATED_CLASSES).classes}
    return np.array([ids.get(name, 0) for name in CLASSES])


def simulated(street: Street) -> Scene:
    return _scene(street, _SIMULATED_CLASSES, (_simulated_ids()[street.truth(n).labels] for n in range(len(street))))


def simulated_depth(street: Street) -> Scene:
    """The simulator has no room, so a depth camera sees the street, shrunk to its range."""
    mount, frames, labels = street.mounts[0], [], []
    rays = depth_points(np.ones((mount.lens.camera.height // 2, mount.lens.camera.width // 2)), mount.lens.camera)
    rays = (rays / np.linalg.norm(rays, axis=1, keepdims=True)).astype(float)
    for number, frame in enumerate(street):
        pose, scene = frame.world_from_sensor @ invert(mount.camera_from_lidar), street.scene(number / 10)
        pose = pose @ OPTICAL_FROM_SENSOR
        rows, ranges, _ = sense(scene, np.tile(pose[:3, 3], (len(rays), 1)), rays @ pose[:3, :3].T, np.zeros(len(rays)))
        points = rays * np.where(rows >= 0, ranges / MINIATURE, np.nan)[:, None]
        image = replace(frame.images[0], camera_from_sensor=OPTICAL_FROM_SENSOR, world_from_sensor=None)
        pose = rigid(pose[:3, :3], pose[:3, 3] / MINIATURE)
        frames.append(Frame(frame.stamp, frame.name, points.astype(np.float32), (image,), pose, sensor="depth"))
        labels.append(_simulated_ids()[scene["label"][rows]])
    return _scene(frames, _SIMULATED_CLASSES, labels)


class SharpTurn(Street):
    """The robot also turns on the spot, at 60 degrees a second."""

    def pose(self, time: float | np.ndarray) -> np.ndarray:
        poses, yaw = super().pose(time), np.radians(60) * np.asarray(time)[..., None]
        poses[..., :3, :3] = poses[..., :3, :3] @ Rotation.from_rotvec(yaw * (0, 0, 1)).as_matrix()
        return poses


class Traffic(Street):
    """Cars drive ahead of the robot, behind it, and on both sides."""

    def scene(self, time: float) -> np.ndarray:
        places = [(8, 0), (-7, 0), *((x, y) for x in (-9, -3, 3, 9, 15) for y in (-2.6, 2.6))]
        look = CAR_SIZE, Shape.CAR, Material.CAR, (0.5, 0.02, 0.02)
        cars = [
            part("car", (x + self.speed * time, y, CAR_SIZE[2] / 2), *look, speed=self.speed, instance=60_000 + number)
            for number, (x, y) in enumerate(places)
        ]
        return np.concatenate([*cars, super().scene(time)])
