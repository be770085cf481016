"""The scene graph: its nodes and edges, how they are found in a map, and its form as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from panogs_ros.core.groups import greatest
from panogs_ros.map.labelled_map import LabelledMap
from panogs_ros.map.results import Instance
from panogs_ros.query import places, relations
from panogs_ros.query.boxes import least_rectangle
from panogs_ros.scene_graph import tuning
from panogs_ros.scene_graph.areas import find_areas
from panogs_ros.scene_graph.naming import as_boxes
from panogs_ros.scene_graph.place import Place
from panogs_ros.scene_graph.rooms import find_rooms


@dataclass(frozen=True, eq=False)
class Node:
    """A room, an area, an object or a part of one, with its upright box in the world."""

    id: str  # "room/1", "area/1", "object/17" for the instance 17, or "part/17/1"
    kind: str  # room, area, object or part
    label: str  # empty for a part, and for a place whose kind is not known
    score: float
    center: np.ndarray  # [3] metres. The box of a place is flat, and lies on its floor
    size: np.ndarray  # [3] metres
    yaw: float
    outline: np.ndarray | None = None  # [N, 3] the corners of a room or an area


@dataclass(frozen=True)
class Edge:
    """Reads as "source relation target". "near" and "connects" hold both ways, and are listed once."""

    source: str
    target: str
    relation: str  # in, on, near, part of or connects
    score: float = 1.0  # how well the geometry fits the relation


@dataclass(frozen=True, eq=False)
class SceneGraph:
    """The places, objects and parts of a map. At most one edge leads from one node to another."""

    nodes: tuple[Node, ...] = ()
    edges: tuple[Edge, ...] = ()

    def to_json(self) -> dict[str, Any]:
        """The graph as plain data, which `networkx.node_link_graph` reads."""
        nodes, edges = ([_plain(one) for one in some] for some in (self.nodes, self.edges))
        return {"directed": True, "multigraph": False, "graph": {"generator": "panogs"}, "nodes": nodes, "edges": edges}


def build_scene_graph(
    known: LabelledMap, rooms: Sequence[Place] | None = None, instances: Sequence[Instance] | None = None
) -> SceneGraph:
    """The scene graph of a map. Give its `rooms` if they are at hand, and `instances` to choose its objects."""
    rooms = find_rooms(known) if rooms is None else rooms
    instances = known.instances() if instances is None else instances
    located: dict[str, Place] = {}
    edges = []
    for kind, group in (("room", rooms), ("area", find_areas(known, rooms))):
        for number, place in enumerate(group):
            located[name := f"{kind}/{number + 1}"] = place
            edges += [Edge(name, f"{kind}/{other + 1}", "connects") for other in place.neighbours if other > number]
    nodes = [_place_node(name, place) for name, place in located.items()] + [*map(_object_node, instances)]
    edges += [*_in_places(instances, located), *_between_objects(instances)]
    for instance, boxes in _part_boxes(known, instances):
        for number, box in enumerate(boxes, 1):
            nodes.append(Node(f"part/{instance.id}/{number}", "part", "", instance.score, box[:3], box[3:6], box[6]))
            edges.append(Edge(nodes[-1].id, _name(instance), "part of"))
    return SceneGraph(tuple(nodes), tuple(edges))


def _name(instance: Instance) -> str:
    return f"object/{instance.id}"


def _object_node(one: Instance) -> Node:
    return Node(_name(one), "object", one.label, one.score, np.array(one.center), np.array(one.size), one.yaw)


def _place_node(name: str, place: Place) -> Node:
    centre, sides, yaw = least_rectangle(place.outline)
    outline = np.c_[place.outline, np.full(len(place.outline), place.floor)]
    return Node(name, place.kind, place.name, place.score, np.r_[centre, place.floor], np.r_[sides, 0], yaw, outline)


def _in_places(instances: Sequence[Instance], located: dict[str, Place]) -> Iterator[Edge]:
    """Puts each object in the one place that holds it best. Of two that hold it fully, the smaller one wins."""
    tree = KDTree(np.reshape([one.center[:2] for one in instances], (-1, 2)))
    best: dict[int, tuple[float, float, str]] = {}
    for name, place in located.items():
        centre, sides, _ = least_rectangle(place.outline)
        near = [instances[row] for row in tree.query_ball_point(centre, np.linalg.norm(sides) / 2 + tuning.WALL_DEPTH)]
        for one, fit in zip(near, places.within(as_boxes(near), place).tolist(), strict=True):
            claim = round(fit, 3), -sides.prod(), name
            best[one.id] = max(best.get(one.id, claim), claim)
    for one in instances:
        if one.id in best and best[one.id][0] >= tuning.LIKELY:
            yield Edge(_name(one), best[one.id][2], "in", best[one.id][0])


def _between_objects(instances: Sequence[Instance]) -> Iterator[Edge]:
    """For each object, the one that it lies on, and the few that are nearest to it."""
    if len(instances) < 2:
        return
    centres = np.array([one.center for one in instances])
    tree, found = KDTree(centres), {}
    _, nearest = tree.query(centres, min(4 * tuning.NEIGHBOURS, len(instances)))
    # The tree's order keeps the objects of a batch together, so that they share their neighbours.
    for batch in np.array_split(tree.indices, len(instances) // tuning.BATCH + 1):
        others = np.unique(nearest[batch])
        boxes, landmarks = (as_boxes([instances[row] for row in rows]) for rows in (batch, others))
        apart = batch[:, None] != others
        smaller = boxes.size[:, :2].prod(1)[:, None] < landmarks.size[:, :2].prod(1)
        for relation, allowed, most in (("near", apart, tuning.NEIGHBOURS), ("on", smaller, 1)):
            fits = relations.holds(relation, boxes, landmarks, np.ones(len(others))) * allowed
            for row, column in np.ndindex((best := np.argsort(-fits, kind="stable")[:, :most]).shape):
                if (fit := float(fits[row, best[row, column]])) >= tuning.LIKELY:
                    source, target = instances[batch[row]], instances[int(others[best[row, column]])]
                    pair = min(source.id, target.id), max(source.id, target.id)
                    if relation == "on" or pair not in found:
                        found[pair] = Edge(_name(source), _name(target), relation, fit)
    yield from (found[pair] for pair in sorted(found))


def _part_boxes(known: LabelledMap, instances: Sequence[Instance]) -> Iterator[tuple[Instance, list[np.ndarray]]]:
    """Each instance that has several parts, and their [7] boxes in the world."""
    boxes: dict[int, list[np.ndarray]] = {one.id: [] for one in instances}
    for submap in known.contents.submaps:
        parts = submap.parts
        owners = greatest(parts.of_segments, known.labelling.objects_of(submap))
        placed = submap.in_parts.boxes + np.r_[known.origin, 0, 0, 0, 0]
        for row in np.flatnonzero(np.isin(owners, list(boxes)) & (parts.points >= tuning.LEAST_PART)):
            boxes[owners[row]].append(placed[row])
    return ((one, boxes[one.id]) for one in instances if len(boxes[one.id]) > 1)


def _plain(record: Node | Edge) -> dict[str, Any]:
    given = {key: value for key, value in asdict(record).items() if value is not None}
    return {key: value if isinstance(value, str) else np.round(value, 3).tolist() for key, value in given.items()}
