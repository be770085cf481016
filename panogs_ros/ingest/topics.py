"""Chooses what to read from a listing of topics and their types."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from panogs_ros.config.documents import suggest
from panogs_ros.config.input import InputSettings
from panogs_ros.errors import InputError
from panogs_ros.ingest.calibration_files import CameraCalibration, given_calibrations, names_topic
from panogs_ros.ingest.conversion_advice import advice_for_topics

CLOUD, PACKETS = "sensor_msgs/msg/PointCloud2", "velodyne_msgs/msg/VelodyneScan"
IMAGES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
INFO, TF = "sensor_msgs/msg/CameraInfo", "tf2_msgs/msg/TFMessage"
IMU = "sensor_msgs/msg/Imu"
POSES = ("nav_msgs/msg/Odometry", "geometry_msgs/msg/PoseStamped", "geometry_msgs/msg/PoseWithCovarianceStamped")
LIDARS = re.compile("lidar|velo|laser|livox|hesai|pandar|os_sensor|ouster")
# Topics that are not a sensor's own data: our output, Nav2's, and a LiDAR's panoramas.
DERIVED = re.compile(r"/panogs/|costmap/|/cost_cloud|/collision_|/(range|noise|intensity|signal|reflec|nearir)_image")
# Images that drivers derive from a camera's own.
SPARE = re.compile("rgb_to_depth|confidence|disparity")


@dataclass(frozen=True)
class Topics:
    """The topics that a run reads, and the role of each."""

    scans: str
    cameras: tuple[str, ...]
    infos: dict[str, str]  # the CameraInfo topic of each camera, and of depth images
    poses: tuple[str, ...]  # the candidates
    types: dict[str, str]  # of every topic to read
    may_have_poses: bool
    notes: tuple[str, ...]
    all_poses: tuple[str, ...]  # to offer where the choice is mistyped

    @property
    def depth(self) -> bool:
        """Whether the scans are depth images."""
        return self.types[self.scans] in IMAGES

    @property
    def packets(self) -> bool:
        """Whether the scans are Velodyne packets."""
        return self.types[self.scans] == PACKETS

    def require_camera(self) -> None:
        """Raises InputError if there is no camera."""
        if not self.cameras:
            raise InputError(
                f"There are scans on {self.scans} but no camera, and labels come from images. "
                "Record an image topic too, or add the camera's bag or a folder of images to the inputs."
            )


def choose_topics(
    listing: Mapping[str, str], settings: InputSettings, calibrations: Sequence[CameraCalibration] = ()
) -> Topics:
    """Chooses the topics to read from `listing`, which gives each topic's type.

    Raises InputError if that is unclear.
    """

    def of(*types: str) -> list[str]:
        return sorted(topic for topic, kind in listing.items() if kind in types and not DERIVED.search(topic))

    scans = _choose_scans(of(CLOUD), of(PACKETS), of(*IMAGES), settings.scans, listing)
    images = [topic for topic in of(*IMAGES) if topic != scans]
    named = [_find(name, images, "input.cameras") for name in settings.cameras]
    colours = [topic for topic in images if not _is_depth(topic) and not SPARE.search(topic)]
    cameras, notes = list(dict.fromkeys(named)) or _one_per_camera(colours), []
    pictured = cameras + [scans] * (listing[scans] in IMAGES)
    infos = {topic: _info_topic(topic, of(INFO), len(pictured)) for topic in pictured}
    if not named:
        files = [given.name for given in given_calibrations(settings, calibrations) if given.lens]
        usable = [t for t in cameras if infos[t] in listing or any(names_topic(name, t) for name in files)] or cameras
        usable = [topic for topic in usable if not re.search(r"infra|/ir/|_ir/|thermal", topic)] or usable
        notes = [f"{t} is left out: it is infrared, or has no calibration." for t in cameras if t not in usable]
        cameras = usable
    infos = {topic: info for topic, info in infos.items() if topic in (*cameras, scans)}
    offered = of(*POSES)
    poses = _choose_poses(offered, settings.poses)
    types = {topic: listing[topic] for topic in [scans, *cameras, *poses, *of(IMU)]}
    types |= dict.fromkeys(infos.values(), INFO)
    types |= dict.fromkeys(["/tf_static", "/tf", *(t for t in of(TF) if t.endswith(("/tf", "/tf_static")))], TF)
    may_have_poses = settings.poses.lower() != "none" and any(t in poses or t.endswith("/tf") for t in listing)
    return Topics(scans, tuple(cameras), infos, tuple(poses), types, may_have_poses, tuple(notes), tuple(offered))


def _choose_scans(
    clouds: list[str], packets: list[str], images: list[str], name: str, listing: Mapping[str, str]
) -> str:
    depths = _one_per_camera([topic for topic in images if _is_depth(topic)])
    if name:
        return _find(name, clouds + packets + images, "input.scans")
    # A depth camera's own cloud holds nothing that its depth image lacks.
    lidars = [topic for topic in clouds if LIDARS.search(topic.lower()) or not re.search("depth|cam|zed|rgb", topic)]
    aligned = [topic for topic in depths if is_registered(topic)]
    if not (clouds or packets or depths) and (advice := advice_for_topics(listing)):
        raise InputError(advice)
    candidates = lidars or packets or aligned or depths or clouds
    if not candidates:
        raise InputError(
            "No topic holds scans: a PointCloud2, a VelodyneScan or a depth image is needed. The topics are: "
            + (", ".join(f"{topic} ({kind.rpartition('/')[2]})" for topic, kind in listing.items()) or "none")
        )
    if len(candidates) > 1:
        raise InputError(
            f"Several topics hold scans: {', '.join(candidates)}. Choose one, as in --set input.scans={candidates[0]}"
        )
    return candidates[0]


def _choose_poses(candidates: list[str], choice: str) -> list[str]:
    if choice.lower() == "auto":
        return [topic for topic in candidates if not re.search("goal|initial|target|setpoint|waypoint", topic)]
    return [topic for topic in candidates if topic.strip("/") == choice.strip("/") and choice.lower() != "none"]


def _find(name: str, candidates: list[str], setting: str) -> str:
    topic = "/" + name.strip("/")
    if topic in candidates:
        return topic
    hint = suggest(topic, candidates) if candidates else "There is none of that type."
    raise InputError(f"{setting} names '{name}', which is not a topic of a usable type. {hint}")


def _is_depth(topic: str) -> bool:
    """Whether an image topic holds depth. The last word that tells decides, so /depth_camera/rgb/image is colour."""
    for word in reversed(topic.lower().split("/")):
        if re.search(r"(?<!_to_)depth(?!_?cam|ai)", word):
            return True
        if word in ("rgb", "color", "colour"):
            return False
    return False


def is_registered(depth_topic: str) -> bool:
    """Whether a depth topic's name says that it is registered to a colour camera."""
    return bool(re.search("aligned|registered|depth_to_rgb", depth_topic))


