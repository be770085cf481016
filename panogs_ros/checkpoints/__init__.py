"""Keeps an unfinished map on disk, so that a run which is cut short can go on."""
