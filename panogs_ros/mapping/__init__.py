"""The map while it grows: keyframe selection, view selection, the active map, submaps and loop closure."""
