"""The scene graph of a map: its rooms or areas, its objects and their parts, and the relations between them."""
