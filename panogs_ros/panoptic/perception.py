"""Runs the 2D models on a view, and lifts what they say on to its anchors."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from torch.nn.functional import interpolate

from panogs_ros.config import Config
from panogs_ros.core.camera import Camera
from panogs_ros.core.groups import unit
from panogs_ros.core.upright import Turn
from panogs_ros.core.view import View
from panogs_ros.language.observation import Observation
from panogs_ros.models.loading import Models
from panogs_ros.panoptic.masks import find_masks
from panogs_ros.voxels.visibility import Visibility

_MID_GREY = 0.5
_HIGHLIGHTS = 200  # of 255; a picture whose brightest parts are darker is underexposed, and is scaled up to this
_LAST = 0.9999  # of an image's side
_SPOTS = 4096  # enough to hit every patch


@dataclass(frozen=True, eq=False)
class ImageRegions:
    """The regions of an image are its masks, and then its patches."""

    features: np.ndarray  # [R, D] float16 unit vectors
    patches: np.ndarray  # [V] the region of each anchor's patch
    objects: np.ndarray  # [V] the largest mask over it, or -1
    parts: np.ndarray  # [V] the smallest
    best: np.ndarray  # [V] the surest


def perceive(view: View, visibility: Visibility, segments: np.ndarray, models: Models, config: Config) -> ImageRegions:
    """`segments` numbers the sight's anchors, and shows where to prompt."""
    pixels, visibility = _as_shown(view, visibility)
    # A turned picture has empty corners, and must not lose detail to them.
    prompt = models.masker.open(pixels, round(config.panoptic.mask_size * np.sqrt(pixels.size / view.pixels.size)))
    masks, qualities = find_masks(
        prompt, visibility, segments, pixels.shape[1] / pixels.shape[0], config.panoptic.prompts
    )
    tokens = _tokens(view, pixels, visibility.pixels, models, config)
    values = tokens.flatten(0, 1)
    cover = interpolate(torch.from_numpy(masks).to(values)[:, None], tokens.shape[:2], mode="area").flatten(1)
    cover *= values.any(1)
    means = cover @ values / cover.sum(1, keepdim=True).clamp(min=1e-6)
    used, patches = np.unique(_patches(visibility, tokens), return_inverse=True)
    features = models.encoder.describe(torch.cat([means, values[used]])).astype(np.float16)
    order = np.argsort(masks.sum((1, 2)))
    layerings = order, order[::-1], np.argsort(qualities)
    return ImageRegions(
        features, len(masks) + patches, *(visibility.sample(_paint(masks, layering)) for layering in layerings)
    )


def perceive_movers(
    view: View, visibility: Visibility, things: np.ndarray, models: Models, config: Config
) -> ImageRegions:
    """Looks only at the strip of the image with a few things that need no masks, as `things` numbers the anchors."""
    pixels, visibility = _as_shown(view, visibility)
    (height, width, _), (low, high) = pixels.shape, (visibility.pixels.min(0), visibility.pixels.max(0))
    span = min(width, max(height, round((high[0] - low[0]) * width) + 2))
    left = int(np.clip((high[0] + low[0]) / 2 * width - span / 2, 0, width - span))
    visibility = replace(visibility, pixels=(visibility.pixels * (width / span, 1) - (left / span, 0)).clip(0, _LAST))
    # A thing alone is hard to tell, so all beside and below it is shown too.
    context = np.random.default_rng(0).uniform((0, low[1]), _LAST, (_SPOTS, 2))
    tokens = _tokens(view, pixels[:, left : left + span], np.r_[context, visibility.pixels], models, config)
    cover = np.zeros((things.max() + 1, tokens.shape[0] * tokens.shape[1]), np.float32)
    np.add.at(cover, (things, _patches(visibility, tokens)), 1)
    means = torch.from_numpy(unit(cover, 1)).to(tokens) @ tokens.flatten(0, 1)
    return ImageRegions(models.encoder.describe(means).astype(np.float16), things, *np.full((3, len(things)), -1))


def lift(image_regions: ImageRegions, rows: slice, anchors: np.ndarray, weights: np.ndarray) -> Observation:
    """For some `rows` of the sight. An anchor's feature is the mean of its patch's, best mask's and largest mask's."""
    patches, objects, best = image_regions.patches[rows], image_regions.objects[rows], image_regions.best[rows]
    regions = np.column_stack([patches, *(np.where(mask < 0, patches, mask) for mask in (objects, best))])
    used, regions = np.unique(regions.ravel(), return_inverse=True)
    regions = regions.reshape(len(patches), 3).astype(np.int32)
    return Observation(
        image_regions.features[used], anchors.astype(np.int32), weights, regions, objects, image_regions.parts[rows]
    )


def _as_shown(view: View, visibility: Visibility) -> tuple[np.ndarray, Visibility]:
    """The view's picture as the models get it, bright and upright, and where the sight's anchors are in that."""
    pixels, spots = upright_and_bright(view.pixels, view.camera, view.camera_from_map[:3, 2], visibility.pixels)
    return pixels, replace(visibility, pixels=spots)


def upright_and_bright(
    pixels: np.ndarray, camera: Camera, up: np.ndarray, spots: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A picture as the models get it, and where its [N, 2] `spots` then are, as fractions of the width and height."""
    pixels = _brighten(pixels)
    if not (turn := Turn.upright(camera, up)):
        return pixels, spots
    places = turn.places(spots * (camera.width, camera.height) - 0.5) + 0.5
    return turn.picture(pixels), (places / (turn.camera.width, turn.camera.height)).clip(0, _LAST).astype(np.float32)


def _tokens(view: View, pixels: np.ndarray, spots: np.ndarray, models: Models, config: Config) -> torch.Tensor:
    """`language.tiles` tiles span the view's shorter side, however the `pixels` that were made from it are turned."""
    rows = max(1, round(config.language.tiles * len(pixels) / min(view.camera.width, view.camera.height)))
    return models.encoder.tokens(pixels, rows, None if config.language.exact else spots)


def _patches(visibility: Visibility, tokens: torch.Tensor) -> np.ndarray:
    return visibility.sample(np.arange(tokens.shape[0] * tokens.shape[1]).reshape(tokens.shape[:2]))


def _paint(masks: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The last mask over each pixel, or -1."""
    image = np.full(masks.shape[1:], -1, np.int32)
    for number in order:
        image[masks[number]] = number
    return image


def _brighten(pixels: np.ndarray) -> np.ndarray:
    """Lifts a dark image's median towards mid grey: the models have seen few deep shadows."""
    sample = pixels[::8, ::8]
    gain = max(1, _HIGHLIGHTS / max(np.percentile(sample, 99), 1))
    median = np.clip(gain * np.median(sample) / 255, 0.01, _MID_GREY)
    gamma = max(0.5, np.log(_MID_GREY) / np.log(median))
    return cv2.LUT(pixels, np.rint(255 * np.linspace(0, gain, 256).clip(0, 1) ** gamma).astype(np.uint8))
