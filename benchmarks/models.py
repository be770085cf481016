"""Times the 2D models on one view of the drive, against forward passes of the same sizes in transformers."""

from collections.abc import Callable

import numpy as np
import torch
import transformers

from benchmarks import inputs
from benchmarks.figures import Figure, Job, milliseconds
from panogs_ros import Config, load_config, open_source
from panogs_ros.models.checkpoint import locate
from panogs_ros.models.loading import load_models


def measure(job: Job) -> list[Figure]:
    pixels = next(image.pixels for frame in open_source(inputs.drive(job)) for image in frame.images)
    figures = []
    for quality in ("fast", "balanced"):
        config = load_config(None, {"quality": quality, "device": job.device})
        stock, ours = _stock(config, pixels), _ours(config, pixels)
        for model in stock:
            figures += [
                Figure(f"{model}, {quality}, transformers in float32", stock[model], "ms"),
                Figure(f"{model}, {quality}, ours, skipping nothing", ours[model], "ms"),
            ]
    return figures


def _ours(config: Config, pixels: np.ndarray) -> dict[str, float]:
    models, points = load_models(config), np.random.default_rng(0).random((config.panoptic.prompts, 2))
    return _timed(
        lambda: models.encoder.tokens(pixels, config.language.tiles),
        lambda: models.masker.open(pixels, config.panoptic.mask_size)(points)[1],
    )


@torch.inference_mode()
def _stock(config: Config, pixels: np.ndarray) -> dict[str, float]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    rows, size, device = config.language.tiles, config.panoptic.mask_size, config.device
    encoder = transformers.SiglipVisionModel.from_pretrained(locate(config.language.encoder).folder).to(device)
    columns, side = max(1, round(rows * pixels.shape[1] / pixels.shape[0])), encoder.config.image_size
    tiles = torch.randn(rows * columns, 3, side, side, device=device)
    masker = transformers.Sam2Model.from_pretrained(locate(config.panoptic.masker).folder).to(device)
    masker.backbone_feature_sizes = [[size // stride] * 2 for stride in (4, 8, 16)]
    masker.prompt_encoder.image_embedding_size = masker.backbone_feature_sizes[-1]
    image = torch.randn(1, 3, size, size, device=device)
    points = size * torch.rand(1, config.panoptic.prompts, 1, 2, device=device)
    return _timed(lambda: encoder(tiles).last_hidden_state, lambda: masker(image, input_points=points).iou_scores)


def _timed(*passes: Callable[[], torch.Tensor]) -> dict[str, float]:
    """Times each pass. Reading the result waits for the GPU, and the median leaves out the first, slow call."""
    times = (milliseconds(lambda run: run().sum().item(), run, repeats=3) for run in passes)
    return dict(zip(("SigLIP 2", "SAM 2.1"), times, strict=True))
