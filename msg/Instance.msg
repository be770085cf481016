# One object of the map, in the frame of the header that comes with it.

uint32 id                           # stays the same as the map grows; 0 only for a room or an area that a query gives
uint16 class_id                     # see /panogs/classes
string label                        # the class's name
float32 score                       # the chance that it is what its label says, or what the query asks for
geometry_msgs/Pose pose             # the centre and heading of its box
geometry_msgs/Vector3 size          # the box's sides along the pose's axes, in metres
geometry_msgs/Vector3 velocity      # metres a second; zero for an object at rest
uint32 points                       # how many points of the map belong to it
builtin_interfaces/Time last_seen   # the stamp of the last scan that showed it
