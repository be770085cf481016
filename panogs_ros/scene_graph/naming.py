"""Names rooms from what they look like, from the objects that they hold, and from their shape."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from panogs_ros.map.results import Instance
from panogs_ros.models.protocols import ImageTextEncoder
from panogs_ros.query.boxes import Boxes, least_rectangle
from panogs_ros.query.places import within
from panogs_ros.query.scene import Candidate, Room
from panogs_ros.scene_graph import tuning

# Each kind of room, and how typical some classes are of it: 1 if such an object alone nearly settles the name.
KINDS: dict[str, dict[str, float]] = {
    "kitchen": {"refrigerator": 1, "fridge": 1, "stove": 1, "oven": 1, "dishwasher": 1, "microwave": 0.6, "sink": 0.5},
    "bathroom": {"toilet": 1, "bathtub": 1, "shower": 1, "shower curtain": 1, "sink": 0.5, "towel": 0.4},
    "bedroom": {"bed": 1.3, "nightstand": 0.6, "wardrobe": 0.4, "dresser": 0.4},
    "living room": {"sofa": 0.9, "couch": 0.9, "television": 0.4, "tv": 0.4, "coffee table": 0.4},
    "dining room": {"dining table": 1, "table": 0.25, "chair": 0.25},
    "office": {"monitor": 0.6, "desk": 0.6, "keyboard": 0.5, "whiteboard": 0.4, "table": 0.2, "chair": 0.2},
    "meeting room": {"whiteboard": 0.4, "projector": 0.6, "table": 0.25, "chair": 0.25},
    "hallway": {},
    "staircase": {},
    "laundry room": {"washing machine": 1, "dryer": 1},
    "storage room": {"box": 0.3, "shelf": 0.3},
    "garage": {"car": 1, "bicycle": 0.3},
    "warehouse": {"pallet": 1, "forklift": 1},
}


def as_boxes(instances: Sequence[Instance]) -> Boxes:
    """The boxes of instances, in the form that spatial relations take."""
    return Boxes([Candidate(one.id, np.array(one.center), np.array(one.size), one.yaw, one.score) for one in instances])


def name_rooms(
    rooms: Sequence[Room],
    features: Sequence[np.ndarray | None],
    instances: Sequence[Instance],
    encoder: ImageTextEncoder,
) -> list[tuple[str, float]]:
    """The name of each room and its score. `features` are the rooms' [D] mean language features, if known.

    A room whose best name is not likely gets an empty one.
    """
    texts = encoder.thresholds.sharpness * encoder.embed_texts(list(KINDS), brief=True)
    logits = np.array([np.zeros(len(KINDS)) if feature is None else texts @ feature for feature in features])
    telling = [one for one in instances if any(one.label.lower() in typical for typical in KINDS.values())]
    boxes = as_boxes(telling)
    for room, row in zip(rooms, logits, strict=True):
        held: dict[str, float] = {}  # Only the surest of a class counts, so that many chairs do not outvote one bed.
        for one, inside in zip(telling, within(boxes, room), strict=True):
            held[one.label.lower()] = max(held.get(one.label.lower(), 0), inside * one.score)
        row += [tuning.TELLTALE * sum(typical.get(c, 0) * held[c] for c in held) for typical in KINDS.values()]
        row[list(KINDS).index("hallway")] += tuning.TELLTALE * _is_corridor(room)
    chances = softmax(logits, axis=1)
    return [(list(KINDS)[row.argmax()], float(row.max())) if row.max() >= tuning.LIKELY else ("", 0) for row in chances]


def _is_corridor(room: Room) -> bool:
    length, width = least_rectangle(room.outline)[1]
    return width < tuning.CORRIDOR_WIDTH and length > tuning.CORRIDOR_LENGTH * width
