"""The data of a map, and its labels under a vocabulary."""
