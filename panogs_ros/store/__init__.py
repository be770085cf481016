"""The map on disk: its format, reading and writing it safely, and the output folder around it."""
