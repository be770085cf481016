"""A flat of boxes with four rooms along a hallway, as a depth camera or a LiDAR sees it."""

import numpy as np
from fakes import FakeEncoder, FakeMasker, feature
from scenes import quick_config
from scipy.spatial.transform import Rotation

from panogs_ros.core.camera import Camera
from panogs_ros.core.depth import OPTICAL_FROM_SENSOR, depth_points
from panogs_ros.core.frame import SECOND, Frame, Image
from panogs_ros.core.geometry import rigid
from panogs_ros.language.vocabulary import Vocabulary
from panogs_ros.mapper import Mapper
from panogs_ros.models.loading import Models

CAMERA = Camera("camera", 160, 120, 70, 70, 79.5, 59.5)
STOREY = 2.8  # metres
PAINT = {
    "wall": (150, 150, 150),
    "floor": (150, 100, 50),
    "refrigerator": (30, 200, 200),
    "toilet": (30, 30, 220),
    "bed": (220, 30, 30),
    "sofa": (30, 220, 30),
    "trash can": (200, 30, 200),
    "table": (200, 200, 20),
    "box": (90, 10, 230),
}
CLASSES = Vocabulary.model_validate(
    {
        "classes": [{"name": n, "thing": n not in ("wall", "floor"), "ground": n == "floor"} for n in PAINT],
        "others": [],
    }
)
# Each room's lowest x and y, and its highest.
ROOMS = {
    "hallway": (0, 3.6, 9, 4.8),
    "kitchen": (0, 0, 3.5, 3.5),
    "living room": (3.6, 0, 9, 3.5),
    "bathroom": (0, 4.9, 2.4, 7.4),
    "bedroom": (2.5, 4.9, 6.5, 7.4),
}
FURNITURE = [
    ("refrigerator", (0, 0, 0), (0.7, 0.7, 1.8)),
    ("trash can", (2.9, 0.3, 0), (3.3, 0.7, 0.6)),
    ("sofa", (6.5, 0.1, 0), (8.5, 1, 0.8)),
    ("table", (4.2, 0.5, 0), (5.4, 1.3, 0.7)),
    ("box", (4.6, 0.75, 0.7), (5, 1.1, 1.05)),
    ("toilet", (0.2, 6.7, 0), (0.65, 7.3, 0.7)),
    ("trash can", (1.8, 6.8, 0), (2.2, 7.2, 0.6)),
    ("bed", (4.6, 5.8, 0), (6.4, 7.3, 0.55)),
]
STOPS = [(1.2, 4.2), (1.8, 2), (4, 4.2), (3.6, 6), (1.2, 5.8), (7, 4.2), (7.4, 2.3), (5.2, 2.3)]


class PaintEncoder(FakeEncoder):
    """Knows the flat's classes by their colours, and nothing of rooms."""

    def _text(self, text):
        if text in PAINT:
            return feature(PAINT[text])
        return super()._text(text) * 0.01

    def embed_texts(self, texts, brief=False):
        return np.stack([self._text(text.lower()) for text in texts])


def boxes(door):
    """The class, the lowest corner and the highest of each box. `door` is the width of the doors."""
    walls = [(-0.1, -0.1, 9.1, 0), (-0.1, 7.4, 6.6, 7.5), (-0.1, 0, 0, 7.4), (9, 0, 9.1, 4.9)]
    walls += [(3.5, 0, 3.6, 3.5), (2.4, 4.9, 2.5, 7.4), (6.5, 4.9, 6.6, 7.4)]
    for y, doors in ((3.5, (1.6, 7)), (4.8, (1.2, 3.6))):
        ends = [0, *(middle + side * door / 2 for middle in doors for side in (-1, 1)), 9]
        walls += [(left, y, right, y + 0.1) for left, right in zip(ends[::2], ends[1::2], strict=True)]
    found = [("wall", (x0, y0, 0), (x1, y1, 2.5)) for x0, y0, x1, y1 in walls]
    found += [("wall", (0, y, 2.05), (9, y + 0.1, 2.5)) for y in (3.5, 4.8)]
    return [*found, ("wall", (0, 0, 2.5), (9, 7.4, 2.6)), ("floor", (0, 0, -0.1), (9, 7.4, 0)), *FURNITURE]


def cast(origin, rays, door):
    """How many of its own lengths each of [N, 3] rays goes, and the colour that it hits."""
    names, lows, highs = zip(*boxes(door), strict=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        a, b = ((np.float32(corners) - np.float32(origin)).T[:, :, None] / rays.T[:, None] for corners in (lows, highs))
    near, far = np.minimum(a, b).max(0), np.maximum(a, b).min(0)
    near[~((near > 0) & (near <= far))] = np.inf
    return near.min(0), np.uint8([PAINT[name] for name in names])[near.argmin(0)]


def frames(world_from_flat, storeys, sensor, door):
    """A depth camera looks four ways at each stop. A LiDAR needs one scan."""
    rng, count = np.random.default_rng(0), 0
    rays, views = depth_points(np.ones((CAMERA.height, CAMERA.width)), CAMERA), [(90 * n + 20, 20) for n in range(4)]
    if sensor == "lidar":
        turns, rises = np.meshgrid(np.linspace(0, 2 * np.pi, 360), np.linspace(-0.75, 0.75, 32))
        rays, views = np.c_[np.cos(turns.ravel()), np.sin(turns.ravel()), np.tan(rises.ravel())], [(0, 0)]
    for storey in range(storeys):
        for stop in STOPS:
            for angles in views:
                pose = rigid(Rotation.from_euler("ZY", angles, degrees=True).as_matrix(), np.r_[stop, 1.4])
                lengths, colours = cast(pose[:3, 3], np.float32(rays @ pose[:3, :3].T), door)
                lengths = np.where(np.isfinite(lengths), lengths + rng.normal(0, 0.005, len(lengths)), np.nan)
                pose = world_from_flat @ rigid(translation=np.array([0, 0, storey * STOREY])) @ pose
                stamp, images = (count := count + 1) * 5 * SECOND, ()
                if sensor == "depth":
                    pixels = colours.reshape(CAMERA.height, CAMERA.width, 3)
                    images = (Image(stamp, CAMERA, OPTICAL_FROM_SENSOR, pixels.copy, pose),)
                points = np.float32(rays * lengths[:, None])
                yield Frame(stamp, str(count), points, images, pose, sensor=sensor, anchored=True)


def map_flat(world_from_flat=None, storeys=1, sensor="depth", door=0.85, labelled=False):
    """Only a `labelled` map has seen the images. A LiDAR's has its default classes, which are for streets."""
    mapper = Mapper(quick_config(), models=Models(PaintEncoder(), FakeMasker(), PaintEncoder.device))
    if sensor == "depth":
        mapper.relabel(CLASSES)
    for frame in frames(rigid() if world_from_flat is None else world_from_flat, storeys, sensor, door):
        mapper.integrate(mapper.locate(frame), hurry=not labelled)
    mapper.flush(hurry=not labelled)
    return mapper.snapshot()
