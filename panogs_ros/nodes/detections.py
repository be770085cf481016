"""Instances as vision_msgs, which many other packages read. Import it only where vision_msgs is installed."""

from geometry_msgs.msg import PoseWithCovariance
from vision_msgs.msg import BoundingBox3D, Detection3D, Detection3DArray, ObjectHypothesis, ObjectHypothesisWithPose

from panogs_ros.msg import InstanceArray


def detections(found: InstanceArray) -> Detection3DArray:
    """One detection for each instance. Its `id` is the instance's, and its `class_id` is the class's name."""
    return Detection3DArray(
        header=found.header,
        detections=[
            Detection3D(
                header=found.header,
                id=str(one.id),
                bbox=BoundingBox3D(center=one.pose, size=one.size),
                results=[
                    ObjectHypothesisWithPose(
                        hypothesis=ObjectHypothesis(class_id=one.label, score=one.score),
                        pose=PoseWithCovariance(pose=one.pose),
                    )
                ],
            )
            for one in found.instances
        ],
    )
