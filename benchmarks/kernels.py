"""Times the rasteriser alone, and the graph cut with its clustering."""

from itertools import islice

import numpy as np
import torch

from benchmarks import inputs
from benchmarks.figures import Figure, Job, milliseconds
from panogs_ros import Config, Mapper, load_config, open_source
from panogs_ros.core.camera import Camera
from panogs_ros.core.geometry import invert, rigid
from panogs_ros.language.fusion import fuse
from panogs_ros.mapping.active import ActiveMap
from panogs_ros.panoptic.segmentation import segment
from panogs_ros.splatting.frustum import in_frustum
from panogs_ros.splatting.rasteriser import draw
from panogs_ros.splatting.table import pack
from panogs_ros.voxels.anchors import AnchorGrid

CAMERA = Camera("benchmark", 640, 480, 500.0, 500.0, 319.5, 239.5)
SCATTERED = [(10_000, 5.0, None), (100_000, 1.5, None), (100_000, 3.0, 50)]  # count, sigma in px, target in ms
_GAUSSIANS, _TARGET = 100_000, 50  # how many of the map's are drawn, and the target in ms
_ANCHORS, _CUT_TARGET = 82_000, 250  # how many are segmented, and the target in ms
_SCANS = 30


def measure(job: Job) -> list[Figure]:
    figures = []
    for count, sigma, target in SCATTERED:
        took = rasterising(scattered(count, sigma, job.seed), np.eye(4), job.device)
        figures.append(Figure(f"rasteriser, {count} scattered Gaussians of {sigma} px", took, "ms", at_most=target))
    config = load_config(None, {"quality": "balanced", "device": job.device})
    active, camera_from_map = start_of_drive(job, config)
    table = in_view(active, camera_from_map)
    took = rasterising(table, camera_from_map, job.device)
    figures.append(Figure(f"rasteriser, {len(table)} Gaussians of the drive's map", took, "ms", at_most=_TARGET))
    return [*figures, _segmenting(active, config)]


def rasterising(table: np.ndarray, camera_from_map: np.ndarray, device: str) -> float:
    """Milliseconds to project, sort, draw and back-propagate at 640x480, with nothing left out."""
    on_device, d_image = torch.from_numpy(table).to(device), torch.randn(5, CAMERA.height, CAMERA.width, device=device)
    return milliseconds(lambda: draw(on_device, CAMERA, camera_from_map).backward(d_image)[0, 0].item(), repeats=21)


def scattered(count: int, sigma: float, seed: int) -> np.ndarray:
    """Round Gaussians in random order all over the image, with opacities from 0.1 to 0.9."""
    random = np.random.default_rng(seed)
    z = random.uniform(2, 10, (count, 1))
    xy = random.uniform(-0.5, 0.5, (count, 2)) * (CAMERA.width, CAMERA.height) * z / CAMERA.fx
    log_scales = np.log(sigma * z / CAMERA.fx).repeat(3, axis=1)
    opacities = random.uniform(0.1, 0.9, (count, 1))
    columns = xy, z, random.normal(size=(count, 4)), log_scales, np.log(opacities / (1 - opacities))
    return np.hstack([*columns, random.random((count, 3))]).astype(np.float32)


def start_of_drive(job: Job, config: Config) -> tuple[ActiveMap, np.ndarray]:
    """The map of the first scans, and camera_from_map of the first image."""
    mapper, cameras = Mapper(config), []
    for scan in filter(None, map(mapper.locate, islice(open_source(inputs.drive(job), config=config), _SCANS))):
        mapper.integrate(scan)
        cameras += scan.world_from_cameras
    world_from_map = rigid(translation=mapper.finish().origin)
    return mapper.builder.atlas.active, invert(cameras[0]) @ world_from_map


def in_view(active: ActiveMap, camera_from_map: np.ndarray) -> np.ndarray:
    """The nearest of the map's Gaussians in the view. They are the largest on the image, and so cost most."""
    gaussians = active.splats.gaussians()
    rows = in_frustum(gaussians.means, np.exp(gaussians.log_scales.max(1)), CAMERA, camera_from_map)
    nearest = np.argsort(gaussians.means[rows] @ camera_from_map[2, :3])[:_GAUSSIANS]
    return pack(gaussians.take(np.sort(rows[nearest])))


def _segmenting(active: ActiveMap, config: Config) -> Figure:
    """Times the step from anchors with fused features to segments, objects and parts."""
    anchors, grid = active.grid.anchors, AnchorGrid(active.grid.voxel)
    middle = anchors.points[np.concatenate([seen.anchors for seen in active.observations])].mean(0)
    chosen = np.sort(np.argsort(np.linalg.norm(anchors.points - middle, axis=1))[:_ANCHORS])
    numbers = np.full(len(anchors), -1, np.int32)
    numbers[chosen] = grid.merge(anchors.take(chosen))
    views = [seen.renumbered(numbers) for seen in active.observations]
    fused = fuse(views, len(grid), config.language.components)
    took = milliseconds(
        lambda: segment(grid.anchors.points, grid.surface(), fused, views, grid.voxel, config.panoptic), repeats=5
    )
    name = f"neighbours, graph cut and clustering, {len(grid)} Gaussians and {len(views)} views"
    return Figure(name, took, "ms", at_most=_CUT_TARGET)
