"""A view to optimise against, and its loss.

The loss is a sum over pixels: colour under the view's own exposure, relative depth where the scan has a point, and a
pull towards opacity. Pixels far from every point of the scan do not count, so nothing is drawn out to paint the sky.
Its gradient is written out, which takes a third of the passes over the image that autograd would.
"""

import cv2
import numpy as np
import torch

from panogs_ros.config.splatting import SplattingSettings
from panogs_ros.core.vectors import row_of, serial
from panogs_ros.core.view import MUCH_BETTER, View
from panogs_ros.splatting.adam import LARGEST
from panogs_ros.splatting.frustum import in_frustum, lens_and_pose
from panogs_ros.splatting.pool import Pool
from panogs_ros.splatting.projection import NEAR, to_camera
from panogs_ros.splatting.rasteriser import ByGsplat, ByKernels, draw
from panogs_ros.splatting.table import MEAN, OPACITY
from panogs_ros.splatting.target import Target

_FADE = 1.0  # of the opacity's logit, for each scan that passed through a Gaussian
_OPAQUE = 0.2  # the weight of the pull towards opacity
_NEUTRAL_EXPOSURE = 1.5  # the weight of the pull towards gain 1 and bias 0, without which the map's colours drift
_SATURATED = 250  # of 255; such a pixel may be drawn any brighter
_TRACE = 0.1  # of alpha
_WORTHWHILE = 0.25  # of a view's pixels
_COLOUR_KNEE, _DEPTH_KNEE = 0.3, 0.05  # Huber's loss is quadratic up to these errors
_SLIGHT = 0.005  # pixels; a Gaussian that makes up less of the picture is left out until the next survey
_SURVEY_EVERY = 4  # steps on one keyframe


