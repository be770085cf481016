"""Chooses which objects of a submap get a second look, and in which photos."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from panogs_ros.map.keyframe_images import KeyframeImage
from panogs_ros.map.submap import Submap
from panogs_ros.mapping.best_views import sample_points, view_qualities, visible_spots
from panogs_ros.panoptic.crops import Crop
from panogs_ros.panoptic.looks import Looks
from panogs_ros.panoptic.perception import upright_and_bright

BETTER = 1.3  # A view must have so many times the quality of an earlier look, to be worth another.
LEAST_QUALITY = 0.1  # A poorer view shows only a few pixels of the object.
_FEW, _ENOUGH = 6, 200  # anchors. With few, an object gets no look; with enough, more do not raise its priority.
_LARGEST = 50  # voxels of an object's radius. Anything larger is a wall or the like, and fits no crop.
_UNCHANGED, _SIMILAR = 0.2, 0.6  # by how much of its radius an object's sphere may have moved and grown

Embed = Callable[[Sequence[Crop]], np.ndarray]


def look_again(
    submap: Submap,
    photos: Sequence[KeyframeImage],
    poses: Sequence[np.ndarray],
    voxel: float,
    earlier: Looks,
    embed: Embed,
    budget: int,
    limit: int | None = None,
) -> Looks:
    """The looks of the submap's objects. `poses` are camera_from_submap, and `earlier` is in the submap's frame too.

    The `budget` objects that are seen best are due a look. One that has not changed keeps its earlier look, unless a
    photo now shows it much better. At most `limit` new looks are taken, and the others wait for the next call.
    """
    objects = submap.objects
    spheres = np.c_[objects.boxes[:, :3], np.linalg.norm(objects.boxes[:, 3:6], axis=1) / 2].astype(np.float32)
    standing = (objects.ids > 0) & (objects.tops > 0) & (objects.points >= _FEW)
    rows = np.flatnonzero(standing & (spheres[:, 3] < _LARGEST * voxel)).astype(np.int32)
    kept, changes = _carried_over(earlier, spheres, rows)
    if not (len(rows) and photos and budget):
        return kept
    present = ~submap.departed
    samples = sample_points(submap.anchors.points[present], objects.of_segments[submap.segments[present]], rows)
    qualities = view_qualities(samples, photos, poses, voxel)
    best, chosen = qualities.max(0), qualities.argmax(0)
    had = np.zeros(len(spheres))
    had[kept.objects] = kept.qualities * np.where(changes < _UNCHANGED, BETTER, 1 / BETTER)
    due = np.argsort(-best * np.sqrt(np.minimum(objects.points[rows], _ENOUGH)), kind="stable")[:budget]
    due = due[best[due] > np.maximum(had[rows[due]], LEAST_QUALITY)][:limit]
    due = due[np.argsort(chosen[due], kind="stable")]
    crops = []
    for number in np.unique(chosen[due]):
        photo, pose = photos[number], poses[number]
        spots = [visible_spots(samples[one], photo, pose, voxel) for one in due[chosen[due] == number]]
        pixels, turned = upright_and_bright(photo.pixels, photo.camera, pose[:3, 2], np.concatenate(spots))
        crops += [Crop.around(pixels, some) for some in np.split(turned, np.cumsum([*map(len, spots)])[:-1])]
    if not crops or not len(features := embed(crops)):
        return kept
    fresh = Looks(rows[due], features, best[due], spheres[rows[due]])
    return kept.updated(fresh)


def _carried_over(earlier: Looks, spheres: np.ndarray, rows: np.ndarray) -> tuple[Looks, np.ndarray]:
    """The earlier looks that still describe one of these objects, and how much each such object has changed.

    Objects are matched by place and size, since they are found afresh each time.
    """
    if not len(earlier):
        return earlier, np.zeros(0)
    distances, nearest = cKDTree(earlier.spheres).query(spheres[rows])
    changes = distances / spheres[rows, 3]
    order = np.argsort(changes, kind="stable")
    order = order[np.unique(nearest[order], return_index=True)[1]]  # A look goes to one object only.
    order = order[changes[order] < _SIMILAR]
    return replace(earlier.take(nearest[order]), objects=rows[order]), changes[order]
