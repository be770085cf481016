"""Sets a builder's state down between two scans, and takes it up again in another process.

The active map is kept as it stands, with each of its views, so a run that goes on from it loses no evidence.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from panogs_ros.core.trajectory import Trajectory
from panogs_ros.language.vocabulary import Vocabulary
from panogs_ros.map.map_data import MapData
from panogs_ros.mapping.active import ActiveMapState
from panogs_ros.mapping.builder import MapBuilder
from panogs_ros.motion import Tracks
from panogs_ros.odometry.pose_graph import PoseGraphState


@dataclass(frozen=True, eq=False)
class CameraState:
    """When a camera last gave a keyframe, and when the models last saw one of its images."""

    camera: str
    keyframe: int
    pose: np.ndarray  # [4, 4] at that keyframe
    observed: int


@dataclass(frozen=True, eq=False)
class BuilderState:
    """What a run has beyond its map's contents. It is all in odometry's frame."""

    active: ActiveMapState
    poses: np.ndarray  # [N, 4, 4] of the scans
    tracks: Tracks
    graph: PoseGraphState
    nodes: np.ndarray  # [M] that each finished submap hangs on
    passed: np.ndarray  # [M] bool
    last_finish: np.ndarray  # [3]
    # [3]
    last_search: np.ndarray = field(metadata={"stored_as": "last_glance"})
    last_id: int
    paces: tuple[CameraState, ...]


def save_state(builder: MapBuilder, vocabulary: Vocabulary) -> tuple[MapData, BuilderState]:
    """As of the last scan that has been absorbed; those that still wait for the movers' delay are left out."""
    atlas, keyframes, absorbed = builder.atlas, builder.keyframes, slice(builder.keyframes.scans)
    assert atlas.last_finish is not None
    contents = builder.contents(vocabulary, atlas.finished())
    work = BuilderState(
        atlas.active.frozen(),
        np.array(builder.route.poses[absorbed]),
        builder.movers.tracks(),
        builder.route.graph.frozen(),
        np.array([entry.node for entry in atlas.submap_index], int),
        np.array([entry.passed for entry in atlas.submap_index], bool),
        atlas.last_finish,
        atlas.last_search,
        atlas.instance_ids.last,
        tuple(
            CameraState(name, *last, builder.view_selector.last.get(name, 0)) for name, last in keyframes.last.items()
        ),
    )
    path = contents.trajectory
    return replace(contents, trajectory=Trajectory(path.stamps[absorbed], path.poses[absorbed])), work


def with_preview(contents: MapData, active: ActiveMapState, builder: MapBuilder) -> MapData:
    """Adds a labelled copy of the active map as a last submap, for those who open the map before it is finished."""
    if not len(active.anchors):
        return contents
    preview = builder.atlas.preview(active)
    metadata = replace(contents.metadata, last_id=max(contents.metadata.last_id, int(preview.objects.ids.max())))
    return replace(contents, metadata=metadata, submaps=(*contents.submaps, preview))


def restore_builder(contents: MapData, work: BuilderState, begin: Callable[[MapData], MapBuilder]) -> MapBuilder:
    """`begin` makes a builder that carries on a map. It gets one with no submaps, so it derives no path."""
    metadata, dynamic_objects = (
        replace(contents.metadata, last_id=work.last_id),
        replace(contents.dynamic_objects, tracks=work.tracks),
    )
    builder = begin(replace(contents, metadata=metadata, submaps=(), dynamic_objects=dynamic_objects))
    route, atlas = builder.route, builder.atlas
    route.stamps, route.poses = contents.trajectory.stamps.tolist(), list(work.poses)
    route.graph.restore(work.graph)
    for submap, node in zip(contents.submaps, work.nodes.tolist(), strict=False):  # A preview has no node.
        atlas.submap_index.add(submap, node)
    for entry, passed in zip(atlas.submap_index, work.passed.tolist(), strict=True):
        entry.passed = passed
    atlas.active.restore(work.active)
    atlas.last_finish, atlas.last_search = work.last_finish, work.last_search
    builder.keyframes.scans = len(route.stamps)
    builder.keyframes.last = {pace.camera: (pace.keyframe, pace.pose) for pace in work.paces}
    builder.view_selector.last = {pace.camera: pace.observed for pace in work.paces}
    return builder
