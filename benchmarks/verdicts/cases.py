"""The recordings of the benchmark: each scene clean, and with its share of the faults and the hard conditions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from benchmarks.verdicts import faults, scenes
from benchmarks.verdicts.faults import Frames
from benchmarks.verdicts.scenes import FRAMES, Scene
from panogs_ros.simulation import Corridor, Lidar, Street


@dataclass(frozen=True)
class Case:
    """One way to change a scene's frames, and the causes that the verdict should then name."""

    name: str
    change: Callable[[Frames], Frames]
    causes: tuple[str, ...] = ()  # any of which is the right one to name; none for a sound recording


def _case(causes: str, change: Callable[..., Frames], *sizes: object) -> Case:
    name = " ".join([change.__name__, *map(str, sizes)])
    return Case(name, lambda frames: change(frames, *sizes), tuple(causes.split()))


CLEAN = Case("clean", list)
# Each scene takes the next few of these. Neighbours differ in kind, so that each scene gets many kinds.
SPOILED = [
    _case("calibration", faults.camera_moved, (0, 6, 0)),
    _case("clock", faults.camera_late, 3),
    _case("pose_scale", faults.pose_scale, 0.7),
    _case("images", faults.exposed, 0.01),
    _case("quaternion_order", faults.w_first),
    _case("calibration", faults.intrinsics_scaled, 0.5),
    _case("units", faults.ranges_scaled, 1000),
    _case("calibration", faults.camera_moved, (-5, 0, 0)),
    _case("images", faults.frozen),
    _case("poses", faults.poses_inverted),
    _case("clock", faults.camera_late, -2),
    _case("calibration", faults.camera_moved, (0, 0, 15)),
    _case("pose_scale", faults.pose_scale, 1.2),
    _case("calibration", faults.focal_length, 1.5),
    _case("poses", faults.poses_stuck),
    _case("images", faults.exposed, 60),
    _case("calibration", faults.camera_moved, (4, -10, 2)),
    _case("poses", faults.poses_of_other_frame, (0, 0, 90)),
    _case("clock", faults.camera_late, 5),
    _case("units pose_scale", faults.ranges_scaled, 3.28),
    _case("images", faults.noise_only),
    _case("calibration", faults.camera_moved, (0, 0, 180)),
    _case("pose_scale units", faults.pose_scale, 100),
    _case("poses", faults.poses_noisy, 3, 0.3),
    _case("calibration", faults.camera_moved, (0, 0, 0), (0.8, 0, 0)),
    _case("images", faults.lens_covered),
    _case("poses", faults.poses_jump, 8, (0, 1.5, 0)),
    _case("calibration", faults.camera_moved, (0, -30, 0)),
    _case("images", faults.frozen, 2),
    _case("pose_scale", faults.pose_scale, 0.85),
    _case("calibration", faults.focal_length, 0.7),
]
SOUND = [
    _case("", faults.no_poses),
    _case("", faults.thinned, 0, 1, 2, 5, 6, 9),
    _case("", faults.fewer_beams, 4),
    _case("", faults.exposed, 1, 0.6, 1.5, 0.8, 1.9),
    _case("", faults.camera_moved, (0.4, -0.5, 0.3)),
]


def recordings(
    sequences: Sequence[Path], room: Sequence[Path]
) -> Iterator[tuple[str, Callable[[], Scene], list[Case]]]:
    """Yields each scene's name, its loader and its cases. The first case is the clean one, for comparison."""
    spoiled, sound = cycle(SPOILED), cycle(SOUND)

    def turn(faulty: int, hard: int) -> list[Case]:
        return [CLEAN, *islice(sound, hard), *islice(spoiled, faulty)]

    def street(kind: type[Street] = Street, **options: object) -> Callable[[], Scene]:
        return partial(scenes.simulated, kind(FRAMES, image_size=(480, 288), posed=True, **options))

    no_times, no_poses = _case("", faults.no_point_times), SOUND[0]
    yield "street", street(speed=8), [*turn(7, 1), no_times]
    yield "street, 16 beams", street(speed=5, seed=1, lidar=Lidar(16, 900, (-0.262, 0.262))), turn(4, 1)
    yield "standing still", street(speed=0, seed=2), [CLEAN, no_poses, SPOILED[0]]
    yield "sharp turn", street(scenes.SharpTurn, speed=2, seed=3), [*turn(2, 0), no_times]
    yield "heavy traffic", street(scenes.Traffic, speed=5, seed=4), [*turn(2, 0), no_poses]
    yield "tunnel", street(Corridor, speed=3, spacing=None), [CLEAN, _case("odometry", faults.no_poses)]
    miniature = Street(FRAMES, image_size=(480, 288), speed=8, seed=5, posed=True)
    yield "depth camera", partial(scenes.simulated_depth, miniature), turn(5, 0)
    for first in (0, 60) if room else ():
        yield f"{room[0].name}, from view {first}", partial(scenes.scannet, *room, first), [*turn(4, 0), no_poses]
    for folder in sequences:
        yield f"sequence {folder.name}", partial(scenes.semantickitti, folder), turn(6, 1)
