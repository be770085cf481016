"""Projects 3D Gaussians to 2D splats on the CPU, with the backward pass. The conventions are gsplat's.

A splat is a float32 row: u, v (pixel centres at integers), the conic's xx, xy and yy, opacity, red, green, blue, z.
Its gradient has the same columns, but is taken with respect to the logarithm of the opacity.
`lens` is (fx, fy, cx, cy, width, height), and `pose` camera_from_map's 3 rows, flat. A 3D vector is a tuple,
and each number in a kernel is a SIMD vector (simd.py) that holds it for WIDTH Gaussians, from row `i` on.
"""

import math
from typing import Any

import numpy as np

from panogs_ros.core.vectors import cross, dot, inlined, serial
from panogs_ros.splatting.simd import WIDTH, broadcast, ceil, floor, gather, scatter, sqrt, where_less
from panogs_ros.splatting.table import COLUMNS

NEAR = 0.01  # metres; nothing nearer to the camera is drawn
BLUR = 0.3  # px^2 added to each splat, so that none falls between pixels
MIN_ALPHA = 1 / 255  # a lower alpha is not drawn
SPLAT_COLUMNS = 10


@inlined
def _times(a: tuple, b: tuple) -> tuple:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inlined
def _mix(s: Any, a: tuple, t: Any, b: tuple) -> tuple:
    return s * a[0] + t * b[0], s * a[1] + t * b[1], s * a[2] + t * b[2]


@inlined
def _apply(rows: tuple, a: tuple) -> tuple:
    return dot(rows[0], a), dot(rows[1], a), dot(rows[2], a)


@inlined
def _camera_axes(pose: tuple) -> tuple:
    return pose[0:3], pose[4:7], pose[8:11]


@inlined
def to_camera(pose: tuple, point: tuple) -> tuple:
    """Moves a point from the map's frame into the camera's."""
    x, y, z = _apply(_camera_axes(pose), point)
    return x + pose[3], y + pose[7], z + pose[11]


@inlined
def _exp(x: Any) -> Any:
    """Approximates exp(x) to a few parts in a million, over the range that scales and logits have."""
    x = min(max(x, -16.0), 10.0) * (1 / 64)
    less_one = x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120)))))
    for _ in range(3):
        less_one = less_one * (2 + less_one)
    power = (1 + less_one) * (1 + less_one)
    return (power * power) * (power * power)


@inlined
def _three(table: np.ndarray, i: int, column: int) -> tuple:
    return gather(table, i, column), gather(table, i, column + 1), gather(table, i, column + 2)


@inlined
def _slope(ratio: Any, focal: float, centre: float, size: float) -> Any:
    """x / z, held near the image: far outside it the linearisation would stretch a splat without end."""
    return min(max(ratio, -(centre + 0.5 + 0.15 * size) / focal), (1.15 * size - centre - 0.5) / focal)


@inlined
def _frame(table: np.ndarray, i: int, centre: tuple, lens: tuple, pose: tuple) -> tuple:
    """1 / z, the Gaussian's axes and scales, and the rows of the projection's Jacobian, all in the map's frame."""
    w, (x, y, z), logs = gather(table, i, 3), _three(table, i, 4), _three(table, i, 7)
    s = 2 / (w * w + x * x + y * y + z * z)
    axes = (
        (1 - s * (y * y + z * z), s * (x * y + w * z), s * (x * z - w * y)),
        (s * (x * y - w * z), 1 - s * (x * x + z * z), s * (y * z + w * x)),
        (s * (x * z + w * y), s * (y * z - w * x), 1 - s * (x * x + y * y)),
    )
    fx, fy, cx, cy, width, height = lens
    near = 1 / max(centre[2], NEAR)
    slopes = _slope(centre[0] * near, fx, cx, width), _slope(centre[1] * near, fy, cy, height)
    right, down, ahead = _camera_axes(pose)
    along_u = _mix(fx * near, right, -fx * near * slopes[0], ahead)
    along_v = _mix(fy * near, down, -fy * near * slopes[1], ahead)
    return near, axes, (_exp(logs[0]), _exp(logs[1]), _exp(logs[2])), slopes, along_u, along_v


@inlined
def _span(centre: Any, variance: Any, size: float) -> tuple:
    reach = sqrt(variance)
    return min(max(ceil(centre - reach), 0.0), size), min(max(floor(centre + reach) + 1, 0.0), size)


