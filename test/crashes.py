"""Cuts runs short, in forks of one warm process. Usage: crashes.py FOLDER. It prints JSON."""

import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from fakes import FakeEncoder, fake_models
from scenes import Replayed, quick_config, small_street

from panogs_ros import InputError, PanopticMap, pipeline
from panogs_ros.checkpoints import checkpointer
from panogs_ros.simulation import Lidar
from panogs_ros.store.folder import holds_map

KILLS = 20
STREET = Replayed(small_street(24, image_size=(96, 64), lidar=Lidar(16, 240), speed=12))
CONFIG = quick_config(**{"mapping.lidar_range": 10, "splatting.steps": 0, "splatting.final_passes": 0})


def run(output, **options):
    return pipeline.run(STREET, output, CONFIG, scan_labels=True, models=fake_models(), **options)


def survey(output):
    """Opens the map, and reads all of it."""
    if not holds_map(output):
        return None
    known = PanopticMap.load(output, FakeEncoder())
    assert len(known.cloud().points) and known.query("tree") is not None
    return {"scans": len(known.trajectory.stamps), "submaps": len(known.contents.submaps)}


def processor_seconds(pid):
    """By these, the kills fall alike on a busy machine and on an idle one."""
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")


def kills(folder, seconds):
    """Each kill hits a run that goes on from what the last one left, or a new one once that is finished."""
    random, left, number = np.random.default_rng(0), [], 0
    while len(left) < KILLS:
        output = folder / f"killed{number}"
        child = multiprocessing.get_context("fork").Process(target=run, args=[output], kwargs={"resume": True})
        child.start()
        allowed = random.uniform(0, seconds)
        while child.is_alive() and processor_seconds(child.pid) < allowed:
            child.join(0.003)
        child.kill()
        child.join()
        assert child.exitcode in (0, -9)
        if child.exitcode:
            left.append([number, survey(output)])
        if not child.exitcode or len(left) == KILLS:
            run(output, resume=True)
            number += 1
    return left


def full_disk(folder):
    """Each attempt has a little more room than the last. Run it in a mount namespace."""
    (folder / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=20m", "tmpfs", folder / "disk"], check=True)
    output, ballast, left = folder / "disk/out", folder / "disk/ballast", []
    ballast.write_bytes(bytes(shutil.disk_usage(ballast.parent).free - 20_000))
    step = sum(path.stat().st_size for path in (folder / "unbroken").rglob("*")) // 4
    while True:
        try:
            run(output, resume=True)
        except InputError as error:
            left.append([str(error), survey(output)])
            with ballast.open("r+b") as file:
                file.truncate(ballast.stat().st_size - step)
        else:
            shutil.copytree(output, folder / "finished")
            return left


def main(folder):
    checkpointer.PERIOD = 0.2
    run(folder / "unbroken")
    start = time.process_time()
    run(folder / "warm")
    print(json.dumps({"kills": kills(folder, time.process_time() - start), "full disk": full_disk(folder)}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
