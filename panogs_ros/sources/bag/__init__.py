"""ROS 1 and ROS 2 bags, and the other recordings that are read as messages: pcaps and plain folders."""
