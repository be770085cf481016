"""Compares a map with the labelled vertices of a ScanNet or Replica scene."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from panogs_ros.config.documents import read_json
from panogs_ros.errors import InputError
from panogs_ros.evaluation.classes import Classes, table
from panogs_ros.evaluation.output import NothingToScoreError, Output
from panogs_ros.evaluation.overlaps import Labels, Overlaps
from panogs_ros.evaluation.scene import Scene, confidence_bins
from panogs_ros.ingest.cloud_files import read_columns, read_points
from panogs_ros.language.vocabulary import load_vocabulary

REACH = 0.1  # metres from a true vertex to the map's point that labels it


@dataclass(frozen=True, eq=False)
class Mesh:
    """The vertices of a ground-truth mesh, with their classes and instances."""

    vocabulary: str
    points: np.ndarray  # [N, 3]
    labels: np.ndarray  # [N] the vocabulary's ids; any other is unlabelled
    instances: np.ndarray  # [N]


def read_mesh(folder: Path) -> Mesh | None:
    """Reads the labelled mesh in a folder, or gives None if there is none."""
    for pattern, read in _LAYOUTS.items():
        if file := next(folder.glob(pattern), None):
            try:
                mesh = read(file)
            except (KeyError, TypeError, ValueError, EOFError) as error:
                raise InputError(f"The labels beside {file} are damaged ({error!r}). Download them again.") from error
            if not len(mesh.points) == len(mesh.labels) == len(mesh.instances):
                raise InputError(f"The files beside {file} differ in their number of vertices. Download them again.")
            return mesh
    return None


def compare_mesh(output: Output, mesh: Mesh, classes: Classes) -> Scene:
    """Gives each true vertex the label of the map's nearest point, and counts the overlaps."""
    if not output.has_cloud:
        raise NothingToScoreError(f"{output.path} has no panoptic.ply. Name the output folder of `panogs map`.")
    labels, instances, confidences = output.nearest(mesh.points, REACH)
    if not labels.any():
        raise InputError(
            f"No label of {output.path} is within {REACH} m of the true mesh. Map the scene with its own poses."
        )
    truth = classes.lookup()[np.where((mesh.labels > 0) & (mesh.labels <= 0xFFFF), mesh.labels, 0)]
    predicted = classes.lookup(output.vocabulary)[labels]
    true_ids, ids = np.unique(mesh.instances, return_inverse=True)[1], instances.astype(np.int64)
    sides = (Labels(kinds, own * classes.things[kinds], own) for kinds, own in ((truth, true_ids), (predicted, ids)))
    return Scene(classes, True, output.scores, [Overlaps.count(*sides)], confidence_bins(truth, predicted, confidences))


def _arrays(file: Path) -> Mesh:
    """Reads a ScanNet scene in the form that Pointcept prepares."""
    points, labels, instances = (np.load(file.with_name(f"{name}.npy")) for name in ("coord", "segment20", "instance"))
    return Mesh("scannet", points, labels.ravel().astype(np.int64) + 1, instances.ravel())


def _scannet(file: Path) -> Mesh:
    """Reads ScanNet's own files, in which an object is a list of the mesh's segments."""
    scene = file.name.removesuffix("_vh_clean_2.labels.ply")
    segments = read_json(file.with_name(f"{scene}_vh_clean_2.0.010000.segs.json"))["segIndices"]
    objects = read_json(file.with_name(f"{scene}.aggregation.json"))["segGroups"]
    owners = {segment: entry["objectId"] for entry in objects for segment in entry["segments"]}
    *axes, labels = read_columns(file, *"xyz", "label")
    instances = np.array([owners.get(segment, -1) for segment in segments])
    return Mesh("scannet", np.column_stack(axes), _ids("scannet", labels.tolist()), instances)


def _replica(file: Path) -> Mesh:
    """Reads Replica's own files. They label faces, so a vertex takes the object of one of its faces."""
    points = read_points(file)
    faces, objects = read_columns(file, "vertex_indices", "object_id", element="face")
    instances = np.full(len(points), -1)
    instances[np.concatenate(faces)] = np.repeat(objects, [len(face) for face in faces])
    names = {entry["id"]: entry["class_name"] for entry in read_json(file.with_name("info_semantic.json"))["objects"]}
    return Mesh("replica", points, _ids("replica", [names.get(number, "") for number in instances.tolist()]), instances)


def _replica_arrays(file: Path) -> Mesh:
    """Reads PanoGS's labels for the vertices of NICE-SLAM's ROOM_mesh.ply, which lies beside the folder ROOM."""
    folder = file.resolve().parent
    labels, instances = (np.load(folder / f"{name}_labels_mp21.npy").ravel() for name in ("semantic", "instance"))
    return Mesh("replica", read_points(folder.with_name(f"{folder.name}_mesh.ply")), labels.astype(int) + 1, instances)


def _ids(vocabulary: str, own_names: list[int | str]) -> np.ndarray:
    """Converts the data set's own class names or numbers to the ids of our vocabulary."""
    ids = {c.name: c.id for c in load_vocabulary(vocabulary).classes}
    lookup = {own: ids[name] for name, members in table(vocabulary).mesh.items() for own in members}
    return np.array([lookup.get(own, 0) for own in own_names])


_LAYOUTS: dict[str, Callable[[Path], Mesh]] = {
    "segment20.npy": _arrays,
    "*_vh_clean_2.labels.ply": _scannet,
    "semantic_labels_mp21.npy": _replica_arrays,
    "mesh_semantic.ply": _replica,
    "habitat/mesh_semantic.ply": _replica,
}
