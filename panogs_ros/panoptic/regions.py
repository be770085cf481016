"""Segments, and the objects that they make up, as the classifier needs them."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from panogs_ros.core.groups import grouping, unit

# The share that is taken away of the scene's mean feature, which says more of the place than of anything in it.
_CENTRING, _GROUND_CENTRING = 0.6, 0.8


@dataclass(frozen=True, eq=False)
class Regions:
    DERIVED: ClassVar = ("descriptors",)  # stored with it

    codes: np.ndarray  # [S, C]
    basis: np.ndarray  # [C, D]
    centres: np.ndarray  # [2, C] the scene's mean code, for what stands and for the ground
    evidence: np.ndarray  # [S] 0 where no camera saw it
    parts: np.ndarray  # [S]
    objects: np.ndarray  # [S]
    boxes: np.ndarray  # [O, 7] centre, size with the longer horizontal side first, and yaw
    tops: np.ndarray  # [O] metres above the ground; 0 for the ground itself
    sizes: np.ndarray  # [O] anchors
    contacts: np.ndarray  # [E, 2] objects that touch, each pair both ways, and those that touch most last

    @cached_property
    def descriptors(self) -> np.ndarray:
        """[S, C] each segment's code, steadied by its part's and its object's."""
        own, weights = unit(self.codes) * (self.evidence > 0)[:, None], np.sqrt(self.evidence)
        part, whole = (unit(grouping(groups, weights) @ own)[groups] for groups in (self.parts, self.objects))
        # One mask often covers all kinds of ground, so there the object speaks only for what was not seen.
        ground = (self.tops == 0)[self.objects]
        codes = unit(own + part + np.where(ground, np.float32(1e-3), np.float32(1))[:, None] * whole)
        centres = self.centres * np.array([[_CENTRING], [_GROUND_CENTRING]], np.float32)
        return unit(codes - centres[ground.astype(int)])

    def take(self, chosen: np.ndarray) -> "Regions":
        """Some objects, by an [O] mask, with their segments."""
        rows, ranks = np.flatnonzero(chosen[self.objects]), np.cumsum(chosen) - 1
        segments = self.evidence[rows], self.parts[rows], ranks[self.objects[rows]]
        objects = self.boxes[chosen], self.tops[chosen], self.sizes[chosen]
        contacts = ranks[self.contacts[chosen[self.contacts].all(1)]]
        taken = Regions(self.codes[rows], self.basis, self.centres, *segments, *objects, contacts)
        vars(taken)["descriptors"] = self.descriptors[rows]
        return taken

    def centred(self, feature: np.ndarray) -> np.ndarray:
        """[D] an image's feature, made comparable with the descriptors of what stands."""
        return unit(feature - _CENTRING * self.centres[0] @ self.basis)


def scene_centres(codes: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """From [S, C] unit codes, zero where unseen. The ground's leans its own way, as its kinds differ little."""
    everything, lying = (some.sum(0) / max(some.any(1).sum(), 1) for some in (codes, codes[ground]))
    return np.array([everything, (everything + lying) / 2], np.float32)
