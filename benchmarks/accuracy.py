"""Label accuracy with the real models: as it is, with fewer beams, and with each of PanoGS's steps changed.

    python benchmarks/accuracy.py -o out sequences/00 sequences/07 --beams 2 4 --ablations
    python benchmarks/accuracy.py -o out scene0025_00 --truth scans/scene0025_00 --stride 20 --ablations

Labels do not depend on the Gaussians, so those are not fitted. An ablation labels the same views again.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from panogs_ros import Config, Mapper, PanopticMap, load_config, open_source
from panogs_ros.core.groups import grouping
from panogs_ros.evaluation.evaluator import evaluate
from panogs_ros.export.scan_labels import write_scan_labels
from panogs_ros.mapping.segmented_map import segment_map
from panogs_ros.models.loading import load_models

MLP = {"language.hidden": (128, 512)}
NO_FIELD = "fused features, no field"
ABLATIONS = {
    "graph cut alone": {"panoptic.affinity": "none"},
    "edges from features": {"panoptic.affinity": "feature"},
    "edges from KL divergence": {"panoptic.affinity": "kl"},
    "cut without language": {"panoptic.language_weight": 0, "panoptic.min_cosine": -1},
    NO_FIELD: {},
    "10% of the feature cloud": {"language.share": 0.1},
    "32 components": {"language.components": 32},
    "10 components": {"language.components": 10},
    "MLP, codes of 10": MLP | {"language.code_length": 10},
    "MLP, codes of 4": MLP | {"language.code_length": 4},
}


def thinned(sequence: Path, step: int, copy: Path) -> Path:
    """Copies a SemanticKITTI sequence with every `step`-th beam. A new beam begins where the azimuth passes zero."""
    for folder in ("velodyne", "labels"):
        (copy / folder).mkdir(parents=True)
    for name in ("image_2", "calib.txt", "poses.txt", "times.txt"):
        (copy / name).symlink_to((sequence / name).resolve())
    for scan in (sequence / "velodyne").glob("*.bin"):
        points, labels = np.fromfile(scan, "<f4").reshape(-1, 4), f"labels/{scan.stem}.label"
        azimuths = np.arctan2(points[:, 1], points[:, 0])
        kept = np.r_[0, (azimuths[:-1] < 0) & (azimuths[1:] >= 0) & (np.diff(azimuths) < 1)].cumsum() % step == 0
        points[kept].tofile(copy / "velodyne" / scan.name)
        np.fromfile(sequence / labels, "<u4")[kept].tofile(copy / labels)
    return copy


def ablated(mapper: Mapper, map_: PanopticMap, config: Config, field: bool) -> PanopticMap:
    """Labels the mapper's views again under other settings, with or without the language `field`."""
    atlas = mapper.builder.atlas
    current = segment_map(atlas.active, atlas.instance_ids, config)
    submap = current.submap(atlas.active.splats.gaussians(), config.language)
    if not field:
        codes = grouping(submap.segments, np.sqrt(submap.evidence)) @ current.fused.codes
        vars(submap)["regions"] = replace(submap.regions, codes=codes)
    return PanopticMap(replace(map_.contents, submaps=(*map_.contents.submaps[:-1], submap)), map_.encoder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenes", nargs="+", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--truth", nargs="+", type=Path, help="for ScanNet: each scene's labelled mesh")
    parser.add_argument("--quality", default="best")
    parser.add_argument("--stride", type=int, default=1)
    parser.add_argument("--beams", nargs="+", type=int, default=[], metavar="STEP")
    parser.add_argument("--ablations", action="store_true")
    args = parser.parse_args()
    settings = {"quality": args.quality, "classes": "scannet" if args.truth else "semantickitti"}
    settings |= {"input.stride": args.stride, "splatting.steps": 0, "splatting.final_passes": 0}
    config = load_config(None, settings)
    models, rows = load_models(config), {}

    def run(name: str, scene: Path, truth: Path, ablations: dict[str, dict]) -> None:
        source, mapper = open_source(scene, config=config), Mapper(config, models=models)
        for frame in source:
            mapper.add(frame)
        map_ = mapper.finish()
        for row, changes in ({name: None} | ablations).items():
            changed = load_config(None, settings | (changes or {}))
            result = map_ if changes is None else ablated(mapper, map_, changed, field=row != NO_FIELD)
            result.save(folder := args.output / row.replace(" ", "_") / scene.name)
            if not args.truth:
                write_scan_labels(result, source, folder)
            rows.setdefault(row, []).append((folder, truth))

    for scene, truth in zip(args.scenes, args.truth or args.scenes, strict=True):
        run("default", scene, truth, ABLATIONS if args.ablations else {})
        for step in args.beams:
            copy = thinned(scene, step, args.output / f"input_{step}" / scene.name)
            run(f"1 beam in {step}", copy, copy, {})
    columns = ("miou", "pq", "prq_things", "prq_stuff")
    print(f"{'':28}", *(f"{column:>10}" for column in columns))
    for row, pairs in rows.items():
        scores = evaluate(pairs, only=["labels"])["labels"]["present"]
        print(f"{row:28}", *(f"{scores[column] or 0:10.1f}" for column in columns))


if __name__ == "__main__":
    main()
