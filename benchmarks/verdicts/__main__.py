"""Maps spoiled and sound recordings with the real models, and counts how often the verdict is right.

    python -m benchmarks.verdicts -o verdicts sequences/{00,02,04,07,01,05,09} --room scene0025_00 truth/scene0025_00

Simulated recordings are always included. Each result is saved in the folder at once, and a later run skips it.
"""

import argparse
import json
import logging
import sys
from pathlib import Path

from benchmarks.verdicts.cases import recordings
from benchmarks.verdicts.scoring import run, settings
from benchmarks.verdicts.summary import summarise
from panogs_ros.models.loading import load_models


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.verdicts", None, __doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sequences", nargs="*", type=Path, help="SemanticKITTI sequences, with labels")
    parser.add_argument("--room", nargs=2, type=Path, default=(), metavar=("SCENE", "TRUTH"), help="a ScanNet scene")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a folder for the results")
    parser.add_argument("--shard", nargs=2, type=int, default=(1, 1), metavar=("K", "N"), help="part K of N, from 1")
    options = parser.parse_args()
    (shard, shards), models, files = options.shard, None, {}
    if not 1 <= shard <= shards:
        parser.error("--shard takes a number from 1 to N, and then N.")
    options.output.mkdir(parents=True, exist_ok=True)
    logging.getLogger("panogs").setLevel(logging.ERROR)
    for number, (name, load, cases) in enumerate(recordings(options.sequences, options.room)):
        files |= {(name, case.name): options.output / f"{name}; {case.name}.json" for case in cases}
        waiting = [case for case in cases if not files[name, case.name].exists()]
        if number % shards != shard - 1 or not waiting:
            continue
        scene, models = load(), models or load_models(settings())
        for case in waiting:
            result, file = run(scene, case, models), files[name, case.name]
            file.with_suffix(".part").write_text(json.dumps(result, indent=1))
            file.with_suffix(".part").replace(file)
            columns = "verdict", "causes", "miou", "path error", "cpu seconds"
            print(f"{name}; {case.name}:", *(result[column] for column in columns), file=sys.stderr)
    print(*summarise({key: json.loads(file.read_text()) for key, file in files.items() if file.exists()}), sep="\n")


if __name__ == "__main__":
    main()
