"""Small checkpoints with random weights, in the form that transformers saves."""

import json

import torch
from tokenizers import Tokenizer, models, pre_tokenizers

WORDS = ["<pad>", "a", "red", "car", "</s>"]


def shaken(model, seed=0):
    """Biases and position embeddings start at zero, which would hide a mistake in them."""
    torch.manual_seed(seed)
    for parameter in model.parameters():
        spread = parameter[0].numel() ** -0.5 if parameter.dim() > 1 else 0.1
        parameter.requires_grad_(False).add_(spread * torch.randn_like(parameter))
    return model.eval()


def save_with_tokenizer(model, folder, padding="<pad>"):
    """As in the published files, only SigLIP 2's padding stands in tokenizer.json too."""
    model.save_pretrained(folder)
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, WORDS[0]))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    if padding == WORDS[0]:
        tokenizer.enable_padding()
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"pad_token": padding, "unk_token": WORDS[0], "tokenizer_class": "TokenizersBackend"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder
