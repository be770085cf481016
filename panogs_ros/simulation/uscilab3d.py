"""Writes a simulated drive in the layout of the USCILab3D data set."""

import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
from pypcd4 import PointCloud

from panogs_ros.core.depth import OPTICAL_FROM_SENSOR
from panogs_ros.core.geometry import from_rotvec, invert
from panogs_ros.simulation.bag import write_bag
from panogs_ros.simulation.parts import CLASSES
from panogs_ros.simulation.sensors import Mount
from panogs_ros.simulation.simulator import Simulator, stamp_at
from panogs_ros.sources.uscilab3d import LENSES

DATE, DAY = "2023_07_05", 86400.0
CLOCKS = (0.0, 277 * DAY + 0.37, 277 * DAY + 2.81, -28 * DAY - 1.23, -28 * DAY - 7.56)  # seconds, as in their sample
# The data set's ids; it has no label "car". Every pole of the street is a lamp post.
LABEL_IDS = {
    "road": 78, "sidewalk": 44, "grass": 5, "building": 14, "car": 48,
    "tree": 13, "bush": 41, "pole": 25, "bench": 3, "person": 24,
}  # fmt: skip
YAWS = (86.8, 159.3, -57.5, -129.4, 14.4)  # degrees, of each camera


def uscilab3d_mounts(width: int = 1280) -> list[Mount]:
    """The five cameras at 15 Hz, each with its own shutter phase and exposure, scaled to `width` pixels."""
    mounts = []
    for n, (published, yaw) in enumerate(zip(LENSES.values(), YAWS, strict=True)):
        body = from_rotvec((0, 0, np.radians(yaw)), (0, 0, -0.16))
        lens = replace(published, camera=published.camera.resized(width, width * 9 // 16))
        mounts.append(Mount(lens, OPTICAL_FROM_SENSOR @ invert(body), 15.0, 0.013 * n, 1 - 0.06 * n))
    return mounts


def write_uscilab3d(
    simulator: Simulator, root: str | Path, *, clocks: Sequence[float] = CLOCKS, scans_in_every_bag: bool = False
) -> Path:
    """Writes one run of a simulator that has `uscilab3d_mounts`. Returns the name that opens it, ROOT/DATE/0.

    Each camera has a bag, whose clock is `clocks` seconds ahead. The truth is a PCD file for each scan.
    """
    root, names, run = Path(root), [], Path(root, DATE, "0")
    for mount, clock in zip(simulator.mounts, clocks, strict=True):
        started = datetime.fromtimestamp(stamp_at(clock) // 10**9, timezone.utc)
        names.append(f"test_{started:%Y-%m-%d-%H-%M-%S}.bag")
        write_bag(
            simulator,
            root / DATE / mount.lens.camera.name / names[-1],
            jpeg=True,
            calibrated=False,
            scans=scans_in_every_bag or len(names) == 1,
            mounts=[mount],
            clock=clock,
            image_topic="color/image_raw" if len(names) <= 3 else "image_raw",
        )
    (root / "All_sessions.txt").write_text("\t".join([f"{DATE}/0", *names, "\n"]))
    extrinsics = {mount.lens.camera.name: mount.camera_from_lidar.round(6).tolist() for mount in simulator.mounts}
    (root / "extrinsics_T_cam_velo.json").write_text(json.dumps({DATE: {"0": extrinsics}}, indent=1))
    (run / "labels").mkdir(parents=True, exist_ok=True)
    ids = np.array([LABEL_IDS.get(name, 0) for name in CLASSES])
    for index in range(len(simulator)):
        frame, truth = simulator.sweep(index)
        _, instances = np.unique(truth.instances, return_inverse=True)  # The data set's ids restart in every scan.
        columns = [*frame.points.T, ids[truth.labels], instances]
        cloud = PointCloud.from_points(columns, (*"xyz", "obj_id", "instance_id"), [np.float32] * 3 + [np.int32] * 2)
        cloud.save(run / "labels" / f"{frame.name}.pcd")
    return run
