"""The ordinary size of a class, and how well a box fits it."""

from functools import cache
from importlib.resources import files

import numpy as np
import yaml

from panogs_ros.language.vocabulary import Class

_THIN = 0.25  # of a class's longest side. This is added to all sides, since a thin side is measured poorly.


def ordinary_size(entry: Class) -> tuple[float, ...]:
    """The class's own size, or that of the common thing that it is a kind of, as an office chair is. Else NaN."""
    texts = [text.lower().replace("-", " ").replace("_", " ").split() for text in (entry.name, *entry.texts)]
    endings = (" ".join(words[start:]) for words in texts for start in range(len(words)))
    return entry.size or next((tuple(_common()[ending]) for ending in endings if ending in _common()), (np.nan,) * 3)


def size_errors(sizes: np.ndarray, ordinary: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By how much [N, 3] sizes are too large and too small, each as a sum of the logarithms of the ratios."""
    margins = _THIN * ordinary.max(1, keepdims=True)
    ratios = np.log((sizes + margins) / (ordinary + margins))
    return ratios.clip(0).sum(1), (-ratios).clip(0).sum(1)


@cache
def _common() -> dict[str, list[float]]:
    return yaml.safe_load((files(__package__) / "sizes.yaml").read_bytes())
