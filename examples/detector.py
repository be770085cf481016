#!/usr/bin/env python3
"""Maps a recording with a closed-set detector in place of the open-vocabulary models.

    python examples/detector.py drive.bag out

DETR finds COCO's classes, and SAM outlines what is in each of its boxes. One class serves as both of the mapper's
models: its masks are the detections, and its "language" has one axis for each class, and one for everything else.
It needs the package transformers: pip install ".[models]".
"""

import argparse
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import torch
from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

from panogs_ros import Models, SamMasker, Thresholds, load_config, open_source, pipeline
from panogs_ros.models.protocols import Prompter

CHECKPOINT = "facebook/detr-resnet-50"
LEAST_SCORE = 0.7
HEIGHT, SAM_SIZE = 480, 512  # pixels that the two networks see
MEAN, DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
# The checkpoint names its ResNet as the package timm does. With these names, transformers' own ResNet loads it.
RESNET_NAMES = {
    r"model\.conv1\.": "model.embedder.embedder.convolution.",
    r"model\.bn1\.": "model.embedder.embedder.normalization.",
    r"downsample\.0": "shortcut.convolution",
    r"downsample\.1": "shortcut.normalization",
    **{rf"layer{n + 1}\.": f"encoder.stages.{n}.layers." for n in range(4)},
    **{rf"\.conv{n + 1}\.": f".layer.{n}.convolution." for n in range(3)},
    **{rf"\.bn{n + 1}\.": f".layer.{n}.normalization." for n in range(3)},
}


class Detector:
    """An `ImageTextEncoder` and a `MaskModel` in one."""

    name, device = CHECKPOINT, "cpu"
    # The classes' axes are at right angles, so a cosine is about the share of a region that has the class.
    thresholds = Thresholds(faint=0.3, faint_thing=0.3, plain=0.9, sharpness=10)

    def __init__(self) -> None:
        config = DetrConfig.from_pretrained(CHECKPOINT)
        config.backbone_config = ResNetConfig(out_features=["stage4"])
        self._detr = DetrForObjectDetection.from_pretrained(CHECKPOINT, config=config, key_mapping=RESNET_NAMES)
        self._sam = SamMasker(load_config().panoptic.masker)
        self.classes = {name: number for number, name in config.id2label.items() if name != "N/A"}
        self._background, self._unknown = config.num_labels, config.num_labels + 1
        self._axes = np.eye(config.num_labels + 2, dtype=np.float32)
        self._detect_once = lru_cache(4)(self._detect)  # The mapper asks twice about each image.

    def warm_up(self) -> None:
        """There is no text model to load."""

    def embed_texts(self, texts: Sequence[str], brief: bool = False) -> np.ndarray:
        """A text that is not one of the detector's classes matches nothing."""
        return self._axes[[self.classes.get(text.lower(), self._unknown) for text in texts]]

    def tokens(self, pixels: np.ndarray, rows: int, spots: np.ndarray | None = None) -> torch.Tensor:
        masks, classes, _ = self._detect_once(pixels.tobytes(), pixels.shape)
        labels = np.full(masks.shape[1:], self._background)
        for mask, number in sorted(zip(masks, classes, strict=True), key=lambda pair: -pair[0].sum()):
            labels[mask] = number  # A small thing goes on top of a large one.
        return torch.from_numpy(self._axes[labels])

    def crop_tokens(self, crops: Sequence[np.ndarray]) -> torch.Tensor:
        """For second looks at objects. A run of the detector for each is slow, so `main` turns them off."""
        return torch.stack([self.tokens(cv2.resize(crop, (224, 224)), 1) for crop in crops])

    def describe(self, means: torch.Tensor) -> np.ndarray:
        return torch.nn.functional.normalize(means).numpy()

    def open(self, pixels: np.ndarray, size: int) -> Prompter:
        masks, _, scores = self._detect_once(pixels.tobytes(), pixels.shape)
        masks, scores = np.r_[masks, ~masks.any(0)[None]], np.r_[scores, 1]  # The rest is one more mask.

        def prompt(points: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
            x, y = (points * masks.shape[:0:-1]).astype(int).T
            best = (masks[:, y, x] * scores[:, None]).argmax(0)[:, None]
            return torch.from_numpy(masks[best]) * 16.0 - 8, torch.from_numpy(scores[best]).float()

        return prompt

    @torch.inference_mode()
    def _detect(self, data: bytes, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Gives [M, h, w] masks, and their classes and scores."""
        pixels = np.frombuffer(data, np.uint8).reshape(shape)
        image = (cv2.resize(pixels, (round(HEIGHT * shape[1] / shape[0]), HEIGHT)) - MEAN) / DEVIATION
        found = self._detr(torch.from_numpy(image).float().permute(2, 0, 1)[None])
        scores, classes = found.logits[0].softmax(1)[:, :-1].max(1)
        sure = scores > LEAST_SCORE
        boxes = found.pred_boxes[0, sure].numpy()  # centre and size, as fractions of the image
        # SAM offers three masks at each box's centre. The one that fills the box best is cut to the box.
        offers = self._sam.open(pixels, SAM_SIZE)(np.r_[boxes[:, :2], [[0.5, 0.5]]])[0][:-1].numpy() > 0
        grid = np.dstack(np.meshgrid(*((np.arange(side) + 0.5) / side for side in offers.shape[:1:-1])))
        inside = (abs(grid - boxes[:, None, None, :2]) <= boxes[:, None, None, 2:] / 2).all(3)[:, None]
        overlaps = (offers & inside).sum((2, 3)) / (offers | inside).sum((2, 3)).clip(1)
        masks = (offers & inside)[np.arange(len(boxes)), overlaps.argmax(1)]
        return masks, classes[sure].numpy(), scores[sure].numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description="Maps a recording with DETR's masks and classes.")
    parser.add_argument("recording", type=Path)
    parser.add_argument("output", type=Path)
    arguments, detector = parser.parse_args(), Detector()
    config = load_config(None, {"classes": ", ".join(detector.classes), "language.looks": "0"})
    source = open_source(arguments.recording, config=config)
    result = pipeline.run(source, arguments.output, config, models=Models(encoder=detector, masker=detector))
    for instance in result.instances():
        print(f"{instance.label:16} {instance.score:.2f} at {np.round(instance.center, 1).tolist()}")


if __name__ == "__main__":
    main()
