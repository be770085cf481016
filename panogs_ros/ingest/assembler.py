"""Assembles ROS messages into frames: each scan with its images and its pose. Bags and live topics both use it."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from panogs_ros.config.input import InputSettings
from panogs_ros.core.depth import OPTICAL_FROM_SENSOR, depth_points
from panogs_ros.core.frame import SECOND, Frame, Image, UnreadableImageError
from panogs_ros.core.geometry import invert, transform
from panogs_ros.core.run_stats import RunStats
from panogs_ros.errors import InputError
from panogs_ros.ingest.calibration_files import CameraCalibration, given_calibrations, names_topic
from panogs_ros.ingest.clouds import Cloud, decode_cloud, join_clouds
from panogs_ros.ingest.given_poses import GivenPoses
from panogs_ros.ingest.images import ToneRange, decode_colours, decode_depths
from panogs_ros.ingest.messages import CorruptMessageError, frame_of, message_time, stamp_of
from panogs_ros.ingest.packets import PacketDecoder
from panogs_ros.ingest.pairing import ImageQueue, Timeline
from panogs_ros.ingest.rig import Rig, UncalibratedError
from panogs_ros.ingest.scan_merger import FASTEST, Part, Parts, ScanMerger
from panogs_ros.ingest.topics import IMU, INFO, TF, Topics
from panogs_ros.ingest.transform_tree import TransformTree

START_PATIENCE = 2 * SECOND  # that the first scan waits for calibration, which drivers may publish late
LONGEST_PAUSE = 600 * SECOND  # between two scans; after a longer one, all waiting scans are released
MOST_WAITING = 64  # scans; this bounds the memory, and is 6 s at 10 Hz


@dataclass(frozen=True)
class _Waiting:
    """A scan that waits for its images and its pose."""

    stamp: int
    number: int
    parts: Parts  # one for each LiDAR on the topic


class Assembler:
    """Takes messages in order of arrival, and returns a Frame for each scan.

    A scan is released as soon as its images and poses have come. It stops waiting for images once a scan has come that
    is `patience` seconds newer. Without a pose it would be lost, so while the poses lag it waits for up to
    MOST_WAITING later scans.
    """

    def __init__(
        self,
        topics: Topics,
        settings: InputSettings,
        stats: RunStats,
        patience: float = 0.3,
        calibrations: Sequence[CameraCalibration] = (),
        offsets: Mapping[str, int] | None = None,  # the cameras to use and their clock offsets, if not the settings'
        scan_frame: str = "",  # where several LiDARs share the topic, the one whose frame is used; else the first heard
        tones: defaultdict[str, ToneRange] | None = None,  # by image topic, from earlier looks at the same recording
    ) -> None:
        self.topics, self.stats, self.tree = topics, stats, TransformTree()
        self.rig = Rig(topics, given_calibrations(settings, calibrations), self.tree)
        self.poses = GivenPoses(topics, settings, self.tree, stats)
        self._offsets = given_offsets(settings, topics) if offsets is None else offsets
        self.lacking: dict[str, str] = {}  # why a topic cannot be used, as of its last message
        self._stride, self._patience = settings.stride, round(patience * SECOND)
        self.decode = PacketDecoder(settings, stats) if topics.packets else decode_cloud
        self._frame_from_sensor = OPTICAL_FROM_SENSOR if topics.depth else np.eye(4)
        self._settings, self._scan_frame, self._counted = settings, scan_frame, 0
        self._merger = ScanMerger(lambda why: stats.drop(f"cloud of one LiDAR: {why}"))
        self._tones = defaultdict(ToneRange) if tones is None else tones
        self._scans: deque[_Waiting] = deque()
        self._images = {topic: ImageQueue[Any]() for topic in topics.cameras if offsets is None or topic in offsets}
        self._timeline: Timeline[_Waiting] = Timeline(lambda why: stats.drop(f"scan: {why}"))
        self._cadence, self._count, self._started = self._timeline.cadence, 0, False
        stats.chosen |= {"scans": topics.scans, "cameras": ", ".join(self._images)}
        for note in topics.notes:
            stats.notice(note)
        for name in [] if settings.cameras else self.rig.spare:
            stats.notice(f"The calibration of '{name}' is ignored: no camera in use has that name.")

    def push(self, topic: str, message: Any, received: int) -> list[Frame]:
        """Takes one message, and returns the frames that are now complete.

        `received` is the time of arrival, and replaces a stamp of zero. `message` is None if it could not be
        deserialised.
        """
        kind = self.topics.types.get(topic)
        role = "scan" if topic == self.topics.scans else "image" if topic in self._images else topic
        if role == "scan":
            return self._add_scans(self._merge_clouds(message, received)) + self._release(everything=False)
        try:
            if message is None:
                raise CorruptMessageError("corrupt message")
            if kind == TF:
                self._add_transforms(topic, message)
            elif kind == INFO:
                self.rig.add_info(topic, message)
            elif role == "image":
                self.stats.counts["images read"] += 1
                self._images[topic].add(self._stamp(topic, message, received) - self._offsets.get(topic, 0), message)
            elif topic in self.topics.poses:
                self.poses.add(topic, message, self._stamp(topic, message, received))
            elif kind == IMU:
                self.poses.add_imu(topic, message, message_time(message, received))
        except CorruptMessageError as error:
            self.stats.drop(f"{role}: {error}")
        return self._release(everything=False)

    def flush(self) -> list[Frame]:
        """Releases all scans that still wait. Call it at the end, or when the topics have gone quiet."""
        frames = self._add_scans(self._merger.flush())
        return frames + self._admit(self._timeline.flush()) + self._release(everything=True)

    def waiting_for(self) -> str:
        """Says why no complete frames are coming, or returns "" if they are."""
        if self._cadence.last is None:
            return f"{'Too few scans have' if self._merger.waiting else 'No scan has'} come on {self.topics.scans}."
        faults = list(self.lacking.values())
        for topic, queue in self._images.items():
            if queue.cadence.last is None:
                faults.append(f"No image has come on {topic}.")
            elif abs(lead := (queue.cadence.last - self._cadence.last) / SECOND) > 2:
                faults.append(
                    f"The last image on {topic} is stamped {lead:+.1f} s from the last scan. If its clock differs, "
                    "record a bag, let `panogs inspect --clocks` find the offset, and set input.clock_offsets."
                )
        return "\n".join(faults)

    def _stamp(self, topic: str, message: Any, received: int) -> int:
        if (stamp := message_time(message, received)) != stamp_of(message):
            self.stats.notice(f"{topic} has stamps of zero, so the times of arrival are used.")
        return stamp

    def _add_transforms(self, topic: str, message: Any) -> None:
        for link in message.transforms:
            try:
                self.tree.add_transform(link, static=topic.endswith("static"))
            except CorruptMessageError as error:
                self.stats.drop(f"{topic}: {error}")

    def _merge_clouds(self, message: Any, received: int) -> list[Parts]:
        """The scans that a message on the scan topic completes."""
        if message is None:
            return self._merger.add(Part(received, None))
        stamp = self._stamp(self.topics.scans, message, received)
        if self.topics.depth:
            return [*self._merger.flush(), (Part(stamp, message, frame_of(message)),)]
        return self._merger.add(Part.of(stamp, message))

    def _add_scans(self, scans: list[Parts]) -> list[Frame]:
        """Numbers and counts scans, and puts them on the timeline."""
        frames = []
        for parts in scans:
            self._count += 1
            if parts[0].message is None:
                self.stats.drop("scan: corrupt message")
                continue
            # A cloud that came too late for the scan before must not give this one its stamp.
            after = (self._cadence.last or 0) + FASTEST
            stamp = next((part.stamp for part in parts if part.stamp > after), parts[0].stamp)
            frames += self._admit(self._timeline.add(stamp, _Waiting(stamp, self._count - 1, parts)))
        read = -(-(self._count + self._merger.waiting) // self._stride)
        self.stats.counts["scans read"] += read - self._counted
        self._counted = read
        return frames

    def _frame_of(self, scan: _Waiting) -> str:
        return self._scan_frame or scan.parts[0].frame

    def _admit(self, accepted: list[tuple[int, _Waiting]]) -> list[Frame]:
        """Queues the scans whose stamps were accepted. A jump in time first releases those that wait."""
        frames = []
        for stamp, scan in accepted:
            if self._scans and not 0 < stamp - self._scans[-1].stamp < LONGEST_PAUSE:
                if len(self._scans) == 1 and not self._started:  # The first stamp had none to be checked against.
                    self._scans.clear()
                    self.stats.drop("scan: stamp far from its neighbours'")
                frames += self._release(everything=True)
            if scan.number % self._stride == 0:
                self._scans.append(scan)
        return frames

    @property
    def _image_reach(self) -> int:
        """The most nanoseconds between a scan and its image.

        It is a little over half of the time to the next scan in use, so that neither jitter nor a stride loses the
        images of a slow camera.
        """
        return round(0.6 * (self._cadence.period or SECOND // 10) * min(self._stride, 2))

    def _release(self, everything: bool) -> list[Frame]:
        frames = []
        while self._scans and (everything or len(self._scans) > MOST_WAITING or self._is_due(self._scans[0])):
            try:
                frames.append(self._assemble(self._scans.popleft()))
            except (CorruptMessageError, UnreadableImageError) as error:
                self.stats.drop(f"scan: {error}")
        return frames

    def _is_due(self, scan: _Waiting) -> bool:
        age = (self._cadence.last or 0) - scan.stamp
        if not self._started:  # The first scan decides whether there are poses, so it lets them come.
            calibrated = all(self._calibrated(topic, scan) for topic in self._images)
            if age < (self._patience * self.topics.may_have_poses if calibrated else START_PATIENCE):
                return False
        if age < self._patience:
            return self._is_complete(scan)
        return not self.poses.is_behind(self._frame_of(scan), scan.stamp)

    def _is_complete(self, scan: _Waiting) -> bool:
        """Whether the scan's images and poses have all come, so that waiting longer gains nothing."""
        queues = self._images.values()
        if not all(queue.settled(scan.stamp, self._image_reach) for queue in queues):
            return False
        images = filter(None, (queue.nearest(scan.stamp, self._image_reach) for queue in queues))
        return self.poses.reaches(max([scan.stamp, *(stamp for stamp, _ in images)]))

    def _calibrated(self, topic: str, scan: _Waiting) -> bool:
        if not (nearest := self._images[topic].nearest(scan.stamp, START_PATIENCE)):
            return False
        try:
            self.image(topic, *nearest, self._frame_of(scan))
        except (UncalibratedError, UnreadableImageError):
            return False
        return True

    def _assemble(self, scan: _Waiting) -> Frame:
        self.lacking.pop(self.topics.scans, None)
        if not self._started:
            if lack := self.poses.choose(self._frame_of(scan)):
                self.lacking[self.topics.scans] = lack
                raise CorruptMessageError("no pose")
            self._started = True
            if self.poses.world is not None:
                self.stats.chosen["poses"] = str(self.poses)
        pose = self.poses.at(scan.stamp, scan.number)
        if pose is None and self.poses.world is not None:
            self.lacking[self.topics.scans] = f"{self.poses.origin} has no pose at the times of the scans."
            raise CorruptMessageError("no pose")
        cloud = self._cloud(scan, pose)
        images = tuple(filter(None, (self._take_image(topic, scan.stamp) for topic in self._images)))
        frame = Frame(
            stamp=scan.stamp,
            name=f"{scan.number:06d}",
            points=cloud.points.astype(np.float32, copy=False),
            images=images,
            world_from_sensor=None if pose is None else pose @ self._frame_from_sensor,
            point_times=cloud.times,
            intensities=cloud.intensities,
            sensor="depth" if self.topics.depth else "lidar",
            ray_origins=cloud.ray_origins,
        )
        return self.poses.annotate(frame, self._frame_from_sensor)

    def _cloud(self, scan: _Waiting, pose: np.ndarray | None) -> Cloud:
        """The points of all the scan's clouds, in metres in the sensor's frame."""
        self._check_lidar_is_named(scan)
        clouds, delays, errors = [], [], []
        for part in scan.parts:
            try:
                clouds.append(self._decode(part, pose))
                delays.append(0 if part.frame == self.poses.world else (part.stamp - scan.stamp) / SECOND)
            except CorruptMessageError as error:
                errors.append(error)
        if not clouds:
            raise errors[0]
        for why in errors:
            self.stats.drop(f"cloud of one LiDAR: {why}")
        if len(scan.parts) > 1 and self._merger.cycle:
            self.stats.chosen["clouds in a scan"] = str(self._merger.cycle.clouds)
        return join_clouds(clouds, delays)

    def _check_lidar_is_named(self, scan: _Waiting) -> None:
        """Raises InputError if there are several LiDARs, and it is unclear which one `camera_from_lidar` means."""
        frames = sorted({part.frame for part in scan.parts})
        from_file = any(given.camera_from_lidar is not None for given in self.rig.given.values())
        if len(frames) > 1 and from_file and not self._settings.sensor_frame:
            raise InputError(
                f"{self.topics.scans} holds the clouds of {' and '.join(frames)}. Say which of them the calibration "
                f"file's camera_from_lidar starts from, as in --set input.sensor_frame={frames[0]}"
            )

    def _decode(self, scan: Part, pose: np.ndarray | None) -> Cloud:
        """One message's points, in metres in the sensor's frame."""
        topic, frame, scale = self.topics.scans, scan.frame, self._settings.range_scale
        if self.topics.depth:
            try:
                lens = self.rig.lens(topic, scan.message)
            except UncalibratedError as error:
                self.lacking[topic] = str(error)
                raise CorruptMessageError("no calibration") from error
            depths = lens.undistort(decode_depths(scan.message), nearest=True)
            return Cloud(depth_points(depths * scale, lens.pinhole))
        cloud = self.decode(scan.message)
        if scale != 1:
            cloud = replace(cloud, points=cloud.points * scale)
        if pose is not None and frame == self.poses.world:  # A cloud in the world frame is deskewed already.
            return Cloud(transform(invert(pose), cloud.points), None, cloud.intensities)
        if cloud.times is not None and np.ptp(cloud.times) * SECOND > 3 * (self._cadence.period or SECOND):
            cloud = replace(cloud, times=None)  # They are not seconds, but perhaps fractions of the sweep.
        if cloud.times is None:
            self.stats.notice(f"{topic} has no usable point times, so its scans are not deskewed.")
        if frame == self.poses.sensor:
            return cloud
        if (sensor_from_frame := self.tree.lookup(self.poses.sensor, frame, scan.stamp)) is None:
            self.lacking[topic] = f"TF does not link the scans' '{frame}' to the sensor's '{self.poses.sensor}'."
            raise CorruptMessageError("no transform")
        return replace(cloud, points=transform(sensor_from_frame, cloud.points), ray_origins=sensor_from_frame[:3, 3])

    def _take_image(self, topic: str, stamp: int) -> Image | None:
        if not (nearest := self._images[topic].take(stamp, self._image_reach)):
            return None
        try:
            image = self.image(topic, *nearest, self.poses.sensor)
        except UncalibratedError as error:
            self.lacking[topic] = str(error)
            self.stats.drop("image: no calibration")
        except UnreadableImageError as error:
            self.stats.drop(f"image: {error}")
        else:
            self.lacking.pop(topic, None)
            return image
        return None

    def image(self, topic: str, stamp: int, message: Any, sensor_frame: str) -> Image:
        """Returns a calibrated Image, whose pixels are decoded only when they are used.

        Raises UncalibratedError or UnreadableImageError.
        """
        lens = self.rig.lens(topic, message)
        camera_from_sensor = self.rig.camera_from(sensor_frame, topic, message, stamp) @ self._frame_from_sensor
        pose = None if (pose := self.poses.at(stamp)) is None else pose @ self._frame_from_sensor
        colours = partial(decode_colours, message, self._tones[topic])
        return Image(stamp, lens.pinhole, camera_from_sensor, lambda: lens.undistort(colours()), pose)


def given_offsets(settings: InputSettings, topics: Topics) -> dict[str, int]:
    """Returns input.clock_offsets by image topic, in nanoseconds."""
    offsets: dict[str, int] = {}
    for name, seconds in settings.clock_offsets.items():
        if not (named := [topic for topic in topics.cameras if names_topic(name, topic)]):
            raise InputError(f"input.clock_offsets names '{name}'. The cameras are: {', '.join(topics.cameras)}.")
        offsets |= dict.fromkeys(named, round(seconds * SECOND))
    return offsets
