"""Alpha compositing on the CPU: blends splats from front to back, with the backward pass.

Threads share out the image's tiles. A tile is split into blocks of pixels, each of which fills one SIMD vector
(simd.py), and a splat visits the blocks under its box. An image is [5, H, W]: red, green, blue and z, each weighted by
alpha, then alpha.
"""

from typing import Any

import numpy as np
from numba import prange
from numpy.polynomial import Chebyshev, Polynomial

from panogs_ros.core.vectors import inlined, parallel, serial
from panogs_ros.splatting.projection import MIN_ALPHA, SPLAT_COLUMNS
from panogs_ros.splatting.simd import WIDTH, any_positive, broadcast, load, prefetch, store, sum_lanes, where_less

TILE = 32  # pixels across
MAX_ALPHA = 0.999  # as in gsplat
MIN_TRANSMITTANCE = 1e-4  # as in gsplat: a pixel takes no splat that would let less light through

_WIDE, _HIGH = 4, WIDTH // 4  # pixels of a block, which fills one SIMD vector
_DOWN, _BLOCKS = TILE // _HIGH, TILE * TILE // WIDTH  # blocks down a tile, and in all of it
_OFFSETS = np.array([np.arange(WIDTH) % _WIDE, np.arange(WIDTH) // _WIDE], np.float32)  # each lane's x and y in a block
# A block's rows in a tile's memory: five channels, the transmittance, and the loss's share of the splats behind.
_LIGHT, _BEHIND, _ROWS = 5, 6, 7
_TILE_GROUPS = 61  # tiles are dealt in turn to this many groups, so that no thread gets only sky
_EXP = tuple(Chebyshev.interpolate(lambda x: np.exp(-x / 8), 4, [0, 6]).convert(kind=Polynomial))  # fits exp(-x / 8)


def sort_into_tiles(splats: np.ndarray, boxes: np.ndarray, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """Lists each tile's splats from near to far: tile t has entries[starts[t] : starts[t + 1]]."""
    keys = _depth_keys(splats, boxes)
    keys.sort()  # numpy's own is vectorised
    return _fill_tiles(keys, boxes, -(-width // TILE), -(-height // TILE))


@serial
def _depth_keys(splats: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    bits, keys, count = splats.view(np.int32), np.empty(len(splats), np.int64), 0
    for i in range(len(splats)):
        keys[count] = np.int64(bits[i, 9]) << 32 | i  # positive floats sort as their bits do
        count += boxes[i, 1] > 0
    return keys[:count]


@serial
def _fill_tiles(keys: np.ndarray, boxes: np.ndarray, across: int, down: int) -> tuple[np.ndarray, np.ndarray]:
    spans, corners = np.empty((len(keys), 4), np.uint16), np.zeros((down + 1, across + 1), np.int64)
    for k in range(len(keys)):
        i = keys[k] & 0xFFFFFFFF
        left, right = boxes[i, 0] // TILE, (boxes[i, 1] - 1) // TILE + 1
        top, bottom = boxes[i, 2] // TILE, (boxes[i, 3] - 1) // TILE + 1
        spans[k, 0], spans[k, 1], spans[k, 2], spans[k, 3] = left, right, top, bottom
        corners[top, left] += 1  # summed along both axes, these count each tile's splats without a branch
        corners[top, right] -= 1
        corners[bottom, left] -= 1
        corners[bottom, right] += 1
    starts, counts = np.zeros(across * down + 1, np.int64), np.zeros(across, np.int64)
    for row in range(down):
        running = 0
        for column in range(across):
            running += corners[row, column]
            counts[column] += running
            starts[row * across + column + 1] = starts[row * across + column] + counts[column]
    entries, ends = np.empty(starts[-1], np.uint32), starts.copy()
    for k in range(len(keys)):
        for row in range(spans[k, 2], spans[k, 3]):
            for tile in range(row * across + spans[k, 0], row * across + spans[k, 1]):
                entries[ends[tile]] = keys[k] & 0xFFFFFFFF
                ends[tile] += 1
    return entries, starts


@inlined
def _start_tile(tile: int, width: int, planes: np.ndarray) -> tuple[int, int]:
    """Clears the working memory, and returns the tile's left and top in the image."""
    for block in range(_ROWS * _BLOCKS):
        store(planes, block, broadcast(0))
    row, column = divmod(tile, (width + TILE - 1) // TILE)
    return column * TILE, row * TILE


@inlined
def _place(x: int, y: int) -> tuple[Any, Any]:
    """Returns the first row of a pixel's block in the tile's memory, and the pixel's lane in that block."""
    return np.uint64((x // _WIDE * _DOWN + y // _HIGH) * _ROWS), np.uint64(y % _HIGH * _WIDE + x % _WIDE)


@inlined
def _blocks_under(boxes: np.ndarray, i: int, left: int, top: int) -> tuple[range, range]:
    columns = range(max(boxes[i, 0] - left, 0) // _WIDE, (min(boxes[i, 1] - left, TILE) - 1) // _WIDE + 1)
    return range(max(boxes[i, 2] - top, 0) // _HIGH, (min(boxes[i, 3] - top, TILE) - 1) // _HIGH + 1), columns


@inlined
def _splat(splats: np.ndarray, i: int, left: int, top: int) -> tuple:
    """The first block's offsets from the centre, the falloff, and the features."""
    s = splats
    falloff = broadcast(s[i, 2]) * 0.5, broadcast(s[i, 3]), broadcast(s[i, 4]) * 0.5, broadcast(s[i, 5])
    features = broadcast(s[i, 6]), broadcast(s[i, 7]), broadcast(s[i, 8]), broadcast(s[i, 9])
    return load(_OFFSETS, 0) + (left - s[i, 0]), load(_OFFSETS, 1) + (top - s[i, 1]), falloff, features


@inlined
def _down_column(dx: Any, falloff: tuple) -> tuple:
    """The exponent's coefficients as a polynomial in dy, and the opacity."""
    xx, xy, yy, opacity = falloff
    return xx * dx * dx, xy * dx, yy, opacity


@inlined
def _blend(dy: Any, downwards: tuple, planes: np.ndarray, block: int) -> tuple:
    """Returns a splat's alpha and weight in a block, and lowers the transmittance. Both are 0 in opaque pixels."""
    constant, linear, square, opacity = downwards
    x = min(constant + dy * (linear + dy * square), 6.0)
    root = (_EXP[0] + _EXP[1] * x) + x * x * (_EXP[2] + _EXP[3] * x + _EXP[4] * (x * x))  # exp(-x / 8)
    root = root * root
    root = root * root
    alpha = min(opacity * root * root, MAX_ALPHA)
    alpha = where_less(alpha, MIN_ALPHA, alpha)
    before = load(planes, block + _LIGHT)
    after = before - before * alpha
    store(planes, block + _LIGHT, where_less(after, MIN_TRANSMITTANCE, after))
    alpha = where_less(alpha, MIN_TRANSMITTANCE, after)
    return alpha, before * alpha


@inlined
def _is_opaque(planes: np.ndarray) -> bool:
    remaining = broadcast(0)
    for block in range(_BLOCKS):
        remaining = max(remaining, load(planes, block * _ROWS + _LIGHT))
    return not any_positive(remaining)


@inlined
def _planes() -> np.ndarray:
    """A tile's working memory, aligned to cache lines."""
    memory = np.empty(_ROWS * TILE * TILE + WIDTH, np.float32)
    skip = -np.int64(memory.ctypes.data) // 4 % WIDTH
    return memory[skip : skip + _ROWS * TILE * TILE].reshape(_ROWS * _BLOCKS, WIDTH)


@inlined
def _draw_tile(tile: int, tiled: tuple, planes: Any, wanted: Any, image: Any, shares: Any) -> None:
    """Draws one tile into `image`, and notes each entry's share of its pixels. `planes` is working memory."""
    (splats, boxes, entries, starts), (_, height, width) = tiled, image.shape
    left, top = _start_tile(tile, width, planes)
    for y in range(min(TILE, height - top)):
        for x in range(min(TILE, width - left)):
            block, lane = _place(x, y)
            planes[block + np.uint64(_LIGHT), lane] = wanted[top + y, np.uint64(left + x)]
    for entry in range(starts[tile], starts[tile + 1]):
        if entry % 64 == 0 and _is_opaque(planes):
            break
        i, soon = entries[entry], entries[min(entry + 4, len(entries) - 1)]
        prefetch(splats, soon)
        prefetch(boxes, soon)
        x, y, falloff, features = _splat(splats, i, left, top)
        (rows, columns), share = _blocks_under(boxes, i, left, top), broadcast(0)
        for column in columns:
            downwards, dy = _down_column(x + column * _WIDE, falloff), y + (rows.start - 1) * _HIGH
            for row in rows:
                block, dy = (column * _DOWN + row) * _ROWS, dy + _HIGH
                if not any_positive(load(planes, block + _LIGHT)):
                    continue
                _, weight = _blend(dy, downwards, planes, block)
                share += weight
                for channel in range(5):
                    at = block + channel
                    store(planes, at, load(planes, at) + (weight * features[channel] if channel < 4 else weight))
        shares[entry] = sum_lanes(share)
    for channel in range(5):
        for y in range(min(TILE, height - top)):
            for x in range(min(TILE, width - left)):
                block, lane = _place(x, y)
                image[channel, top + y, np.uint64(left + x)] = planes[block + np.uint64(channel), lane]


@parallel
def composite(splats: Any, boxes: Any, entries: Any, starts: Any, wanted: Any) -> tuple[np.ndarray, np.ndarray]:
    """Draws the pixels that an [H, W] mask names. Also gives each entry's share of them, in pixels."""
    image, shares = np.empty((5, *wanted.shape), np.float32), np.zeros(len(entries), np.float32)
    for group in prange(_TILE_GROUPS):
        planes = _planes()
        for tile in range(np.int64(group), len(starts) - 1, _TILE_GROUPS):
            _draw_tile(tile, (splats, boxes, entries, starts), planes, wanted, image, shares)
    return image, shares


@serial
def showing(entries: np.ndarray, starts: np.ndarray, shares: np.ndarray, count: int, least: float) -> tuple:
    """Gives each splat's share in pixels, and the entries and starts of just those with over `least`."""
    sums = np.zeros(count, np.float32)
    for entry in range(len(entries)):
        sums[entries[entry]] += shares[entry]
    kept, new_starts, end = np.empty(len(entries), np.uint32), np.zeros(len(starts), np.int64), 0
    for tile in range(len(starts) - 1):
        for entry in range(starts[tile], starts[tile + 1]):
            kept[end] = entries[entry]
            end += (sums[entries[entry]] > least) & (shares[entry] > 0)
        new_starts[tile + 1] = end
    return sums, kept[:end], new_starts


@inlined
def _tile_backward(tile: int, tiled: tuple, planes: Any, image: Any, d_image: Any, d_entries: Any) -> None:
    """Finds the gradient of one tile's entries. It goes from front to back too. `planes` is working memory."""
    (splats, boxes, entries, starts), (_, height, width) = tiled, image.shape
    left, top = _start_tile(tile, width, planes)
    for channel in range(5):
        for y in range(min(TILE, height - top)):
            for x in range(min(TILE, width - left)):
                block, lane = _place(x, y)
                d_pixel = d_image[channel, top + y, np.uint64(left + x)]
                planes[block + np.uint64(channel), lane] = d_pixel
                if d_pixel != 0:  # a pixel with no gradient starts without light, and costs nothing
                    planes[block + np.uint64(_LIGHT), lane] = 1
                planes[block + np.uint64(_BEHIND), lane] += d_pixel * image[channel, top + y, np.uint64(left + x)]
    for entry in range(starts[tile], starts[tile + 1]):
        if entry % 64 == 0 and _is_opaque(planes):
            break
        i, soon = entries[entry], entries[min(entry + 4, len(entries) - 1)]
        prefetch(splats, soon)
        prefetch(boxes, soon)
        x, y, falloff, (red, green, blue, z) = _splat(splats, i, left, top)
        rows, columns = _blocks_under(boxes, i, left, top)
        pull = pull_x = pull_y = pull_xx = pull_xy = pull_yy = d_red = d_green = d_blue = d_z = broadcast(0)
        for column in columns:
            dx, dy = x + column * _WIDE, y + (rows.start - 1) * _HIGH
            downwards = _down_column(dx, falloff)
            part = part_y = broadcast(0)
            for row in rows:
                block, dy = (column * _DOWN + row) * _ROWS, dy + _HIGH
                if not any_positive(load(planes, block + _LIGHT)):
                    continue
                alpha, weight = _blend(dy, downwards, planes, block)
                by_red, by_green = load(planes, block), load(planes, block + 1)
                by_blue, by_z = load(planes, block + 2), load(planes, block + 3)
                d_red, d_green = d_red + by_red * weight, d_green + by_green * weight
                d_blue, d_z = d_blue + by_blue * weight, d_z + by_z * weight
                own = (load(planes, block + 4) + by_red * red + by_green * green + by_blue * blue + by_z * z) * weight
                behind = load(planes, block + _BEHIND) - own
                store(planes, block + _BEHIND, behind)
                # The gradient of log(alpha); its moments about the centre give those of position and shape.
                here = where_less(own - behind * alpha / (1 - alpha), alpha, MAX_ALPHA)
                here_y = here * dy
                part, part_y, pull_yy = part + here, part_y + here_y, pull_yy + here_y * dy
            pull, pull_x, pull_y = pull + part, pull_x + part * dx, pull_y + part_y
            pull_xx, pull_xy = pull_xx + part * dx * dx, pull_xy + part_y * dx
        xx, xy, yy, _ = falloff
        d_u, d_v = 2 * xx * pull_x + xy * pull_y, xy * pull_x + 2 * yy * pull_y
        d_splat = d_u, d_v, pull_xx * -0.5, pull_xy * -1, pull_yy * -0.5, pull, d_red, d_green, d_blue, d_z
        for k in range(SPLAT_COLUMNS):
            d_entries[entry, k] = sum_lanes(d_splat[k])


@parallel
def composite_backward(splats: Any, boxes: Any, entries: Any, starts: Any, image: Any, d_image: Any) -> np.ndarray:
    """Returns the splats' [N, 10] gradient, given the image's."""
    d_entries = np.zeros((len(entries), SPLAT_COLUMNS), np.float32)  # apart, so that threads never share a row
    for group in prange(_TILE_GROUPS):
        planes = _planes()
        for tile in range(np.int64(group), len(starts) - 1, _TILE_GROUPS):
            _tile_backward(tile, (splats, boxes, entries, starts), planes, image, d_image, d_entries)
    d_splats = np.zeros(splats.shape, np.float32)
    for entry in range(len(entries)):
        for k in range(SPLAT_COLUMNS):
            d_splats[entries[entry], k] += d_entries[entry, k]
    return d_splats
