"""Writes a map for other tools: clouds, costmaps, scan labels and data sets for training."""
