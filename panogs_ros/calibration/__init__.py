"""`panogs calibrate`: finds each camera's lens and camera_from_lidar, from a checkerboard or an ordinary drive."""
