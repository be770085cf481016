"""A TF tree like tf2's, which needs no ROS and so works for bags and live topics alike."""

from typing import Any

import numpy as np

from panogs_ros.core.geometry import invert
from panogs_ros.core.pose_buffer import OVERHANG, PoseBuffer
from panogs_ros.ingest.messages import frame_name, frame_of, matrix_of, stamp_of


class TransformTree:
    """The static and timed transforms between TF frames."""

    def __init__(self) -> None:
        self.parents: dict[str, str] = {}
        self._edges: dict[str, np.ndarray | PoseBuffer] = {}  # parent_from_child, by child

    @property
    def frames(self) -> set[str]:
        """The names of all known frames."""
        return {*self.parents, *self.parents.values()}

    def add_transform(self, transform: Any, static: bool) -> None:
        """Adds a TransformStamped message."""
        stamp = None if static else stamp_of(transform)
        self.add(frame_of(transform), frame_name(transform.child_frame_id), matrix_of(transform.transform), stamp)

    def add(self, parent: str, child: str, parent_from_child: np.ndarray, stamp: int | None = None) -> None:
        """Adds a transform, which is static if it has no stamp. One that would close a loop is ignored."""
        if child in self.ancestry(parent):
            return
        edge = self._edges.get(child) if self.parents.get(child) == parent else None
        if stamp:
            edge = edge if isinstance(edge, PoseBuffer) else PoseBuffer()
            edge.add(stamp, parent_from_child)
        self.parents[child], self._edges[child] = parent, edge if stamp and edge is not None else parent_from_child

    def ancestry(self, frame: str) -> list[str]:
        """The frame, its parent, and so on to the root."""
        chain = [frame]
        while chain[-1] in self.parents:
            chain.append(self.parents[chain[-1]])
        return chain

    def connects(self, first: str, second: str) -> bool:
        """Whether two frames are in the same tree."""
        return self.ancestry(first)[-1] == self.ancestry(second)[-1]

    def moves(self, first: str, second: str) -> bool:
        """Whether a transform between two connected frames comes from /tf rather than /tf_static."""
        return bool(self._buffers(first, second))

    def is_behind(self, first: str, second: str, stamp: int) -> bool:
        """Whether a transform between two connected frames is still to come for `stamp`.

        One that has never changed may be a fixed one with any stamp, so it counts only if none is up to date.
        """
        buffers = self._buffers(first, second)
        behind = [buffer for buffer in buffers if buffer.is_behind(stamp)]
        return 0 < len(behind) == len(buffers) or not all(buffer.constant for buffer in behind)

    def _buffers(self, first: str, second: str) -> list[PoseBuffer]:
        children = set(self.ancestry(first)) ^ set(self.ancestry(second))
        return [edge for child in children if isinstance(edge := self._edges.get(child), PoseBuffer)]

    def lookup(self, target: str, source: str, stamp: int, overhang: int = OVERHANG) -> np.ndarray | None:
        """Returns target_from_source, or None if the frames are not connected at that time."""
        if not self.connects(target, source):
            return None
        up, down = self.ancestry(source), self.ancestry(target)
        sides = []
        for chain, other in ((up, down), (down, up)):
            common_from_frame = np.eye(4)
            for child in (frame for frame in chain if frame not in other):
                if (parent_from_child := self._edge(child, stamp, overhang)) is None:
                    return None
                common_from_frame = parent_from_child @ common_from_frame
            sides.append(common_from_frame)
        return invert(sides[1]) @ sides[0]

    def _edge(self, child: str, stamp: int, overhang: int) -> np.ndarray | None:
        edge = self._edges[child]
        if not isinstance(edge, PoseBuffer):
            return edge
        pose = edge.at(stamp, overhang)
        # ROS 1 robots repeat their fixed transforms on /tf, slowly and with any stamp.
        return edge.poses[-1] if pose is None and overhang and edge.constant else pose
