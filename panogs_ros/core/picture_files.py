"""Writes pictures as PNG files that panogs can recognise, so that it replaces its own and never the user's."""

import os
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import PIL.Image
from PIL.PngImagePlugin import PngInfo

from panogs_ros.errors import InTheWayError

_KEY = "panogs"  # the PNG text entry that holds a checksum of the pixels; an edited picture no longer matches it


def save_picture(path: Path, pixels: np.ndarray) -> None:
    """Saves [H, W, 3] uint8 RGB pixels."""
    check_picture_path(path)
    picture, texts = PIL.Image.fromarray(pixels), PngInfo()
    texts.add_text(_KEY, _checksum(picture))
    picture.save(path, "PNG", compress_level=1, pnginfo=texts)


def check_picture_path(path: Path) -> None:
    """Raises InTheWayError unless the path is free, an empty file, or an unchanged picture from `save_picture`."""
    if os.path.lexists(path) and (path.is_symlink() or not path.is_file() or not _is_replaceable(path)):
        raise InTheWayError.of(path)


def _is_replaceable(path: Path) -> bool:
    with suppress(OSError), PIL.Image.open(path) as picture:
        return _KEY in picture.info and picture.info[_KEY] == _checksum(picture)
    return not path.stat().st_size


def _checksum(picture: PIL.Image.Image) -> str:
    return f"{zlib.crc32(picture.tobytes()):08x}"
