"""Answers a request of the query service from a map."""

import numpy as np

from panogs_ros.core.frame import UnreadableImageError
from panogs_ros.errors import InputError
from panogs_ros.ingest.images import decode_colours
from panogs_ros.ingest.messages import CorruptMessageError, matrix_of
from panogs_ros.panoptic_map import PanopticMap
from panogs_ros.query.answer import Answer
from panogs_ros.srv import Query


def answer_query(
    known: PanopticMap, request: Query.Request, min_score: float | None, robot_pose: np.ndarray | None
) -> Answer:
    """Asks the map. The node's `min_score` and the robot's [4, 4] pose hold unless the request gives its own."""
    has_image, path = bool(request.image.width or len(request.image.data)), request.image_file.strip()
    if bool(request.text.strip()) + has_image + bool(path) != 1:
        raise InputError("Say what to look for with one of text, image and image_file, as in {text: red car}.")
    point = request.near.x, request.near.y, request.near.z
    if any(point) and not request.radius:
        raise InputError("The point `near` needs a radius, as in {near: {x: 3.0, y: 1.0}, radius: 5.0}.")
    near = (point, request.radius) if request.radius else None
    options = request.parts, near, min_score if request.min_score < 0 else request.min_score
    try:
        if has_image or path:
            return known.query_image(path or decode_colours(request.image), *options)
        return known.query(request.text, *options, matrix_of(request.pose[0]) if request.pose else robot_pose)
    except UnreadableImageError as error:
        raise InputError(f"The image cannot be read: {error}. Send it as rgb8 or bgr8.") from error
    except CorruptMessageError as error:
        raise InputError("The pose has a NaN or a quaternion of zeros. Give a valid one, or none.") from error
