from dataclasses import replace

import cv2
import numpy as np
import pytest
from fakes import FakeEncoder, fake_models
from scenes import quick_config, small_street
from scipy import ndimage
from scipy.spatial.transform import Rotation

from panogs_ros import Mapper
from panogs_ros.core.camera import Camera
from panogs_ros.core.depth import OPTICAL_FROM_SENSOR
from panogs_ros.core.geometry import rigid, transform
from panogs_ros.core.upright import Turn, quarter_turns
from panogs_ros.simulation import mount
from panogs_ros.viewer.portraits import Gallery

LENS = Camera("camera", 64, 40, 50, 55, 30.2, 21.7)


def rolled(degrees, name="camera"):
    level = mount(name, 160, 160)
    roll = rigid(Rotation.from_euler("z", degrees, degrees=True).as_matrix())
    return replace(level, camera_from_lidar=roll @ level.camera_from_lidar)


def sky_bearing(pixels):
    """Degrees from the picture's top to where the sky is, as seen from the picture's middle."""
    red, _, blue = np.moveaxis(pixels.astype(int), 2, 0)
    y, x = np.argwhere((blue > red + 20) & (blue > 200)).mean(0) - np.array(red.shape) / 2
    return np.degrees(np.arctan2(x, -y))


class Watching(FakeEncoder):
    def __init__(self):
        self.shown = []

    def tokens(self, pixels, rows, spots=None):
        self.shown.append(pixels)
        return super().tokens(pixels, rows, spots)


def mapped(frames):
    encoder, settings = Watching(), {"splatting.steps": 0, "splatting.final_passes": 0, "mapping.novelty": 0}
    mapper = Mapper(quick_config(**settings, classes="road,car,tree"), models=replace(fake_models(), encoder=encoder))
    for frame in frames:
        mapper.add(frame)
    return mapper.finish(), encoder.shown


@pytest.fixture(scope="module")
def level():
    return mapped(small_street(2, mounts=[rolled(0)]))


@pytest.mark.parametrize("degrees", [0, 30, 90, 180, 225, 270])
def test_a_turned_camera_sees_each_point_where_the_turned_picture_has_it(degrees):
    turn, points = (
        Turn.by(LENS, np.radians(degrees)),
        np.random.default_rng(0).uniform((-1, -0.6, 2), (1, 0.6, 3), (50, 3)),
    )
    pixels, inside = turn.camera.project(transform(turn.turned_from_camera, points))
    assert inside.all()
    np.testing.assert_allclose(pixels, turn.places(LENS.project(points)[0]), atol=1e-6)
    if degrees % 90 == 0:
        picture = np.random.default_rng(0).integers(0, 256, (40, 64, 3), np.uint8)
        np.testing.assert_array_equal(turn.picture(picture), np.rot90(picture, degrees // 90))


@pytest.mark.parametrize("degrees", [30, -45, 90, 135, 180, 270])
def test_the_models_see_a_rolled_camera_upright_and_the_labels_are_the_same(level, degrees):
    known, shown = mapped(small_street(2, mounts=[rolled(degrees)]))
    assert abs(sky_bearing(shown[0]) - sky_bearing(level[1][0])) < 8
    cloud = level[0].cloud()
    labels = known.label(cloud.points).labels
    both = (labels > 0) & (cloud.labels > 0)
    assert both.sum() > 0.8 * (cloud.labels > 0).sum() and (labels == cloud.labels)[both].mean() > 0.9


def test_the_photos_of_a_camera_whose_roll_changes_are_upright_and_placed_rightly():
    frames = [small_street(13, mounts=[rolled(90 * (index // 4))]).frame(index) for index in range(0, 13, 4)]
    known, shown = mapped(frames)
    assert len(shown) >= 3 and all(abs(sky_bearing(pixels)) < 30 for pixels in shown)
    (album,) = known.images
    assert len(album) >= 3
    for photo in album:
        pose = known.trajectory.poses[photo.scan] @ photo.sensor_from_camera
        assert pose[2, 1] < -0.99 and abs(sky_bearing(photo.pixels)) < 30
        colours, _, alpha = known.draw(photo.camera, pose)
        assert np.median(abs(colours - cv2.blur(photo.pixels, (3, 3)) / 255)[alpha > 0.9]) < 0.06


@pytest.mark.parametrize("yaw", [0, 100, 200])
def test_a_camera_that_looks_straight_down_is_left_as_it_is(yaw):
    world_from_body = Rotation.from_euler("xyz", (yaw, 85, 0), degrees=True).as_matrix()
    up = (OPTICAL_FROM_SENSOR[:3, :3] @ world_from_body.T)[:, 2]
    assert quarter_turns(up) == 0 and Turn.upright(LENS, up) is None


def test_the_portrait_of_an_instance_is_upright_at_any_roll(level):
    known, _ = mapped(small_street(2, mounts=[rolled(40)]))
    car = max(level[0].instances(), key=lambda found: found.size[0] / np.linalg.norm(found.center))
    expected, portrait = (Gallery(each).crop(car, 32).astype(int) for each in (level[0], known))
    turned = (ndimage.rotate(portrait, degrees, reshape=False, mode="nearest") for degrees in range(-40, 41, 10))
    assert np.argmin([abs(each - expected).mean() for each in turned]) == 4