class TrainingView:
    def __init__(self, view: View, gain: np.ndarray, settings: SplattingSettings, device: torch.device) -> None:
        self.settings, self.camera_from_map = settings, view.camera_from_map
        self._worth = view.worth
        self.target = target = Target.of(view, settings.pixels)
        self._pixels, self._depth, self._counted, self._farthest = (
            torch.from_numpy(each).to(device)
            for each in (target.pixels.transpose(2, 0, 1).copy(), target.depth, target.counted, target.farthest)
        )
        self._projection = torch.tensor(target.camera.matrix @ view.camera_from_map[:3], dtype=torch.float32).to(device)
        self.gain = torch.tensor(gain, dtype=torch.float32, device=device).view(3, 1, 1)  # pixel = gain * colour + bias
        self.bias = torch.zeros_like(self.gain)
        self._rows, self._met = np.zeros(0, np.int32), 0  # those in view, of the pool's first so many
        self._showing, self._steps = self._rows, 0  # most rows in view are hidden, and only a survey draws those

    def is_much_poorer_than(self, view: View) -> bool:
        """Whether a view from the same camera is so much better exposed that it should replace this one."""
        return view.camera.name == self.target.camera.name and view.worth >= MUCH_BETTER * self._worth

    def rows(self, pool: Pool) -> np.ndarray:
        """The pool's rows in this view. Tethered Gaussians stay in or out of it, so only new ones need a look."""
        if self._met < len(pool):
            homes, sigmas = pool.homes[self._met :], pool.spacings[self._met :] * LARGEST.max()
            new = self._met + in_frustum(homes, sigmas, self.target.camera, self.camera_from_map)
            if len(new):
                self._meet(pool, new)
                self._rows, self._showing = (
                    np.concatenate([old, new], dtype="i4") for old in (self._rows, self._showing)
                )
            self._met = len(pool)
        return self._rows

    def exclude(self, pool: Pool, leaving: np.ndarray) -> bool:
        """Stops counting the pixels that show some rows, or they would be painted on whatever lies behind those.

        Says whether enough is left to be worth a step.
        """
        rows = self.rows(pool)
        if (lost := rows[leaving[rows]]).size:
            image = self._draw(pool.select(lost)).image
            self._counted = self._counted & ((image[4] < _TRACE) | (image[3] > image[4] * self._farthest))
        return self._counted.sum().item() > _WORTHWHILE * self.target.counted.sum()

    def renumber(self, kept: np.ndarray, ranks: np.ndarray) -> None:
        """Follows the pool as it keeps only some rows."""
        self._rows, self._showing = (ranks[rows[kept[rows]]] for rows in (self._rows, self._showing))
        self._met = int(np.count_nonzero(kept[: self._met]))

    def move(self, device: torch.device) -> None:
        vars(self).update({name: each.to(device) for name, each in vars(self).items() if torch.is_tensor(each)})

    def error(self, pool: Pool) -> np.ndarray:
        """[H, W, 1], the colour error where it counts."""
        self.rows(pool)
        image = self._draw(pool.select(self._showing)).image
        return (self._residual(image).abs().mean(0) * self._weights(image))[..., None].cpu().numpy()

    def gradient(self, pool: Pool) -> tuple[torch.Tensor, torch.Tensor]:
        """Gives the rows in view and the loss's [V, 14] gradient for them. The exposure takes its own step."""
        every, survey = self.rows(pool), self._steps % _SURVEY_EVERY == 0
        rows = every if survey else self._showing
        table = pool.select(rows)
        drawing = self._draw(table)
        image, d_image = drawing.image, torch.empty(drawing.image.shape, device=pool.device)
        self._showing, self._steps = rows[drawing.narrow(_SLIGHT)], self._steps + 1
        weights, inverse = self._weights(image), self._depth.sign().div_(self._depth.clamp(min=0.1))
        d_colour = torch.mul(self._slope(self._residual(image), _COLOUR_KNEE), weights, out=d_image[:3])
        self._expose(image[:3, ::4, ::4], d_colour[:, ::4, ::4])
        # Against the depth times alpha, so that the loss asks nothing of a pixel's coverage.
        too_far = torch.addcmul(image[3], image[4], self._depth, value=-1).mul_(inverse)
        self._slope(too_far, _DEPTH_KNEE).mul_(weights).mul_(self.settings.depth_weight)
        torch.mul(too_far, inverse, out=d_image[3])
        torch.add(too_far.neg_(), weights, alpha=-_OPAQUE, out=d_image[4])
        # Adam takes full steps on a faint gradient too. So a Gaussian that shows only by its rim must get none, or it
        # would give up its own colour to suit its neighbours' pixels.
        return pool.send(rows), drawing.backward(d_image).mul_(self._at_centres(table, weights))

    def _at_centres(self, table: torch.Tensor, image: torch.Tensor) -> torch.Tensor:
        """[V, 1]: the value of an [H, W] image at each Gaussian's centre, or at the nearest pixel of its border."""
        u, v, z = torch.addmm(self._projection[:, 3:], self._projection[:, :3], table[:, MEAN].T)
        z, (height, width) = z.clamp_(min=NEAR), image.shape
        columns, rows = u.div_(z).clamp_(0, width - 1).round_(), v.div_(z).clamp_(0, height - 1).round_()
        return image.take(torch.add(columns.long(), rows.long(), alpha=width))[:, None]

    def _meet(self, pool: Pool, rows: np.ndarray) -> None:
        """Fades what the scan passed through, and colours what this view shows and no later one has."""
        target, optics = self.target, lens_and_pose(self.target.camera, self.camera_from_map)
        passed, shown = _compare(rows, pool.homes, pool.spacings, target.nearest, target.farthest, *optics)
        if passed.any() and not self.settings.freeze_positions:
            pool.table[pool.send(rows[passed]), OPACITY] -= _FADE
        if len(grey := rows[shown & np.isinf(pool.seen_from[rows])]):
            pool.paint(grey, target.pixels, self.gain.cpu().numpy().ravel(), target.camera, self.camera_from_map)

    def _draw(self, table: torch.Tensor) -> ByKernels | ByGsplat:
        return draw(table, self.target.camera, self.camera_from_map, self.target.blur, self.target.counted)

    def _weights(self, image: torch.Tensor) -> torch.Tensor:
        """Where the scan met something well before the map, the picture shows a thing that has moved on."""
        moved, (height, width) = self._counted & (image[3] > self._farthest), self.target.around.shape
        # A sliver is an edge that the map has yet to learn. A patch has a rim, which `farthest` hides.
        moved = _dilate(~_dilate(~moved, height, width), 2 * height - 1, 2 * width - 1)
        return (self._counted & ~moved).float()

    def _residual(self, image: torch.Tensor) -> torch.Tensor:
        residual = self._pixels.float().mul_(-1 / 255).addcmul_(image[:3], self.gain).add_(self.bias)
        return residual.masked_fill_((self._pixels >= _SATURATED) & (residual > 0), 0)

    def _slope(self, errors: torch.Tensor, knee: float) -> torch.Tensor:
        """The loss's derivative, in place."""
        return errors.sign_() if self.settings.loss == "l1" else errors.div_(knee).clamp_(-1, 1)

    def _expose(self, colour: torch.Tensor, d_colour: torch.Tensor) -> None:
        rate = self.settings.rates.exposure
        d_gain, d_bias = (2 * each.mean((1, 2), keepdim=True) for each in (d_colour * colour, d_colour))
        self.gain -= 4 * rate * (d_gain + _NEUTRAL_EXPOSURE * (self.gain - 1))
        self.bias -= 0.25 * rate * (d_bias + 16 * _NEUTRAL_EXPOSURE * self.bias)


def _dilate(mask: torch.Tensor, height: int, width: int) -> torch.Tensor:
    """By an odd window. A GPU keeps the mask, and on the CPU OpenCV is many times faster."""
    if mask.is_cuda:
        return _by_pooling(mask, height, width)
    return torch.from_numpy(cv2.dilate(mask.numpy().view(np.uint8), np.ones((height, width), np.uint8)).view(bool))


def _by_pooling(mask: torch.Tensor, height: int, width: int) -> torch.Tensor:
    return torch.max_pool2d(mask[None].float(), (height, width), 1, (height // 2, width // 2))[0] > 0


@serial
def _compare(
    rows: np.ndarray,
    homes: np.ndarray,
    spacings: np.ndarray,
    nearest: np.ndarray,
    farthest: np.ndarray,
    lens: tuple,
    pose: tuple,
) -> tuple[np.ndarray, np.ndarray]:
    """Says of each row whether it lies before the measured surface, and whether on it."""
    fx, fy, cx, cy, width, height = lens
    before, on = np.zeros(len(rows), np.bool_), np.zeros(len(rows), np.bool_)
    for i, row in enumerate(rows):
        x, y, z = to_camera(pose, row_of(homes, row))
        u, v = fx * x / z + cx + 0.5, fy * y / z + cy + 0.5
        if 0 <= u < width and 0 <= v < height:
            before[i] = z + spacings[row] < nearest[int(v), int(u)]
            on[i] = not before[i] and z < farthest[int(v), int(u)]
    return before, on
