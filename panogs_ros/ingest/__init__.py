"""Turns ROS messages and calibration files into frames, in the same way for bags and for live topics.

Start at `assembler.py`. The point times for deskewing are read in `clouds.py`; the deskewing itself is
`Motion.deskew` in `core/trajectory.py`.
"""
