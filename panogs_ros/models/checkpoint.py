"""Finds a pretrained model's files, by name on Hugging Face or in a folder, and says which weights they hold.

A model's full name is `NAME@REVISION`. The revision is a commit on Hugging Face, or a digest of a folder's weights.
Maps store the full name, since features from two sets of weights cannot be compared.
"""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from panogs_ros import CACHE
from panogs_ros.errors import InputError

# The revisions that the defaults were measured with. A map that names no revision was made with these too.
PINNED = {
    "google/siglip2-base-patch16-384": "f775b65a79762255128c981547af89addcfe0f88",
    "google/siglip2-base-patch16-224": "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "facebook/sam2.1-hiera-tiny": "de431c4043854a71d8101e17995dfe596bf101a5",
}
SAFETENSORS = "model*.safetensors"
_WEIGHTS = SAFETENSORS, "pytorch_model*.bin"  # best first
_SMALL_FILES = "*.json", "merges.txt", "spiece.model"


@dataclass(frozen=True)
class Checkpoint:
    """A model's files, in the form that transformers saves."""

    name: str  # the full name, with its revision
    folder: Path

    def read_json(self, file: str) -> dict[str, Any]:
        try:
            return json.loads((self.folder / file).read_bytes())
        except ValueError as error:
            raise self.damaged(error) from error

    def has(self, pattern: str) -> bool:
        return any(self.folder.glob(pattern))

    def damaged(self, cause: Exception) -> InputError:
        return InputError(f"The model in {self.folder} is damaged ({cause}). Delete it, and fetch it again.")


def split_name(name: str) -> tuple[str, str | None]:
    """Gives the name or folder, and the revision if one is written or pinned. It reads no file."""
    if written := re.fullmatch(r"(.+)@([0-9a-f]{16}|[0-9a-f]{40})", name):
        return written[1], written[2]
    return name, None if Path(name).expanduser().is_dir() else PINNED.get(name)


def same_model(first: str, second: str) -> bool:
    """Whether two names mean the same weights. A name with no revision stands for any revision of that model."""
    (name, revision), (other_name, other_revision) = split_name(first), split_name(second)
    return revision == other_revision if revision and other_revision else name == other_name


def locate(name: str, needed: tuple[str, ...] = ()) -> Checkpoint:
    """Finds or downloads a model that has the `needed` files. A cached one is used, so a robot needs no network."""
    (source, revision), needed = split_name(name), ("config.json", *needed)
    if not (is_local := (folder := Path(source).expanduser()).is_dir()):
        folder = _from_hub(source, revision, needed)
    if missing := _missing(folder, needed):
        raise InputError(f"The model '{source}' has no {missing}. Name one in the form that transformers saves.")
    found = _digest(_weight_files(folder)) if is_local else folder.name
    if revision not in (None, found):
        raise InputError(
            f"The weights in {source} have changed: their revision is {found}, and {revision} is needed. "
            "Put the earlier weights back, or make the map again."
        )
    return Checkpoint(f"{source}@{found}", folder)


def _from_hub(name: str, revision: str | None, needed: tuple[str, ...]) -> Path:
    import huggingface_hub as hub

    try:
        cached = hub.try_to_load_from_cache(name, needed[0], revision=revision)
        if isinstance(cached, str) and not _missing(Path(cached).parent, needed):
            return Path(cached).parent
        for weights in _WEIGHTS:
            folder = Path(hub.snapshot_download(name, revision=revision, allow_patterns=[*_SMALL_FILES, weights]))
            if _weight_files(folder):
                break
        return folder
    except MemoryError:
        raise
    except Exception as error:  # The hub's errors and those of its HTTP client have no common base.
        raise InputError(
            f"Cannot load the model '{name}': it is not a folder, not in the cache, and could not be downloaded from "
            "huggingface.co. Check the name and the network, or name a folder that holds the model."
        ) from error


def _weight_files(folder: Path) -> list[Path]:
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in _WEIGHTS)), [])


def _missing(folder: Path, needed: tuple[str, ...]) -> str | None:
    absent = [pattern for pattern in needed if not any(folder.glob(pattern))]
    return absent[0] if absent else None if _weight_files(folder) else "model.safetensors"


def _digest(files: list[Path]) -> str:
    """The digest of the files' contents. Reading them takes seconds, so it is kept until they are touched."""
    states = [(str(file.resolve()), file.stat().st_size, file.stat().st_ctime_ns) for file in files]
    kept = CACHE / "revisions" / hashlib.sha256(repr(states).encode()).hexdigest()
    if not kept.exists():
        digest = hashlib.sha256()
        for file in files:
            with file.open("rb") as stream:
                while block := stream.read(1 << 24):
                    digest.update(block)
        write_cached(kept, digest.hexdigest()[:16].encode())
    return kept.read_text()


def write_cached(file: Path, data: bytes) -> None:
    """Writes a file of the cache in one step, so that another process never reads half of it."""
    file.parent.mkdir(parents=True, exist_ok=True)
    (partial := file.with_name(uuid4().hex)).write_bytes(data)
    partial.replace(file)
