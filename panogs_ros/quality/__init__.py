"""Checks a run's poses, calibration and clocks against its own input, and gives the verdict on the map."""
