"""PanoGS's tables (Zhai et al., 2025) by its protocol, beside the published figures.

    python benchmarks/paper.py scannet ScanNet/scans -o out
    python benchmarks/paper.py replica Replica --truth replica_v1 -o out

A scene that is already in the output folder is only scored.
"""

import argparse
import json
import re
import sys
from functools import cache
from pathlib import Path

import numpy as np
from plyfile import PlyData, PlyElement

from panogs_ros import InputError, load_config, open_source, pipeline
from panogs_ros.config.loading import parse_assignments
from panogs_ros.evaluation.evaluator import evaluate
from panogs_ros.evaluation.meshes import Mesh, read_mesh
from panogs_ros.evaluation.text import MEANS, table
from panogs_ros.models.loading import load_models

PROTOCOL = Path(__file__).resolve().parents[1] / "config" / "panogs_paper.yaml"
STRIDES = {"scannet": 20, "replica": 10}
FIGURES = ("miou", "prq_things", "prq_stuff", "macc")
PUBLISHED = {
    "scannet": {
        "scene0000_00": (41.72, 28.53, 37.59),
        "scene0062_00": (73.25, 36.86, 45.53),
        "scene0070_00": (46.98, 36.45, 25.59),
        "scene0097_00": (59.50, 42.06, 43.68),
        "scene0140_00": (51.76, 55.31, 32.47),
        "scene0200_00": (45.21, 21.04, 34.15),
        "scene0347_00": (58.43, 20.00, 41.07),
        "scene0400_00": (46.55, 25.84, 45.26),
        "scene0590_00": (40.19, 32.94, 29.71),
        "scene0645_00": (43.76, 40.96, 26.26),
    },
    "replica": {
        "room0": (73.81, 53.15, 10.60),
        "room1": (72.88, 17.03, 31.40),
        "room2": (73.65, 56.62, 41.60),
        "office0": (46.71, 54.21, 17.28),
        "office1": (24.89, 23.58, 29.97),
        "office2": (57.46, 44.81, 56.87),
        "office3": (56.91, 39.73, 20.99),
        "office4": (42.33, 47.00, 37.03),
    },
}
PUBLISHED_MEANS = {"scannet": (50.7, 33.84, 36.22, 70.2), "replica": (56.1, 42.0, 30.7, 67.5)}


def find_truth(root: Path, scene: str) -> tuple[Path, Mesh]:
    """Finds a scene's labelled mesh. Replica's own download spells room0 as room_0."""
    for folder in (root / scene, root / re.sub(r"(\d)$", r"_\1", scene)):
        if mesh := read_mesh(folder):
            return folder, mesh
    raise InputError(f"{root / scene} holds no labelled mesh. Name the folder of the scenes' labels with --truth.")


def run(args: argparse.Namespace) -> str:
    """Maps and scores the scenes, and gives the table."""
    published = PUBLISHED[args.dataset]
    scenes = args.scenes or list(published)
    truths = {scene: find_truth(args.truth or args.root, scene) for scene in scenes}  # before hours of mapping
    settings = {"classes": args.dataset, "input.stride": STRIDES[args.dataset]} | parse_assignments(args.set)
    models = cache(lambda: load_models(load_config(PROTOCOL, settings)))
    args.output.mkdir(parents=True, exist_ok=True)
    for scene, (_, mesh) in truths.items():
        cloud, report = args.output.resolve() / f"{scene}.ply", args.output / scene / "report.json"
        config = load_config(PROTOCOL, settings | {"mapping.init_cloud": str(cloud)})
        if not report.exists():
            # The mapper gets the vertices' places, and none of their labels.
            PlyData([PlyElement.describe(np.rec.fromarrays(mesh.points.T, names="x,y,z"), "vertex")]).write(cloud)
            pipeline.run(open_source(args.root / scene, config=config), args.output / scene, config, models=models())
        elif json.loads(report.read_bytes())["settings"] != config.model_dump(mode="json"):
            raise InputError(f"{report.parent} was mapped with other settings. Name another folder with -o.")
    result = evaluate([(args.output / scene, folder) for scene, (folder, _) in truths.items()], only=["labels"])
    (args.output / "scores.json").write_text(json.dumps(result, indent=2))
    ours = {scene: scores["labels"]["present"] for scene, scores in zip(truths, result["scenes"], strict=True)}
    ours["mean"] = result["labels"]["mean_of_scenes"]
    theirs = published | ({"mean": PUBLISHED_MEANS[args.dataset]} if truths.keys() == published.keys() else {})
    rows = {}
    for name, figures in ours.items():
        rows[name] = figures
        if name in theirs:
            rows[f"{name}, published"] = dict(zip(FIGURES, theirs[name], strict=False))
    return table(args.dataset, MEANS, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", choices=list(STRIDES))
    parser.add_argument("root", type=Path, help="holds a folder for each scene")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--truth", type=Path, help="holds a folder of labels for each scene, if ROOT does not")
    parser.add_argument("--scenes", nargs="+", help="in place of the paper's")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="changes the protocol")
    try:
        print(run(parser.parse_args()))
    except (InputError, OSError) as error:
        parser.exit(2, f"{Path(sys.argv[0]).name}: {error}\n")


if __name__ == "__main__":
    main()
