"""The map's geometry: anchors, their voxel index, neighbours, visibility and the ground."""
