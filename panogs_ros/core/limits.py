"""Limits on the size of images and clouds. They lie beyond any real sensor, and are checked before decoding."""

from panogs_ros.errors import InputError

MAX_IMAGE_SIDE = 16_384
MAX_IMAGE_PIXELS = 64_000_000
MAX_POINTS = 20_000_000


def check_image_size(width: int, height: int, origin: object) -> None:
    """Raises InputError if an image is too large. `origin` names its file or topic."""
    if max(width, height) > MAX_IMAGE_SIDE or width * height > MAX_IMAGE_PIXELS:
        raise InputError(
            f"{origin} is {width}x{height} pixels; the limit is {MAX_IMAGE_PIXELS // 10**6} megapixels "
            f"and {MAX_IMAGE_SIDE} on a side. Scale the images down."
        )


def check_point_count(count: int, origin: object) -> None:
    """Raises InputError if a cloud has too many points. `origin` names its file or topic."""
    if count > MAX_POINTS:
        raise InputError(
            f"{origin} has {count:,} points in one cloud; the limit is {MAX_POINTS:,}. "
            "Give single scans, not an accumulated map."
        )
