"""Measures a run against its own input, and gives the verdict on the map. It needs no 2D model."""