def _untransported(topic: str) -> str:
    return re.sub(r"/compressed(Depth)?$", "", topic)


def _one_per_camera(topics: Iterable[str]) -> list[str]:
    """Keeps one topic of each camera. It prefers colour to grey, then raw to rectified, then uncompressed."""

    def rank(topic: str) -> tuple[bool, bool, bool, bool]:
        last = _untransported(topic).rpartition("/")[2]
        return last in ("image_mono", "image_rect"), "rect" in last, "compressed" in topic, "color" not in last

    best: dict[str, str] = {}
    for topic in sorted(topics, key=rank):
        best.setdefault(re.sub(r"/image(_raw|_rect|_color|_mono)*$", "", _untransported(topic)), topic)
    return sorted(best.values())


def _info_topic(image: str, infos: list[str], image_count: int) -> str:
    """Returns an image's CameraInfo topic: the one that image_transport would use, unless another clearly fits."""
    base = _untransported(image)
    namespace = base.rpartition("/")[0]
    usual = [f"{base}/camera_info", f"{namespace}/camera_info", re.sub("image(_raw)?", "camera_info", base)]
    near = [info for info in infos if namespace and info.startswith(f"{namespace}/")]
    fallback = infos if len(infos) == image_count == 1 else near if len(near) == 1 else usual[1:]
    return next((topic for topic in usual if topic in infos), fallback[0])
