"""The encoder's quick look at small crops."""

import numpy as np
import torch
import transformers
from random_models import shaken

from panogs_ros.models.checkpoint import locate
from panogs_ros.models.siglip import VisionTower


def test_a_crop_s_values_do_not_depend_on_the_other_crops(tmp_path):
    tower = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.SiglipConfig(text_config=tower, vision_config=tower | {"image_size": 48, "patch_size": 4})
    shaken(transformers.SiglipModel(config)).save_pretrained(tmp_path)
    vision, random = VisionTower(locate(str(tmp_path)), "cpu", int8=True), np.random.default_rng(0)
    crops = [random.integers(0, 256, (*shape, 3), np.uint8) for shape in ((20, 90), (64, 64), (1, 1))]
    together = vision.crop_tokens(crops)
    assert together.shape == (3, 8, 8, 32)
    torch.testing.assert_close(vision.crop_tokens(crops[1:2])[0], together[1], atol=0.02, rtol=0.02)
    assert (together[0] - together[1]).abs().max() > 0.2
