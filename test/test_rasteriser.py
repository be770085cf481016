from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from gsplat.cuda import _torch_impl
from scipy.spatial.transform import Rotation

from panogs_ros.core.camera import Camera
from panogs_ros.core.geometry import invert, rigid, transform
from panogs_ros.splatting.frustum import lens_and_pose
from panogs_ros.splatting.gaussians import Gaussians
from panogs_ros.splatting.projection import BLUR, project
from panogs_ros.splatting.rasteriser import GsplatDrawing, draw, render
from panogs_ros.splatting.table import unpack

CAMERA = Camera("test", 75, 50, 60.0, 55.0, 35.2, 26.1)  # not whole tiles or blocks
POSE = rigid(Rotation.from_rotvec([0.3, -0.5, 0.2]).as_matrix(), [0.4, -0.2, 1.0])
SCENES = {
    "small": {"count": 300, "sigma": 0.05},
    "opaque and deep": {"count": 600, "sigma": 0.6, "logit": 6.0},
    "large and outside": {"count": 60, "sigma": 0.8, "spread": 1.5, "logit": -1.0},
}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


def scene(count, sigma, logit=0.0, spread=0.7):
    random = np.random.default_rng(1)
    z = random.uniform(2, 6, (count, 1)) * random.choice([1, -1], (count, 1), p=[0.95, 0.05])
    means = transform(invert(POSE), np.hstack([random.uniform(-spread, spread, (count, 2)) * z, z]))
    shapes = random.normal(size=(count, 4)), random.normal(np.log(sigma), 0.6, (count, 3))
    table = np.hstack([means, *shapes, random.normal(logit, 2, (count, 1)), random.random((count, 3))])
    return torch.tensor(table, dtype=torch.float32)


def gsplat_projection(means, quats, scales, viewmats, Ks):
    covariances, _ = _torch_impl._quat_scale_to_covar_preci(quats, scales, compute_preci=False)
    projected = _torch_impl._fully_fused_projection(means, covariances, viewmats, Ks, CAMERA.width, CAMERA.height)
    return [each[0] for each in projected[:4]]


def plain_rasterization(means, quats, scales, opacities, colors, viewmats, Ks, width, height, **_):
    """gsplat.rasterization in plain autograd: its own projection, then every Gaussian at every pixel."""
    _, centres, z, conics = gsplat_projection(means, quats, scales, viewmats, Ks)
    order = z.argsort()[(z <= 0.01).sum() :]
    y, x = torch.meshgrid(torch.arange(height) + 0.5, torch.arange(width) + 0.5, indexing="ij")
    dx, dy = x[..., None] - centres[order, 0], y[..., None] - centres[order, 1]
    xx, xy, yy = conics[order].T
    alpha = (opacities[order] * torch.exp(-0.5 * (xx * dx * dx + yy * dy * dy) - xy * dx * dy)).clamp(max=0.999)
    alpha = alpha * (alpha >= 1 / 255)
    after = torch.cumprod(1 - alpha, dim=2)
    weights = alpha * after / (1 - alpha) * (after > 1e-4)
    return (weights @ torch.column_stack([colors, z])[order])[None], weights.sum(2)[None, ..., None], {}


def image_and_gradient(method, table):
    drawing = method(table, CAMERA, POSE, BLUR)
    d_image = torch.randn(drawing.image.shape, generator=torch.Generator().manual_seed(0)).to(drawing.image)
    return drawing.image.cpu().double(), drawing.backward(d_image).cpu().double()


def assert_alike(ours, theirs):
    """A pixel on the edge of a threshold may fall either way, so this bounds each channel's error as a whole."""
    assert theirs[0][4].mean() > 0.1
    assert ((ours[0] - theirs[0]).norm(dim=(1, 2)) < 3e-4 * theirs[0].norm(dim=(1, 2))).all()
    assert ((ours[1] - theirs[1]).norm(dim=0) < 3e-3 * theirs[1].norm(dim=0)).all()


@pytest.mark.parametrize("name", SCENES)
def test_kernels_match_plain_autograd_called_as_gsplat_is(name, monkeypatch):
    monkeypatch.setattr("gsplat.rasterization", plain_rasterization)
    table = scene(**SCENES[name])
    assert_alike(image_and_gradient(draw, table), image_and_gradient(GsplatDrawing, table.double()))


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("name", SCENES)
def test_kernels_match_gsplat(name):
    table = scene(**SCENES[name])
    assert_alike(image_and_gradient(draw, table), image_and_gradient(draw, table.cuda()))


