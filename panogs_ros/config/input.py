"""Settings for reading a recording."""

from typing import Any, Literal

from pydantic import Field, field_validator

from panogs_ros.config.section import Section


class InputSettings(Section):
    stride: int = Field(1, ge=1)
    """Use every n-th frame. Where files are numbered, this counts their numbers."""
    scans: str = ""
    """The topic of clouds, Velodyne packets or depth images. Empty: the only one."""
    cameras: list[str] = Field(default_factory=list)
    """The image topics. Empty: every calibrated camera."""
    calibration: list[str] = Field(default_factory=list)
    """Calibration files: our own, a ROS camera YAML, Kalibr or KITTI. They win over CameraInfo and TF."""
    poses: str = "auto"
    """auto, none (always run odometry), a topic, the world's TF frame, or a TUM or KITTI pose file."""
    body_frame: str = ""
    """The TF frame that a pose topic or file describes. Empty: Odometry's child, else base_link, else the sensor."""
    sensor_frame: str = ""
    """The LiDAR's TF frame, for clouds that come in another. Empty: the clouds', unless that is the world."""
    up: Literal["auto", "poses", "x", "-x", "y", "-y", "z", "-z"] = "auto"
    """The range sensor's axis that points roughly up at the first scan. poses: keep the poses' frame, unlevelled."""
    clock_offsets: dict[str, float] = Field(default_factory=dict)
    """Seconds by which a camera's clock is ahead of the range sensor's, as in {cam2: 0.25}. Others are found."""
    range_scale: float = Field(1, gt=0)
    """Multiplies every range: 0.001 for clouds in millimetres, 0.25 for integer depths in quarter millimetres."""
    rate: float = Field(0, ge=0, le=1000)
    """Frame numbers a second, for files that have no times. 0: 10 for a LiDAR and its images, 30 for RGB-D."""
    velodyne_model: str = ""
    """The model that sent the Velodyne packets, such as VLP-32A or HDL-64E-S3. Empty: told from the packets."""
    velodyne_calibration: str = ""
    """The sensor's own YAML file of beams, as the ROS driver takes it. Empty: from the packets, else the model's."""
    check_calibration: bool = True
    """Refuse a camera whose extrinsic looks inverted, or is not that of the optical frame."""

    @field_validator("cameras", "calibration", mode="before")
    @classmethod
    def _one_or_several(cls, given: Any) -> Any:
        return ([given] if given.strip() else []) if isinstance(given, str) else given
