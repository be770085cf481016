# The likely objects of the map. One that is no longer listed has merged with another, vanished or become unlikely.

std_msgs/Header header   # the map's frame, and the stamp of the last scan in the map
Instance[] instances
