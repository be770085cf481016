"""Markers for RViz."""

import unicodedata
from collections.abc import Callable, Iterable

from geometry_msgs.msg import Point, Pose, Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from panogs_ros.msg import Instance
from panogs_ros.nodes import conversions as to_ros
from panogs_ros.scene_graph.drawing import COLOURS, draw
from panogs_ros.scene_graph.graph import SceneGraph

THINNEST = 0.05  # metres; RViz complains of a box with a side of zero
# RViz takes the width of a space from scale.x, and otherwise sizes it for letters of 1 m. It draws text in units of
# half a line, and its font's space is a quarter of a line wide.
SPACE = 0.5  # as a share of scale.z
LINE, ROOM_LETTERS = 0.02, 0.3  # metres, in the scene graph of a building
OUTDOOR_ZOOM = 4.0  # times those sizes, since a street is looked at from farther away
WHITE = ColorRGBA(r=1.0, g=1.0, b=1.0, a=1.0)


def instance_markers(instances: Iterable[Instance], frame: str, paint: Callable[[Instance], ColorRGBA]) -> MarkerArray:
    """A box and a name for each instance. `paint` gives the colour of a box.

    Each array replaces all before it, so vanished instances go even if a subscriber has missed a message.
    """
    header = Header(frame_id=frame)  # Without a stamp, a late RViz can still place them.
    markers, used = [Marker(header=header, action=Marker.DELETEALL)], set()
    for instance in instances:
        centre, size = instance.pose.position, instance.size
        sides = Vector3(x=max(size.x, THINNEST), y=max(size.y, THINNEST), z=max(size.z, THINNEST))
        letters = min(max(0.15 * max(size.x, size.y, size.z), 0.1), 0.6)
        above = Point(x=centre.x, y=centre.y, z=centre.z + size.z / 2 + letters)
        box = {"ns": "boxes", "type": Marker.CUBE, "pose": instance.pose, "scale": sides, "color": paint(instance)}
        name = _ascii(instance.label) or f"class {instance.class_id}:"
        # RViz refuses an id that comes twice, and the parts of one object share theirs, as do all rooms.
        number = instance.id if instance.id not in used else -len(markers)
        used.add(number)
        markers.append(Marker(header=header, id=number, **box))
        markers.append(_text(header, number, f"{name} {instance.id or ''}".strip(), above, letters))
    return MarkerArray(markers=markers)


def scene_graph_markers(graph: SceneGraph, frame: str) -> MarkerArray:
    """The outlines and names of the rooms, and a line for each edge. Each relation has a namespace of its own."""
    header, drawing = Header(frame_id=frame), draw(graph)
    markers = [Marker(header=header, action=Marker.DELETEALL)]
    zoom = OUTDOOR_ZOOM if any(node.kind == "area" for node in graph.nodes) else 1.0
    for key, lines in drawing.lines.items():
        if len(lines):
            points = [to_ros.point(end) for end in lines.reshape(-1, 3)]
            style = {"scale": Vector3(x=zoom * LINE), "color": to_ros.color(COLOURS[key])}
            markers.append(Marker(header=header, ns=key, type=Marker.LINE_LIST, points=points, **style))
    for number, (name, spot) in enumerate(drawing.labels):
        markers.append(_text(header, number, _ascii(name) or "area", to_ros.point(spot), zoom * ROOM_LETTERS))
    return MarkerArray(markers=markers)


def _text(header: Header, number: int, text: str, position: Point, letters: float) -> Marker:
    style = {"type": Marker.TEXT_VIEW_FACING, "scale": Vector3(x=SPACE * letters, z=letters), "color": WHITE}
    return Marker(header=header, ns="names", id=number, text=text, pose=Pose(position=position), **style)


def _ascii(name: str) -> str:
    """The letters of a name that RViz can draw. Accents are removed, and a name in another script becomes empty."""
    letters = unicodedata.normalize("NFKD", name.replace("ß", "ss"))
    return " ".join(letters.encode("ascii", "ignore").decode().split())
