"""The mapping node with stand-in models, which ignores the clock while the file `steady` is in its folder.

A live map depends a little on when snapshots are taken, and on pauses in the input, which a busy machine causes too.
Maps that are compared are made without either.
"""

import math
import runpy
from pathlib import Path

from panogs_ros.nodes import subscribers
from panogs_ros.nodes.session import MappingSession

poll, quiet, is_due = subscribers.Subscribers.poll, subscribers.QUIET, MappingSession._refresh_is_due


def poll_steadily(self):
    subscribers.QUIET = math.inf if Path("steady").exists() else quiet
    poll(self)


subscribers.Subscribers.poll = poll_steadily
MappingSession._refresh_is_due = lambda self: is_due(self) and not Path("steady").exists()
runpy.run_path(str(Path(__file__).with_name("node_with_fakes.py")))
