"""The ROS 2 nodes. No other package imports rclpy.

mapping.py is the mapping node. Messages pass from subscribers.py to session.py, which maps them, and results go out
through publishers.py. player.py is the node that plays a recording.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # A scan must never wait for a thread that mapping holds up.