def test_only_the_wanted_pixels_are_drawn():
    table, wanted = scene(**SCENES["small"]), np.indices((CAMERA.height, CAMERA.width)).sum(0) % 40 < 25
    whole, part = (draw(table, CAMERA, POSE, wanted=mask).image for mask in (None, wanted))
    torch.testing.assert_close(part, whole * torch.from_numpy(wanted))


def test_narrowing_leaves_out_what_is_hidden_and_hardly_changes_the_gradient():
    table = scene(**SCENES["opaque and deep"])
    drawing = draw(table, CAMERA, POSE)
    d_image = torch.ones_like(drawing.image)
    whole, shown = drawing.backward(d_image), drawing.narrow(0.005)
    np.testing.assert_array_equal(shown, whole[:, 11] > 0.005)  # the gradient of a colour is the share of the image
    narrowed = drawing.backward(d_image)
    assert 0 < shown.mean() < 0.5 and not narrowed[~shown].any()
    assert (narrowed - whole).norm() < 0.01 * whole.norm()


def test_projection_matches_gsplat():
    table = scene(500, 0.2, logit=5.0, spread=1.2)
    splats, boxes = project(table.numpy(), *lens_and_pose(CAMERA, POSE), BLUR)
    matrices = (
        table.new_tensor(POSE[None]),
        table.new_tensor((CAMERA.matrix + np.outer([0.5, 0.5, 0], [0, 0, 1]))[None]),
    )
    radii, centres, z, conics = gsplat_projection(table[:, :3], table[:, 3:7], table[:, 7:10].exp(), *matrices)
    drawn = boxes[:, 1] > 0
    assert 100 < drawn.sum() < 450 and (radii[drawn] > 0).all()
    np.testing.assert_allclose(splats[drawn, :2] + 0.5, centres[drawn], atol=1e-3)
    np.testing.assert_allclose(splats[drawn, 2:5], conics[drawn], rtol=1e-3, atol=1e-5)
    np.testing.assert_allclose(splats[drawn, 9], z[drawn], rtol=1e-5)


def ball(centre, sigma):
    row = [*centre, 1, 0, 0, 0, *np.log([sigma] * 3), 4, 1, 0.5, 0]
    return unpack(np.array([row], np.float32), np.zeros(1, np.int32))


def test_a_gaussian_lands_on_the_pixel_that_the_camera_names():
    centre = np.array([(50 - CAMERA.cx) / CAMERA.fx, (10 - CAMERA.cy) / CAMERA.fy, 1]) * 3
    colour, depth, alpha = render(ball(centre, 0.1), CAMERA, np.eye(4))
    np.testing.assert_allclose(colour[10, 50], np.array([1, 0.5, 0]) / (1 + np.exp(-4)), atol=1e-4)
    assert depth[10, 50] == pytest.approx(3) and depth[40, 10] == alpha[40, 10] == 0


@pytest.mark.parametrize("centre", [(0, 0, 0), (0, 0, 0.02), (0.5, 0, 0.02), (0, 0.6, 0.05), (0, 0, -1), (9, 0, 0.4)])
def test_a_gaussian_at_or_beside_the_camera_does_not_veil_the_view(centre):
    assert render(ball(centre, 0.1), CAMERA, np.eye(4))[2].max() == 0


def test_no_gaussians_give_a_black_image():
    colour, depth, alpha = render(Gaussians.concatenate([]), CAMERA, POSE)
    assert colour.shape == (50, 75, 3) and not (colour.any() or depth.any() or alpha.any())


def test_the_order_of_the_gaussians_changes_nothing():
    gaussians = unpack(scene(200, 0.1).numpy(), np.arange(200, dtype=np.int32))
    halves = Gaussians.concatenate([gaussians.take(gaussians.anchors >= 80), gaussians.take(np.arange(80))])
    np.testing.assert_allclose(render(halves, CAMERA, POSE)[0], render(gaussians, CAMERA, POSE)[0], atol=5e-3)


def test_threads_may_draw_at_once():
    table = scene(2000, 0.1)
    with ThreadPoolExecutor(3) as pool:
        images = list(pool.map(lambda _: draw(table, CAMERA, POSE).image, range(12)))
    assert all(torch.equal(image, images[0]) for image in images)
