"""The mapping node with stand-in models, whose map builder is held up while the file `hold` is in its folder."""

import runpy
import time
from pathlib import Path

from panogs_ros.mapper import Mapper

integrate = Mapper.integrate


def held_up(*arguments, **options):
    while Path("hold").exists():
        time.sleep(0.05)
    integrate(*arguments, **options)


Mapper.integrate = held_up
runpy.run_path(str(Path(__file__).with_name("node_with_fakes.py")))
