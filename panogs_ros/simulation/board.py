"""A calibration session: the robot stands in the street while someone shows it a checkerboard."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from panogs_ros.core.geometry import invert, rigid
from panogs_ros.simulation.layout import street_scene
from panogs_ros.simulation.parts import Material, Shape, part
from panogs_ros.simulation.sensors import SWEEP, Lidar, Mount
from panogs_ros.simulation.shapes import WALKER_SIZE
from panogs_ros.simulation.simulator import Simulator
from panogs_ros.simulation.street import LIDAR_HEIGHT


class BoardSession(Simulator):
    """Simulates a checkerboard that is shown to each camera in turn, in `poses` places 1.3 to 3 m away.

    It stays for `hold` scans in each place, and is tilted by up to `tilt` radians.
    """

    def __init__(
        self,
        mounts: Sequence[Mount],
        poses: int = 12,
        *,
        hold: int = 1,
        tilt: float = 0.6,
        squares: tuple[int, int] = (9, 10),
        square: float = 0.087,
        lidar: Lidar | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(len(mounts) * poses * hold, mounts, lidar or Lidar(), seed, posed=False)
        self.poses, self.hold, self.tilt, self.squares, self.square = poses, hold, tilt, squares, square

    def pose(self, time: float | np.ndarray) -> np.ndarray:
        return np.tile(rigid(translation=np.array([0, 0, LIDAR_HEIGHT])), (*np.shape(time), 1, 1))

    def scene(self, time: float) -> np.ndarray:
        number = round(time / SWEEP) // self.hold % (len(self.mounts) * self.poses)
        rng = np.random.default_rng([self.seed, number])
        mount = self.mounts[number // self.poses]
        world_from_camera = self.pose(0) @ invert(mount.camera_from_lidar)
        distance = rng.uniform(1.3, 3.0)
        # From one side of the picture to the other, at a height that the LiDAR sees.
        across = (2 * (number % self.poses) + 1) / self.poses - 1
        reach = mount.lens.camera.cx / mount.lens.camera.fx * (distance - 0.2) - 0.55
        place = np.array([across * reach, rng.uniform(-0.3, 0.3) * (distance - 1.1)])
        angles = rng.uniform(-1, 1, 3) * (0.8, self.tilt, self.tilt)
        board = world_from_camera @ rigid(Rotation.from_euler("zyx", angles).as_matrix(), np.append(place, distance))
        size = np.append((np.array(self.squares) + 1) * self.square, 0.006)
        behind = board[:2, 3] + 0.7 * world_from_camera[:2, 2]
        held = part("board", board[:3, 3], size, material=Material.CHECKERS, rotation=board[:3, :3], style=self.square)
        holder = part("person", (*behind, WALKER_SIZE[2] / 2), WALKER_SIZE, Shape.WALKER, Material.CLOTHES)
        return np.concatenate([held, holder, street_scene(self.seed, 0.0, time)])
