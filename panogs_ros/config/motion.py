"""Settings for things that move."""

from pydantic import Field

from panogs_ros.config.section import Section


class MotionSettings(Section):
    """The detection and tracking of moving objects."""

    enabled: bool = True
    """Tracks what moves, and keeps it and the robot's own body out of the map."""
    delay: float = Field(0.5, ge=0.2, le=2)
    """Seconds that a scan waits for later scans, which show what has moved away."""
    min_speed: float = Field(0.4, gt=0)
    """The speed in metres a second below which an object counts as standing still."""
    max_wait: float = Field(120, ge=0)
    """Seconds after which a moving object that has stopped counts as parked, and is mapped."""
    body_reach: float = Field(3, ge=0, le=20)
    """The distance in metres from the sensor within which the robot's own body is removed. 0 turns this off."""
