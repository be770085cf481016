"""Turns ROS messages and calibration files into frames, in the same way for bags and for live topics."""
