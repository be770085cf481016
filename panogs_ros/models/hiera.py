"""SAM 2.1's image encoder, for images of any size in steps of 32 pixels."""

from typing import Any

from torch import Tensor
from torch.nn.functional import conv2d, gelu, interpolate, max_pool2d

from panogs_ros.models.weights import Weights, attend

_STRIDE = 4


class Hiera:
    def __init__(self, weights: Weights) -> None:
        trunk, settings = weights.at("vision_encoder.backbone"), weights.settings["vision_config"]["backbone_config"]
        self._embedding = trunk["patch_embed.projection.weight"], trunk["patch_embed.projection.bias"]
        self._places, self._window_places = trunk["pos_embed"], trunk["pos_embed_window"]
        blocks = enumerate(trunk.each("blocks"))
        self._stages = [
            [_Block(*next(blocks), stage, stage > 0 and place == 0, settings) for place in range(count)]
            for stage, count in enumerate(settings["blocks_per_stage"])
        ]
        # The two fine levels pass through two linear layers in a row, which make one.
        neck, self._necks = weights.without_int8().at("vision_encoder.neck.convs"), []
        for level in range(2):
            inner, outer = neck.at(3 - level), weights.at(f"mask_decoder.conv_s{level}")
            narrow = outer["weight"].flatten(1)
            self._necks.append(neck.layer(narrow @ inner["weight"].flatten(1), narrow @ inner["bias"] + outer["bias"]))
        self._necks += [neck.dense("1"), neck.dense("0")]
        self._no_memory = weights["no_memory_embedding"]

    def __call__(self, image: Tensor) -> list[Tensor]:
        """Takes a normalised [H, W, 3] image to its [h, w, C] features at strides 4, 8 and 16."""
        weight, bias = self._embedding
        states = conv2d(image.to(weight).permute(2, 0, 1)[None], weight, bias, _STRIDE, weight.shape[-1] // 2)
        repeats = [size // self._window_places.shape[-1] for size in states.shape[2:]]
        states += interpolate(self._places, states.shape[2:], mode="bicubic") + self._window_places.tile(repeats)
        states, levels = states[0].permute(1, 2, 0).contiguous(), []
        for stage, neck in zip(self._stages, self._necks, strict=True):
            for block in stage:
                states = block(states)
            levels.append(neck(states))
        coarse = levels[2] + levels[3].repeat_interleave(2, 0).repeat_interleave(2, 1)
        return [*levels[:2], coarse + self._no_memory]


class _Block:
    """The first of each later stage halves the image, and still has the windows of the stage before."""

    def __init__(self, number: int, weights: Weights, stage: int, halves: bool, settings: dict[str, Any]) -> None:
        whole = number in settings["global_attention_blocks"]
        self._window = 0 if whole else settings["window_size_per_stage"][stage - halves]
        self._heads = settings["num_attention_heads_per_stage"][stage]
        self._norms = weights.norm("layer_norm1"), weights.norm("layer_norm2")
        self._shortcut = weights.dense("proj") if halves else None
        self._inputs, self._output = weights.dense("attn.qkv"), weights.dense("attn.proj")
        self._padding = weights["attn.qkv.bias"]  # what the model's padding with zeros comes to
        self._widen, self._narrow = weights.dense("mlp.proj_in"), weights.dense("mlp.proj_out")

    def __call__(self, states: Tensor) -> Tensor:
        normal, (height, width, _) = self._norms[0](states), states.shape
        size = (self._window, self._window) if self._window else (height, width)
        rows, columns = -(-height // size[0]), -(-width // size[1])
        inputs = self._inputs(normal)
        if height % size[0] or width % size[1]:
            inputs, inner = self._padding.repeat(rows * size[0], columns * size[1], 1), inputs
            inputs[:height, :width] = inner
        windows = inputs.reshape(rows, size[0], columns, size[1], -1).transpose(1, 2).flatten(0, 1)
        queries, keys, values = windows.chunk(3, -1)
        if self._shortcut:
            states, queries = _halved(self._shortcut(normal)[None])[0], _halved(queries)
        mixed = attend(queries.flatten(1, 2), keys.flatten(1, 2), values.flatten(1, 2), self._heads)
        mixed = mixed.reshape(rows, columns, *queries.shape[1:]).transpose(1, 2).flatten(2, 3).flatten(0, 1)
        states = self._output(mixed[: states.shape[0], : states.shape[1]]).add_(states)
        return self._narrow(gelu(self._widen(self._norms[1](states)))).add_(states)


def _halved(images: Tensor) -> Tensor:
    """[B, H, W, C]"""
    return max_pool2d(images.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)
