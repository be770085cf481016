from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
from fakes import fake_models
from scenes import quick_config, small_street

from panogs_ros import InputError, Mapper
from panogs_ros.mapping.image_quality import Worth, appraise, are_same
from panogs_ros.voxels.visibility import sparse_depth


def exposed(gain, pixels):
    return (pixels * float(gain)).clip(0, 255).astype(np.uint8)


def noisy(mean, deviation, pixels):
    return np.random.default_rng(0).normal(mean, deviation, pixels.shape).clip(0, 255).astype(np.uint8)


USELESS = {
    "black": ("black", partial(exposed, 1 / 40)),
    "black with noise": ("black", partial(noisy, 16, 5)),
    "white": ("white", partial(exposed, 40)),
    "covered": ("blank", lambda pixels: noisy(cv2.GaussianBlur(pixels, (0, 0), 40), 1, pixels)),
    "noise": ("noise", partial(noisy, 128, 60)),
}


@pytest.fixture(scope="module")
def frames():
    return list(small_street(10))


def spoiled(frames, spoil, which):
    def change(frame):
        return replace(frame, images=tuple(replace(i, decode=partial(spoil, i.pixels)) for i in frame.images))

    return [change(frame) if index in which else frame for index, frame in enumerate(frames)]


def mapper_of(frames, **settings):
    config = quick_config(**{"splatting.steps": 0, "splatting.final_passes": 0, "classes": "road,car,tree"} | settings)
    mapper = Mapper(config, models=fake_models())
    for frame in frames:
        mapper.add(frame)
    return mapper


def worth_of(frame, spoil):
    (image,) = frame.images
    return appraise(spoil(image.pixels), sparse_depth(frame.points, image.camera, image.camera_from_sensor))


@pytest.mark.parametrize("case", USELESS)
def test_a_useless_image_is_worth_nothing_and_its_flaw_is_named(frames, case):
    flaw, spoil = USELESS[case]
    assert worth_of(frames[0], spoil) == Worth(0, flaw)


def test_a_dim_or_partly_blown_image_is_worth_less(frames):
    assert worth_of(frames[0], np.copy) == Worth(1)
    assert (
        0
        < worth_of(frames[0], partial(exposed, 0.12)).weight
        < worth_of(frames[0], partial(exposed, 0.25)).weight
        < 0.5
    )
    for shade in (0, 255):
        half = worth_of(frames[0], partial(np.where, np.arange(192)[:, None] < 100, np.uint8(shade)))
        assert 0 < half.weight < 0.5


def test_a_simulators_plain_walls_are_no_frozen_image():
    room = np.full((480, 640, 3), 150, np.uint8)
    room[300:], room[220:340, 200:330] = 90, (160, 110, 60)
    assert are_same(room, room.copy())
    assert not any(are_same(room, np.roll(room, pixels, axis=1)) for pixels in (8, 20))


def test_a_blank_wall_is_no_covered_lens():
    assert appraise(np.full((120, 160, 3), 180, np.uint8), np.full((120, 160), 2, np.float32)) == Worth(1)


@pytest.mark.parametrize("case", ["black", "white", "noise"])
def test_a_useless_first_image_gives_the_map_that_no_first_image_gives(frames, case):
    flaw, spoil = USELESS[case]
    mapper = mapper_of(spoiled(frames[:5], spoil, [0]))
    known, expected = mapper.finish(), mapper_of([replace(frames[0], images=()), *frames[1:5]]).finish()
    np.testing.assert_array_equal(known.cloud().labels, expected.cloud().labels)
    np.testing.assert_array_equal(*(each.contents.submaps[0].gaussians.colors for each in (known, expected)))
    assert known.contents.images[0].scans[0] == 1
    assert mapper.stats.dropped == {f"image: {flaw}": 1} and not mapper.stats.faults


@pytest.mark.parametrize("case", ["black", "white"])
def test_a_run_with_only_useless_images_is_refused_with_the_cause(frames, case):
    with pytest.raises(InputError, match=f"Nothing could be labelled.*{case}"):
        mapper_of(spoiled(frames[:3], USELESS[case][1], range(3))).finish()


def test_a_drive_at_dusk_is_labelled(frames):
    mapper, cloud = mapper_of(spoiled(frames, partial(exposed, 0.15), range(10))), mapper_of(frames).finish().cloud()
    assert (mapper.finish().label(cloud.points).labels == cloud.labels)[cloud.labels > 0].mean() > 0.9
    assert not mapper.stats.dropped and not mapper.stats.faults


def test_a_good_view_wins_over_an_earlier_dim_one(frames):
    dim_and_wrong = spoiled(frames, lambda pixels: exposed(0.15, pixels[..., [1, 0, 2]]), [0])
    cloud = mapper_of([replace(frame, images=()) for frame in frames[:2]] + frames[2:]).finish().cloud()
    labels = mapper_of(dim_and_wrong).finish().label(cloud.points).labels
    ahead = (cloud.labels > 0) & (cloud.points[:, 0] > 8)
    assert (labels == cloud.labels)[ahead].mean() > 0.9


def test_one_dim_image_among_good_ones_is_passed_over(frames):
    good = mapper_of(frames, **{"mapping.keyframe_spacing": 20}).finish().contents.images[0].scans
    dimmed = mapper_of(spoiled(frames, partial(exposed, 0.15), good[1:2]), **{"mapping.keyframe_spacing": 20})
    assert dimmed.finish().contents.images[0].scans[1] == good[1] + 1


def test_a_robot_that_stands_still_may_repeat_its_image(frames):
    images = [(replace(frames[0].images[0], stamp=frames[0].stamp + step * 10**9),) for step in range(6)]
    mapper = mapper_of(replace(frames[0], stamp=each[0].stamp, images=each) for each in images)
    mapper.finish()
    assert mapper.stats.counts["keyframes"] == 3 and not mapper.stats.dropped and not mapper.stats.faults


def test_a_camera_that_freezes_between_keyframes_gives_no_more_keyframes(frames):
    mapper = mapper_of(spoiled(frames, lambda _: frames[2].images[0].pixels, range(2, 10)))
    mapper.finish()
    assert mapper.stats.counts["keyframes"] == 1 and mapper.stats.dropped["image: frozen"] >= 3


def test_the_colours_of_a_dim_first_image_are_replaced(frames):
    known = mapper_of(spoiled(frames, partial(exposed, 0.15), [0]), **{"splatting.steps": 2}).finish()
    (image,) = frames[3].images
    colours, _, alpha = known.draw(image.camera, image.world_from_sensor @ np.linalg.inv(image.camera_from_sensor))
    assert np.median((255 * colours / (image.pixels + 0.5))[alpha > 0.9]) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("flaw", ["black", "white", "frozen"])
def test_a_drive_that_is_mostly_blind_is_a_fault_that_names_the_cause(frames, flaw):
    spoil = USELESS[flaw][1] if flaw in USELESS else lambda _: frames[0].images[0].pixels
    mapper = mapper_of(spoiled(frames, spoil, range(1, 10)))
    mapper.finish()
    assert f"The images of camera are {flaw}" in mapper.stats.faults["images"]


def test_a_frozen_camera_is_noticed_in_a_drive_too_short_for_a_second_keyframe(frames):
    mapper = mapper_of(spoiled(frames[:4], lambda _: frames[0].images[0].pixels, range(4)))
    mapper.finish()
    assert mapper.stats.counts["keyframes"] == 1 and "frozen" in mapper.stats.faults["images"]
