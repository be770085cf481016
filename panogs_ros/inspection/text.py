"""Formats an inspection as text."""

from collections.abc import Iterator
from textwrap import indent

import numpy as np

from panogs_ros.core.geometry import invert
from panogs_ros.inspection.findings import CameraFacts, ClockFacts, Inspection, Link, Stream


def as_text(found: Inspection) -> str:
    """Returns the text that `panogs inspect` prints."""
    roots = sorted({link.parent for link in found.tf} - {link.child for link in found.tf})
    scans = f"{found.scans} scans" + (f" over {found.duration:.1f} s" if found.duration else "")
    sections = {
        "Input": found.inputs + [scans] * bool(found.scans),
        "Topics": _table([_stream(stream) for stream in found.topics]),
        "TF": [line for root in roots for line in _tree(root, found.tf)],
        "Cameras": [_camera(camera) for camera in found.cameras],
        "Clocks": [_clock(clock) for clock in found.clocks],
        "`panogs map` would use": _table([[key, value] for key, value in found.chosen.items() if key != "input"]),
        "Notices": found.notices,
        "Lacking": found.lacking or ["Nothing."],
    }
    return "\n\n".join(f"{title}\n" + indent("\n".join(lines), "  ") for title, lines in sections.items() if lines)


def _table(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _stream(stream: Stream) -> list[str]:
    gaps = f"gaps: {stream.gaps} in the first {stream.checked:g} s, the longest {stream.longest_gap} s"
    rate = f"{stream.rate:.1f} Hz" if stream.rate else ""
    return [stream.topic, stream.type.rpartition("/")[2], str(stream.messages), rate, gaps if stream.gaps else ""]


def _tree(frame: str, links: list[Link], static: bool = True) -> Iterator[str]:
    yield frame if static else f"{frame} (on /tf)"
    for link in links:
        if link.parent == frame:
            yield from (f"  {line}" for line in _tree(link.child, links, link.static))


def _camera(camera: CameraFacts) -> str:
    lidar_from_camera = invert(np.array(camera.camera_from_lidar))
    (x, y, z), place = lidar_from_camera[:3, 2], ", ".join(f"{value:.2f}" for value in lidar_from_camera[:3, 3])
    yaw, pitch = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]).round() + 0
    return (
        f"{camera.name} ({camera.origin})\n"
        f"  {camera.size[0]}x{camera.size[1]}, fx fy cx cy {' '.join(f'{value:.1f}' for value in camera.intrinsics)}, "
        f"{camera.model if any(camera.distortion) else 'no distortion'}\n"
        f"  at ({place}) m in the range sensor's frame, looking {yaw:.0f} degrees left and {pitch:.0f} up"
    )


def _clock(clock: ClockFacts) -> str:
    doubt = f"; {clock.doubt}, so `map` and `inspect --clocks` look for the offset in the motion" if clock.doubt else ""
    return f"{clock.camera}: {clock.offset:+.3f} s ({clock.basis}){doubt}"