@serial
def project(table: np.ndarray, lens: tuple, pose: tuple, blur: float) -> tuple[np.ndarray, np.ndarray]:
    """Gives [N, 10] splats, and [N, 4] boxes of the pixels they touch: left, right, top, bottom, ends excluded.

    A Gaussian that is not drawn has a box of zeros.
    """
    splats, boxes = np.empty((len(table), SPLAT_COLUMNS), np.float32), np.empty((len(table), 4), np.int16)
    fx, fy, cx, cy, width, height = lens
    for i in range(0, len(table), WIDTH):
        x, y, z = to_camera(pose, _three(table, i, 0))
        near, axes, scales, _, along_u, along_v = _frame(table, i, (x, y, z), lens, pose)
        a, b = _times(_apply(axes, along_u), scales), _times(_apply(axes, along_v), scales)
        xx, xy, yy, area = dot(a, a) + blur, dot(a, b), dot(b, b) + blur, cross(a, b)
        inverse = 1 / (dot(area, area) + blur * (xx + yy - blur))  # xx * yy - xy * xy, without the cancellation
        u, v, logit = fx * x * near + cx, fy * y * near + cy, gather(table, i, 10)
        opacity, (red, green, blue) = 1 / (1 + _exp(-logit)), _three(table, i, 11)
        extent = max(2 * (min(logit, opacity - 1) - math.log(MIN_ALPHA)), 0.0)  # both bound log(opacity) from above
        (left, right), (top, bottom) = _span(u, extent * xx, width), _span(v, extent * yy, height)
        has_pixels = where_less(broadcast(1), 0, min(right - left, bottom - top))
        drawn, box = where_less(has_pixels, 0, min(z - NEAR, opacity - MIN_ALPHA)), (left, right, top, bottom)
        splat = u, v, yy * inverse, -xy * inverse, xx * inverse, opacity, red, green, blue, z
        for k in range(SPLAT_COLUMNS):
            scatter(splats, i, k, splat[k])
        for k in range(4):
            scatter(boxes, i, k, box[k] * drawn)
    return splats, boxes


@serial
def project_backward(
    table: np.ndarray, lens: tuple, pose: tuple, splats: np.ndarray, d_splats: np.ndarray
) -> np.ndarray:
    """Returns the table's [N, 14] gradient, given the splats' [N, 10] gradient."""
    d_table = np.empty(table.shape, np.float32)
    for i in range(0, len(table), WIDTH):
        x, y, z = to_camera(pose, _three(table, i, 0))
        near, axes, scales, slopes, along_u, along_v = _frame(table, i, (x, y, z), lens, pose)
        a, b = _times(_apply(axes, along_u), scales), _times(_apply(axes, along_v), scales)

        # The covariance's gradient is -conic @ d_conic @ conic; a and b are the rows of its square root.
        (xx, xy, yy), (d_xx, d_xy, d_yy) = _three(splats, i, 2), _three(d_splats, i, 2)
        shared = -2 * (d_xx * xx * xy + d_yy * xy * yy) - d_xy * (xx * yy + xy * xy)
        d_a = _mix(-2 * (d_xx * xx * xx + d_xy * xx * xy + d_yy * xy * xy), a, shared, b)
        d_b = _mix(shared, a, -2 * (d_xx * xy * xy + d_xy * xy * yy + d_yy * yy * yy), b)
        d_log_scales = _mix(1.0, _times(d_a, a), 1.0, _times(d_b, b))

        d_a, d_b = _times(d_a, scales), _times(d_b, scales)
        d_along_u = _mix(1.0, _mix(d_a[0], axes[0], d_a[1], axes[1]), d_a[2], axes[2])
        d_along_v = _mix(1.0, _mix(d_b[0], axes[0], d_b[1], axes[1]), d_b[2], axes[2])
        torque = _mix(1.0, cross(d_along_u, along_u), 1.0, cross(d_along_v, along_v))
        w, vector = gather(table, i, 3), _three(table, i, 4)
        s = 2 / (w * w + dot(vector, vector))
        d_quat = (-s * dot(torque, vector), *_mix(s * w, torque, s, cross(torque, vector)))

        (right, down, ahead), held = _camera_axes(pose), (slopes[0] - x * near, slopes[1] - y * near)
        # With respect to x / z and y / z, which do not shape the splat where the slope is held.
        d_u = lens[0] * (gather(d_splats, i, 0) - where_less(near * dot(d_along_u, ahead), held[0] * held[0], 1e-10))
        d_v = lens[1] * (gather(d_splats, i, 1) - where_less(near * dot(d_along_v, ahead), held[1] * held[1], 1e-10))
        by_depth = near * (d_u * x + d_v * y) + dot(d_along_u, along_u) + dot(d_along_v, along_v)
        d_z = gather(d_splats, i, 9) - near * by_depth
        d_mean = _mix(1.0, _mix(d_u * near, right, d_v * near, down), d_z, ahead)

        d_logit = gather(d_splats, i, 5) * (1 - gather(splats, i, 5))
        d_row = (*d_mean, *d_quat, *d_log_scales, d_logit, *_three(d_splats, i, 6))
        for k in range(COLUMNS):
            scatter(d_table, i, k, d_row[k])
    return d_table
