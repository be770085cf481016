"""A scene graph as lines and texts, which RViz and the viewer both draw."""

from dataclasses import dataclass

import numpy as np

from panogs_ros.scene_graph.graph import SceneGraph

COLOURS = {
    "outline": (80, 200, 255),
    "connects": (255, 170, 40),
    "in": (150, 150, 150),
    "on": (90, 230, 110),
    "near": (120, 120, 220),
    "part of": (230, 110, 200),
}
_LIFT = {"room": 2.6, "area": 5.0}  # metres above its floor at which a place is drawn, clear of what it holds


@dataclass(frozen=True, eq=False)
class Drawing:
    """What to draw, in the world."""

    lines: dict[str, np.ndarray]  # [L, 2, 3] the ends of the lines, for each key of COLOURS
    labels: list[tuple[str, np.ndarray]]  # the name of each place, and its [3] position


def draw(graph: SceneGraph) -> Drawing:
    """Draws each place as its outline and a name above it, and each edge as a line."""
    spots = {node.id: node.center + np.array([0, 0, _LIFT.get(node.kind, 0)]) for node in graph.nodes}
    lines: dict[str, list] = {key: [] for key in COLOURS}
    labels = []
    for node in graph.nodes:
        if node.outline is not None:
            lines["outline"] += zip(node.outline, np.roll(node.outline, 1, axis=0), strict=True)
            labels.append((node.label or node.id.replace("/", " "), spots[node.id]))
    for edge in graph.edges:
        lines[edge.relation].append((spots[edge.source], spots[edge.target]))
    return Drawing({key: np.reshape(ends, (-1, 2, 3)) for key, ends in lines.items()}, labels)
