"""The cloud codec, and the forms in which drivers send points and their times."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from recordings import (
    LANDMARKS,
    POINTS,
    START,
    assert_same_map,
    changed,
    cloud,
    drive,
    header,
    kind,
    read,
    seen,
    world_from_lidar,
)

from panogs_ros.core.geometry import invert, transform
from panogs_ros.core.limits import MAX_POINTS
from panogs_ros.errors import InputError
from panogs_ros.ingest.clouds import DATATYPES, cloud_columns, decode_cloud, encode_cloud
from panogs_ros.ingest.messages import CorruptMessageError

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


@st.composite
def tables(draw):
    shape = draw(st.integers(1, 4)), draw(st.integers(1, 6))
    codes = draw(st.lists(st.sampled_from(list(DATATYPES.values())), min_size=1, max_size=5))
    return {f"field{number}": draw(arrays(code, shape)) for number, code in enumerate(codes)}


def packed(table, gap=0, padding=0, big=False):
    """As a driver might lay out [H, W] columns: `gap` bytes before each field and `padding` after each row."""
    height, width = next(iter(table.values())).shape
    parts, fields, datatypes = [], [], {code: number for number, code in DATATYPES.items()}
    for name, column in table.items():
        parts.append(np.full((height, width, gap), 0xAB, np.uint8))
        offset = sum(part.shape[2] for part in parts)
        fields.append(kind("sensor_msgs/PointField")(name, offset, datatypes[column.dtype.str[1:]], 1))
        parts.append(column.astype(column.dtype.newbyteorder("<>"[big]))[..., None].view(np.uint8))
    points = np.concatenate(parts, axis=2)
    rows = np.pad(points.reshape(height, -1), ((0, 0), (0, padding)), constant_values=0xCD)
    layout = fields, big, points.shape[2], rows.shape[1]
    return kind("sensor_msgs/PointCloud2")(header(0, "velodyne"), height, width, *layout, rows.ravel(), False)


def assert_same_columns(found, table):
    assert list(found) == list(table)
    for name, column in table.items():
        np.testing.assert_array_equal(found[name], column.ravel(), strict=True)


@seeded
@given(tables(), st.integers(0, 5), st.integers(0, 9), st.booleans())
def test_any_layout_decodes(table, gap, padding, big):
    assert_same_columns(cloud_columns(packed(table, gap, padding, big)), table)


@seeded
@given(tables())
def test_what_is_encoded_decodes(table):
    kinds = kind("sensor_msgs/PointCloud2"), kind("sensor_msgs/PointField")
    message = encode_cloud({name: column.ravel() for name, column in table.items()}, header(0, "map"), *kinds)
    assert_same_columns(cloud_columns(message), table)


@seeded
@given(st.sampled_from(["height", "width", "point_step", "row_step"]), st.integers(0, 3000), st.integers(0, 80))
def test_a_cloud_that_contradicts_itself_is_decoded_or_called_corrupt(field, value, length):
    whole = cloud(0, LANDMARKS[:6])
    message = replace(whole, data=whole.data[:length], **{field: value})
    try:
        points = decode_cloud(message).points
    except CorruptMessageError:
        return
    assert len(points) == message.height * message.width <= length // 12


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_organised_clouds_keep_the_order_of_their_points(dtype, tmp_path):
    def organised(time):
        points = np.insert(seen(time), [0, 7, 7, 400], [[np.nan] * 3, [0] * 3, [np.inf, 0, 0], [0] * 3], axis=0)
        table = dict(zip("xyz", points.T.reshape(3, 4, -1).astype(dtype), strict=True))
        return replace(packed(table, gap=3, padding=8), header=header(time, "velodyne"))

    frames, _ = read(tmp_path, changed(drive(), POINTS, organised))
    assert all(np.flatnonzero(np.isnan(frame.points).all(1)).tolist() == [0, 8, 9, 403] for frame in frames)
    assert_same_map([replace(frame, points=np.delete(frame.points, [0, 8, 9, 403], 0)) for frame in frames])


SWEEP = np.linspace(0, 0.1, len(LANDMARKS))
TIMES = {  # the field, where in the sweep the stamp is, and the field from the stamp and the seconds after it
    "Ouster": ("t", 0, lambda stamp, after: np.rint(after * 1e9).astype(np.uint32)),
    "Velodyne, stamped at the start": ("time", 0, lambda stamp, after: after.astype(np.float32)),
    "Velodyne, stamped at the end": ("time", 0.1, lambda stamp, after: after.astype(np.float32)),
    "Hesai": ("timestamp", 0, lambda stamp, after: stamp + after),
    "RoboSense": ("timestamp", 0.1, lambda stamp, after: stamp + after),
    "Livox": ("timestamp", 0, lambda stamp, after: (stamp + after) * 1e9),
    "Livox offsets": ("offset_time", 0, lambda stamp, after: np.rint(after * 1e9).astype(np.uint32)),
    "milliseconds": ("Time", 0, lambda stamp, after: (after * 1e3).astype(np.float32)),
    "microseconds": ("time", 0.1, lambda stamp, after: np.rint(after * 1e6).astype(np.int32)),
    "on the sensor's own clock": ("timestamp", 0, lambda stamp, after: 5000 + after),
}


@pytest.mark.parametrize("driver", TIMES)
def test_point_times_undo_the_motion(driver, tmp_path):
    field, stamped_at, values = TIMES[driver]
    after = SWEEP - stamped_at
    # The motion is steady, so each point's shift is the same in every sweep.
    then_from_now = np.stack([invert(world_from_lidar(moment)) @ world_from_lidar(0) for moment in after])

    def skewed(time):
        points = np.stack([transform(*pair) for pair in zip(then_from_now, seen(time), strict=True)])
        return cloud(time, points, **{field: values(START / 1e9 + time, after)})

    frames, stats = read(tmp_path, changed(drive(), POINTS, skewed))
    assert not stats.notices
    np.testing.assert_allclose(frames[0].point_times, after, atol=1e-5)
    assert_same_map(frames, since=1)  # Nothing tells the motion of the first.


@pytest.mark.parametrize(
    "columns",
    [
        {},
        {"time": np.zeros(400, np.float32)},
        {"time": np.full(400, np.nan, np.float32)},
        {"timestamp": (1_700_000_063.95 + SWEEP).astype(np.float32)},
        {"time": (10 * SWEEP).astype(np.float32)},
    ],
    ids=["absent", "equal", "NaN", "rounded away", "fractions"],
)
def test_useless_point_times_are_told_once(columns, tmp_path):
    frames, stats = read(tmp_path, changed(drive(), POINTS, lambda time: cloud(time, seen(time), **columns)))
    assert_same_map(frames)
    assert all(frame.point_times is None for frame in frames)
    assert stats.notices == ["/velodyne_points has no usable point times, so its scans are not deskewed."]


def test_an_empty_time_field_does_not_hide_a_good_one():
    message = cloud(0, LANDMARKS, t=np.zeros(400, np.uint32), timestamp=START / 1e9 + SWEEP)
    np.testing.assert_allclose(decode_cloud(message).times, SWEEP, atol=1e-5)


def test_absolute_times_in_a_simulations_first_second():
    message = cloud(0.9 - START / 1e9, LANDMARKS, timestamp=0.9 + SWEEP)
    np.testing.assert_allclose(decode_cloud(message).times, SWEEP, atol=1e-5)


def test_empty_clouds_are_skipped_and_counted(tmp_path):
    def some(time):
        return cloud(time, {3: seen(time)[:0], 4: 0 * seen(time)}.get(round(time * 10), seen(time)))

    frames, stats = read(tmp_path, changed(drive(), POINTS, some))
    assert_same_map(frames, [0, 1, 2, 5, 6, 7, 8, 9, 10, 11])
    assert stats.dropped == {"scan: no points": 2}


def test_clouds_without_coordinates_are_refused_at_once(tmp_path):
    flat = packed({"range": np.ones((4, 4), np.float32)})
    with pytest.raises(InputError, match="no x, y and z fields"):
        read(tmp_path, changed(drive(), POINTS, lambda time: replace(flat, header=header(time, "velodyne"))))


def test_a_cloud_past_the_limit_is_refused():
    with pytest.raises(InputError, match="the limit is 20,000,000"):
        decode_cloud(replace(cloud(0, LANDMARKS), width=MAX_POINTS + 1))
