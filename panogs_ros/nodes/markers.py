"""Markers for RViz."""

import unicodedata
from collections.abc import Callable, Iterable

from geometry_msgs.msg import Point, Pose, Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from panogs_ros.msg import Instance

THINNEST = 0.05  # metres; RViz complains of a box with a side of zero
# RViz takes the width of a space from scale.x, and otherwise sizes it for letters of 1 m. It draws text in units of
# half a line, and its font's space is a quarter of a line wide.
SPACE = 0.5  # as a share of scale.z
WHITE = ColorRGBA(r=1.0, g=1.0, b=1.0, a=1.0)


def instance_markers(instances: Iterable[Instance], frame: str, paint: Callable[[Instance], ColorRGBA]) -> MarkerArray:
    """A box and a name for each instance. `paint` gives the colour of a box.

    Each array replaces all before it, so vanished instances go even if a subscriber has missed a message.
    """
    header = Header(frame_id=frame)  # Without a stamp, a late RViz can still place them.
    markers = [Marker(header=header, action=Marker.DELETEALL)]
    for instance in instances:
        centre, size = instance.pose.position, instance.size
        sides = Vector3(x=max(size.x, THINNEST), y=max(size.y, THINNEST), z=max(size.z, THINNEST))
        letters = min(max(0.15 * max(size.x, size.y, size.z), 0.1), 0.6)
        above = Pose(position=Point(x=centre.x, y=centre.y, z=centre.z + size.z / 2 + letters))
        box = {"ns": "boxes", "type": Marker.CUBE, "pose": instance.pose, "scale": sides, "color": paint(instance)}
        name = {
            "ns": "names",
            "type": Marker.TEXT_VIEW_FACING,
            "pose": above,
            "scale": Vector3(x=SPACE * letters, z=letters),
            "color": WHITE,
        }
        markers.append(Marker(header=header, id=instance.id, **box))
        markers.append(Marker(header=header, id=instance.id, text=_caption(instance), **name))
    return MarkerArray(markers=markers)


def _caption(instance: Instance) -> str:
    """RViz draws only ASCII. Accents are removed, and a name in another script gives way to its class's id."""
    letters = unicodedata.normalize("NFKD", instance.label.replace("ß", "ss"))
    name = " ".join(letters.encode("ascii", "ignore").decode().split())
    return f"{name or f'class {instance.class_id}:'} {instance.id}"
