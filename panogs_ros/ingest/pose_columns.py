"""Reads which column of a pose table is which from its header, as CSV exports and data sets write them."""

import re

_AXIS = r"([xyzw])"
_QUATERNION = re.compile(rf"(?:^|[._])(?:q|quat|quaternion|ori|orientation|rot|rotation)(?:[._].*)?[._]?{_AXIS}$")
_POSITION = re.compile(rf"(?:^|(?:^|[._])(?:t|p|pos|position|trans|translation)(?:[._].*)?[._]?){_AXIS}$")
_FRACTION = re.compile(r"(?:^|[._])(?:nsecs?|nanosecs?)$")
_TIME = re.compile(r"^t$|^ts$|time|stamp|^secs?$|^seconds$")
POSE_COLUMNS = ("time", "x", "y", "z", "qx", "qy", "qz", "qw")


def pose_columns(header: str) -> dict[str, int]:
    """Returns the index of each of POSE_COLUMNS that a header names, and of "nanoseconds" if that is a column too."""
    header = re.sub(r"\s*[\[(][^\])x]*[\])]", "", header.lower().strip("#% \t"))  # Units, as in `x [m]`.
    # The names in a CSV header may hold spaces, while those in a comment may be separated in any way.
    return max(_named(re.split(r"[,;\t]", header)), _named(re.findall(r"[\w.]+", header)), key=len)


def _named(names: list[str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for index, name in enumerate(re.sub(r"[\s/]+", "_", name.strip("\"' ")) for name in names):
        if axis := _QUATERNION.search(name):
            columns.setdefault(f"q{axis[1]}", index)
        elif axis := _POSITION.search(name):  # In `x y z w x y z`, the second x is the quaternion's.
            columns.setdefault(f"q{axis[1]}" if axis[1] == "w" or axis[1] in columns else axis[1], index)
        elif _FRACTION.search(name):
            columns["nanoseconds"] = index
        elif _TIME.search(name) and ("time" not in columns or "header" in name):  # The header's stamp is preferred.
            columns["time"] = index
    return columns
