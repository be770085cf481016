"""Messages that say how to convert common recordings that panogs cannot read."""

from collections.abc import Mapping
from pathlib import Path

_RECORD = "while `ros2 bag record -a` runs in another terminal, and map the new bag."
OUSTER_PCAP = (
    "If it is an Ouster's, run `ros2 launch ouster_ros replay_pcap.launch.xml pcap_file:=FILE metadata:=SENSOR.json` "
    + _RECORD
)
OUSTER_PACKETS = (
    "holds Ouster packets, which only Ouster's driver decodes. Run `ros2 launch ouster_ros replay.launch.xml "
    f"bag_file:=BAG` {_RECORD} Add metadata:=SENSOR.json if the bag has no metadata topic. "
    "With ROS 1, use `roslaunch ouster_ros replay.launch` and `rosbag record -a`."
)
NUSCENES = (
    "is a nuScenes folder. Make a bag of one scene with `rosrun nuscenes2bag nuscenes2bag --scene_number 0061 "
    "--dataroot {path} --version {version} --out bags/` (github.com/clynamen/nuscenes2bag). That bag has no "
    "CameraInfo, so give each camera_intrinsic of {version}/calibrated_sensor.json in a file, with input.calibration."
)
VIDEO = (
    "is a video. Make images of it with `mkdir images && ffmpeg -i {path} -q:v 2 images/%06d.jpg`. Give that folder "
    "as an input, and the video's frames a second with --set input.rate=N."
)


def advice_for_path(path: Path) -> str:
    """Says how to convert a video or a nuScenes folder, or returns "" for any other path."""
    if path.suffix.lower() in (".mp4", ".mov", ".avi", ".mkv"):
        return f"{path} {VIDEO.format(path=path)}"
    if tables := sorted(path.glob("*/calibrated_sensor.json")):
        return f"{path} {NUSCENES.format(path=path, version=tables[0].parent.name)}"
    return ""


def advice_for_topics(types: Mapping[str, str]) -> str:
    """Says how to convert a bag of Ouster packets, or returns "" for any other bag."""
    ouster = [topic for topic, kind in types.items() if kind.endswith("/PacketMsg") and "imu" not in topic]
    return f"{ouster[0]} {OUSTER_PACKETS}" if ouster else ""
