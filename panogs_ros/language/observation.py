"""What one view says about the anchors that it shows."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Observation:
    """The language features and the masks of one image, for each of the V anchors that it shows."""

    features: np.ndarray  # [R, D] float16 unit vectors, one for each region of the image
    anchors: np.ndarray  # [V] int32
    weights: np.ndarray  # [V] float32; a nearer view counts for more
    regions: np.ndarray  # [V, K] int32, the regions whose mean is the anchor's feature
    objects: np.ndarray  # [V] int32, the mask of the whole object that it lies in, or -1
    parts: np.ndarray  # [V] int32, likewise for the part

    def renumbered(self, numbers: np.ndarray) -> "Observation":
        """Gives each anchor its new number, and drops those whose number is -1."""
        anchors = numbers[self.anchors]
        kept = {name: getattr(self, name)[anchors >= 0] for name in ("weights", "regions", "objects", "parts")}
        return replace(self, anchors=anchors[anchors >= 0].astype(np.int32), **kept)
