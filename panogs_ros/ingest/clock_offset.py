"""Finds how far a camera's clock is ahead, from what it sees of the robot's motion.

Odometry and the scans' depths predict the optical flow at every moment. The offset is the shift in time at which
that prediction best matches the flow of corners tracked in the images.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from panogs_ros.core.camera import Camera
from panogs_ros.core.corners import follow_corners, small_gray
from panogs_ros.core.frame import Frame, Image, UnreadableImageError
from panogs_ros.core.geometry import transform
from panogs_ros.core.run_stats import RunStats
from panogs_ros.core.trajectory import Motion
from panogs_ros.errors import InputError
from panogs_ros.odometry.localiser import Odometry
from panogs_ros.odometry.registration import usable

SCAN_SECONDS, IMAGE_SECONDS = 40.0, 25.0  # of motion that are read; more take longer
MAX_SECONDS = 300.0  # that are read at most, whether or not the robot moves
STILL_FLOW = 0.03  # radians a second; a corner whose optical flow is slower stands still
MOVING = 0.15  # metres or radians a second, from which the range sensor counts as moving
FLOW_INTERVALS = 0.06, 0.35  # seconds between two images; less costs time, and with more the corners are lost
COARSE_STEP, FINE_STEP = 0.05, 0.002  # seconds between the offsets that are tried
DEPTH_COLUMNS = 48  # across the coarse depth image that gives each corner its depth


@dataclass(frozen=True, eq=False)
class SensorMotion:
    """The start of a recording: its scans, and the range sensor's velocity from odometry."""

    start: int  # nanoseconds
    times: np.ndarray  # [S] seconds after `start`
    clouds: list[np.ndarray]  # S times [N, 3], in the sensor's frame
    twists: np.ndarray  # [S - 1, 4, 4] from each scan to the next


@dataclass(frozen=True, eq=False)
class _Flow:
    """The optical flow of the corners that were tracked in one camera's images."""

    first: Image
    times: np.ndarray  # [F] seconds after the first image
    points: np.ndarray  # [F, 2] normalised image coordinates, x / z and y / z
    speeds: np.ndarray  # [F, 2] their change per second


