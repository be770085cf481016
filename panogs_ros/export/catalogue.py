"""export.json, which lists the sequences of an exported data set. The data set's class file is made from it."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from panogs_ros.errors import InputError
from panogs_ros.language.vocabulary import Vocabulary

CATALOGUE = "export.json"
SPLITS = ("train", "valid", "test")


class Entry(BaseModel):
    """One exported sequence."""

    map: str  # the folder that it was made from
    split: str
    points: dict[int, int] = {}  # by label
    scans: list[str] = []  # each one's name in the input


class Catalogue(BaseModel):
    """The contents of export.json."""

    format: str
    vocabulary: Vocabulary
    sequences: dict[str, Entry] = {}


def open_catalogue(root: Path, layout: str, vocabulary: Vocabulary) -> Catalogue:
    """Reads a data set's catalogue, or starts one if the folder is empty.

    Any other folder is refused, and so is a data set with another layout or vocabulary.
    """
    if not (file := root / CATALOGUE).exists():
        if any(not path.name.startswith(".") for path in root.glob("*")):
            raise InputError(f"{root} holds other files, and no earlier export. Name a new folder.")
        return Catalogue(format=layout, vocabulary=vocabulary)
    try:
        catalogue = Catalogue.model_validate_json(file.read_bytes())
    except ValidationError as error:
        raise InputError(f"{file} is damaged. Restore it, or name a new folder.") from error
    if catalogue.format != layout:
        raise InputError(f"{root} holds a data set in the format {catalogue.format}. Name a new folder.")
    if catalogue.vocabulary.model_dump() != vocabulary.model_dump():
        raise InputError(
            f"{root} holds a data set with other classes. Name a new folder, or first give this map the same ones "
            f"with `panogs relabel --classes {root / 'classes.yaml'}`."
        )
    return catalogue
