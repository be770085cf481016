"""The constants of the scene graph, each with its unit and reason."""

# Where the sensor was indoors, and on which storey.
PATH_STEP = 0.5  # metres between the places of the path that are looked at, so that standing still has no weight
CEILING_RADIUS = 1.5  # metres around a place in which a ceiling is looked for
CEILING_HEIGHTS = 0.2, 5.0  # metres above the sensor
CEILING_AREA = 2.5  # square metres of level surface, which a 1.2 m corridor has and the crown of a tree has not
LAYER = 0.15  # metres; the points of one floor or ceiling lie within this of its height
STOREY_GAP = 1.8  # metres; a carried camera rises and sinks by less than this, and storeys are farther apart
SENSOR_HEIGHT = 2.3  # metres above its floor, at most
FLOOR_SHARE = 0.4  # of the fullest layer. The floor is the lowest that has this, since desks may hide most of it
BUILDING_GAP = 10.0  # metres between indoor places that belong to different buildings
SIGHT = 12.0  # metres beyond the path to which a floor plan reaches

# The floor plan.
PLAN_CELL = 0.08  # metres, or half a voxel if that is more; a door is then about ten cells wide
PLAN_CELLS = 1500  # along a side, at most. A larger building gets coarser cells, which bounds the memory
BAND = 0.25  # metres; the heights up to HEADROOM are cut into eight such bands
HEADROOM = 2.0  # metres; higher points are left out, so that the wall above a door does not close it
WALL_BANDS = 3  # that a wall fills; a table top or a lamp fills fewer
WALL_HEIGHT = 1.25  # metres that a wall reaches; desks, sofas and counters are lower
PILLAR = 0.6  # metres; what stands free and is narrower, such as a person, divides no rooms
SIGHT_HEIGHT = 0.3  # metres; a line of sight to a higher point may pass through a window or a mirror, and is not used
SIGHT_LINES = 10_000  # for each submap; they fill in the floor between the rings of a LiDAR

# Rooms.
DOOR_WIDTHS = 0.45, 1.7  # metres; a narrower gap is a hole in the map, and a wider one divides no rooms
OPENINGS = 2.6  # metres of border that two rooms share at most: two doors, or a double one at a slant
WIDENING = 1.2  # times a doorway's width that the space has just before it and just behind it
ROOM_WIDENING = 1.6  # times a doorway's width that one of its rooms has; where corridors cross, it is 1.4
HALL_WIDENING = 2.0  # times a corridor's width that a room has into which the corridor leads without a door
LEAST_ROOM = 1.5  # square metres: a small toilet
LEAST_CORRIDOR = 4.0  # square metres; a smaller dead end is a recess of its room
WALL_DEPTH = 0.3  # metres of a wall that count to the room, so that the room holds what hangs on the wall
RAGGED = 0.25  # metres; smaller bends are left out of an outline, so that its vertices are real corners
RECTANGULAR = 0.75  # of its least rectangle that a room must fill to get that as its outline

# Areas outdoors.
AREA_CELL = 0.5  # metres
AREA_TILE = 64  # cells; a longer street is cut into stretches, so that an area tells where an object is
AREA_SMOOTHING = 5  # cells over which the commonest class is taken; it also closes the ground under a car
LEAST_AREA = 20.0  # square metres: more than one parking place

# Names and relations.
TELLTALE = 4.0  # log odds that a sure object adds to the kind of room that it is typical of
CORRIDOR_WIDTH = 2.2  # metres, at most
CORRIDOR_LENGTH = 3.0  # times its width, at least
LIKELY = 0.5  # the least score of a room's name and of a relation
NEIGHBOURS = 5  # the most "near" relations that start from one object, which keeps the graph sparse
BATCH = 64  # objects whose relations are worked out together, which bounds the memory
LEAST_PART = 20  # anchors; a smaller piece of an object has no shape to speak of