def sensor_motion(frames: Iterable[Frame]) -> SensorMotion:
    """Runs odometry on the first frames, until the sensor has moved for SCAN_SECONDS."""
    odometry, moved = Odometry(RunStats()), 0.0
    stamps: list[int] = []
    clouds, twists, last = [], [], np.eye(4)
    for scan in filter(None, map(odometry.locate, frames)):
        points = scan.points[usable(scan.points)]
        clouds.append(points[:: len(points) // 10_000 | 1].astype(np.float16))
        stamps.append(scan.frame.stamp)
        if len(stamps) > 1:
            seconds = (stamps[-1] - stamps[-2]) / 1e9
            twists.append(Motion.between(last, scan.world_from_sensor, seconds).twist)
            moved += seconds * (np.abs(twists[-1]).max() > MOVING)
        last = scan.world_from_sensor
        if moved > SCAN_SECONDS or stamps[-1] - stamps[0] > MAX_SECONDS * 1e9:
            break
    start = stamps[0] if stamps else 0
    return SensorMotion(start, (np.array(stamps, np.int64) - start) / 1e9, clouds, np.array(twists))


def find_clock_offset(motion: SensorMotion, images: Iterable[Image]) -> int:
    """Returns the nanoseconds by which a camera's clock is ahead of the range sensor's.

    The offset may be of any size. Raises InputError if the motion does not show it.
    """
    flow = _measure(images)
    if len(motion.times) < 5:
        raise _failure(flow.first, "there are too few scans")
    if (np.hypot(*flow.speeds.T) > STILL_FLOW).sum() < 200:
        raise _failure(flow.first, "its images show no motion")
    predictor = _Predictor(motion, flow)
    # A shift is the time of the first image, in seconds after the first scan.
    shifts = np.arange(-flow.times[-1], motion.times[-1], COARSE_STEP)
    some = np.arange(0, len(flow.times), len(flow.times) // 3000 + 1)
    misfits = np.stack([predictor.misfit(shift, some) for shift in shifts])  # [shifts, corners]
    # Each corner votes for the shifts that suit it better than most, so a short overlap cannot win by luck.
    usual = np.nansum(misfits, 0) / np.maximum(np.isfinite(misfits).sum(0), 1)
    votes = np.nansum(usual - misfits, 1)
    best = int(np.argmax(votes))
    matched = misfits[best, np.hypot(*flow.speeds[some].T) > STILL_FLOW]
    if np.isfinite(matched).sum() < 100 or np.nanmedian(matched) > 0.25:
        raise _failure(flow.first, "its images never move as the scans do (is it the same run, and calibrated?)")
    elsewhere = np.abs(shifts - shifts[best]) > 0.3 + _half_width(votes, best) * COARSE_STEP
    if votes[elsewhere].max(initial=0) > 0.8 * votes[best]:
        raise _failure(flow.first, "the motion is too even for one offset to stand out")
    shifts = shifts[best] + np.arange(-0.15, 0.151, FINE_STEP)
    misfits = np.stack([predictor.misfit(shift, np.arange(len(flow.times))) for shift in shifts])
    shift = shifts[np.argmin(misfits[:, np.isfinite(misfits).all(0)].sum(1))]
    return flow.first.stamp - motion.start - round(shift * 1e9)


def _half_width(votes: np.ndarray, peak: int) -> int:
    """Returns the number of steps from the peak until the votes have fallen by a fifth."""
    low = np.flatnonzero(np.r_[0, votes, 0] <= 0.8 * max(votes[peak], 0)) - 1
    return int(max(peak - low[low < peak].max(), low[low > peak].min() - peak))


def _failure(image: Image | None, reason: str) -> InputError:
    name = image.camera.name if image else "a camera"
    return InputError(
        f"The clock offset of {name} cannot be found: {reason}. Give the seconds by which its clock is ahead, "
        f"as in --set 'input.clock_offsets={{{name if image else 'CAMERA'}: 0.0}}'."
    )


def _measure(images: Iterable[Image]) -> _Flow:
    """Tracks corners through the first images, until they have moved for IMAGE_SECONDS."""
    first: Image | None = None
    rows, before, then, moved = [], None, -np.inf, 0.0
    for image in images:
        first = first or image
        now = (image.stamp - first.stamp) / 1e9
        if moved > IMAGE_SECONDS or now > MAX_SECONDS:
            break
        if now - then < FLOW_INTERVALS[0]:
            continue
        try:
            gray, camera = small_gray(image)
        except UnreadableImageError:
            continue
        if before is not None and before.shape == gray.shape and now - then < FLOW_INTERVALS[1]:
            start, end = ((p - (camera.cx, camera.cy)) / (camera.fx, camera.fy) for p in follow_corners(before, gray))
            speeds = (end - start) / (now - then)
            rows.append(np.column_stack([np.full(len(start), (now + then) / 2), (start + end) / 2, speeds]))
            moved += (now - then) * (2 * (np.hypot(*speeds.T) > STILL_FLOW).sum() > len(speeds))
        before, then = gray, now
    if first is None or not rows:
        raise _failure(first, f"it has no two readable images within {FLOW_INTERVALS[1]} s of each other")
    table = np.concatenate(rows).astype(np.float32)
    return _Flow(first, table[:, 0], table[:, 1:3], table[:, 3:])


class _Predictor:
    """Predicts each corner's optical flow from the range sensor's motion and depths."""

    def __init__(self, motion: SensorMotion, flow: _Flow) -> None:
        self.flow, self.times = flow, motion.times
        camera, extrinsic = flow.first.camera, flow.first.camera_from_sensor
        grid = camera.resized(DEPTH_COLUMNS, max(1, round(DEPTH_COLUMNS * camera.height / camera.width)))
        self.inverse_depths = np.stack([_inverse_depths(transform(extrinsic, cloud), grid) for cloud in motion.clouds])
        rays = np.column_stack([flow.points, np.ones(len(flow.points))])
        self.cells = _cells(grid.project(rays)[0], grid)
        twists = extrinsic @ motion.twists @ np.linalg.inv(extrinsic)
        self.rates = twists[:, [0, 1, 2, 2, 0, 1], [3, 3, 3, 1, 2, 0]].T  # [6, S - 1] the camera's velocity and spin

    def misfit(self, shift: float, corners: np.ndarray) -> np.ndarray:
        """Returns how far each corner's flow is from its prediction, from 0 to 1; NaN where there is no prediction."""
        times, (x, y) = self.flow.times[corners] + shift, self.flow.points[corners].T
        scan = np.interp(times, self.times, np.arange(len(self.times)))
        before, cells = np.minimum(scan.astype(int), len(self.times) - 2), self.cells[corners]
        near = self.inverse_depths[before, cells] * (before + 1 - scan)
        near += self.inverse_depths[before + 1, cells] * (scan - before)
        middles = (self.times[1:] + self.times[:-1]) / 2
        vx, vy, vz, wx, wy, wz = (np.interp(times, middles, rate, np.nan, np.nan) for rate in self.rates)
        u = near * (x * vz - vx) + x * y * wx - (1 + x * x) * wy + y * wz
        v = near * (y * vz - vy) + (1 + y * y) * wx - x * y * wy - x * wz
        seen_u, seen_v = self.flow.speeds[corners].T
        return np.hypot(u - seen_u, v - seen_v) / (np.hypot(u, v) + np.hypot(seen_u, seen_v) + STILL_FLOW)


def _cells(pixels: np.ndarray, grid: Camera) -> np.ndarray:
    u, v = np.rint(pixels).astype(int).T
    return np.ravel_multi_index((v, u), (grid.height, grid.width), mode="clip")


def _inverse_depths(points: np.ndarray, grid: Camera) -> np.ndarray:
    """Returns the mean inverse depth in each cell. An empty cell takes its neighbours', or else is NaN."""
    pixels, inside = grid.project(points)
    cells, shape = _cells(pixels[inside], grid), (grid.height, grid.width)
    sums = (np.bincount(cells, weights, np.prod(shape)).reshape(shape) for weights in (1 / points[inside, 2], None))
    total, count = (cv2.GaussianBlur(cell_sums.astype(np.float32), (5, 5), 0.5) for cell_sums in sums)
    return (total / np.where(count > 0, count, np.nan)).ravel()
