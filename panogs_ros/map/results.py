"""What a map answers with."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Vector = tuple[float, float, float]


@dataclass(frozen=True)
class Instance:
    id: int
    label: str
    class_id: int
    score: float
    center: Vector  # metres, in the world
    size: Vector  # length, width, height
    yaw: float
    points: int
    velocity: Vector
    last_seen: int  # nanoseconds

    def as_json(self) -> dict[str, Any]:
        numbers = {key: np.round(getattr(self, key), 3).tolist() for key in ("score", "center", "size", "yaw")}
        return {"id": self.id, "label": self.label, **numbers, "points": self.points}


@dataclass(frozen=True, eq=False)
class LabelledCloud:
    points: np.ndarray  # [N, 3] float64, in the world
    colors: np.ndarray  # [N, 3] uint8, of the classes
    labels: np.ndarray  # [N] uint16 class ids; 0 is unlabelled
    instances: np.ndarray  # [N] uint32; 0 is none
    confidences: np.ndarray  # [N] float32

    @staticmethod
    def concatenate(parts: Sequence["LabelledCloud"]) -> "LabelledCloud":
        return LabelledCloud(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
