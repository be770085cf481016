"""The stored result of the second look: a language feature from a close crop of each object."""

from dataclasses import dataclass, replace

import numpy as np

from panogs_ros.core.geometry import transform
from panogs_ros.core.groups import pick


@dataclass(frozen=True, eq=False)
class Looks:
    """One row for each object that has had a second look."""

    objects: np.ndarray  # [L] int32, the object's row in its submap, or a mover's track number
    features: np.ndarray  # [L, D] float16 unit vectors, in the space of the texts
    qualities: np.ndarray  # [L] float32 from 0 to 1, how well the photo showed the object
    spheres: np.ndarray  # [L, 4] float32, the centre and half the diagonal that its box had then; 0 for a mover

    def __len__(self) -> int:
        return len(self.objects)

    @staticmethod
    def none() -> "Looks":
        """No looks at all."""
        return Looks(np.zeros(0, np.int32), np.zeros((0, 0), np.float16), np.zeros(0, "f4"), np.zeros((0, 4), "f4"))

    def take(self, which: np.ndarray) -> "Looks":
        """Keeps the rows that an index or a mask names."""
        return Looks(*pick(vars(self).values(), which))

    def joined(self, other: "Looks") -> "Looks":
        """These looks and the others."""
        if not (len(self) and len(other)):
            return self if len(self) else other
        return Looks(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def updated(self, fresh: "Looks") -> "Looks":
        """Adds fresh looks, which replace any earlier looks of the same objects."""
        return self.take(~np.isin(self.objects, fresh.objects)).joined(fresh)

    def of_objects(self, chosen: np.ndarray) -> "Looks":
        """Keeps the looks of the objects in an [O] mask, and numbers those objects anew."""
        kept = self.take(chosen[self.objects])
        return replace(kept, objects=(np.cumsum(chosen) - 1)[kept.objects].astype(np.int32))

    def moved(self, pose: np.ndarray) -> "Looks":
        """The same looks, with their spheres in another frame."""
        spheres = np.c_[transform(pose, self.spheres[:, :3]), self.spheres[:, 3]]
        return replace(self, spheres=spheres.astype(np.float32))
