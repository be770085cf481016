"""Finds the pose of each scan: levelling, registration, deskewing, loop closure and the pose graph."""
