"""Users' own image-text encoders, and the revisions by which their weights are told apart."""

import resource
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from fakes import FakeMasker
from random_models import WORDS, save_with_tokenizer, shaken
from scenes import quick_config, small_street

from panogs_ros import InputError, Mapper, PanopticMap
from panogs_ros.config.language import LanguageSettings
from panogs_ros.models.checkpoint import PINNED, locate, same_model
from panogs_ros.models.encoder import PretrainedEncoder
from panogs_ros.models.loading import Models
from panogs_ros.models.transformers_towers import TransformersTowers

DEFAULT = LanguageSettings().encoder
TOWER = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT = TOWER | {"vocab_size": len(WORDS), "max_position_embeddings": 8, "bos_token_id": None, "eos_token_id": 4}
PIXELS = np.random.default_rng(0).integers(0, 256, (64, 128, 3), np.uint8)


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    for module in ("models.encoder", "models.checkpoint"):
        monkeypatch.setattr(f"panogs_ros.{module}.CACHE", tmp_path / "cache")


def saved(kind, folder, seed=0):
    vision = TOWER | {"patch_size": 16} | ({} if kind == "siglip2" else {"image_size": 64})
    config = transformers.AutoConfig.for_model(kind, text_config=TEXT, vision_config=vision)
    model = shaken(transformers.AutoModel.from_config(config), seed)
    return model, str(save_with_tokenizer(model, folder, "</s>" if kind == "clip" else "<pad>"))


def mapper(encoder, start=None):
    return Mapper(quick_config(), models=Models(encoder, FakeMasker(), torch.device("cpu")), start=start)


def mapped(encoder):
    run = mapper(encoder)
    for frame in small_street(2):
        run.add(frame)
    return run.finish()


@pytest.mark.parametrize("kind", ["clip", "siglip2"])
def test_a_checkpoint_that_needs_transformers_makes_a_map_that_opens_and_answers(kind, tmp_path):
    model, folder = saved(kind, tmp_path / "model")
    mapped(PretrainedEncoder(folder)).save(tmp_path / "map")
    known = PanopticMap.load(tmp_path / "map")
    width = model.config.projection_dim if kind == "clip" else TOWER["hidden_size"]
    assert known.contents.submaps[0].regions.basis.shape[1] == width
    assert known.relabel("a, red, car").cloud().labels.max() <= 3
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, padding_side="right")
    words = tokenizer(["a photo of a car."], padding="max_length", truncation=True, max_length=8, return_tensors="pt")
    expected = model.get_text_features(input_ids=words["input_ids"]).pooler_output[0]
    assert known.encoder.embed_texts(["car"], brief=True)[0] @ (expected / expected.norm()).numpy() > 0.995


def test_clip_s_patches_are_in_reading_order_and_in_the_space_of_its_texts(tmp_path):
    model, folder = saved("clip", tmp_path)
    vision, encoder = model.vision_model, PretrainedEncoder(folder)
    mean, deviation = torch.tensor(
        [transformers.image_utils.OPENAI_CLIP_MEAN, transformers.image_utils.OPENAI_CLIP_STD]
    )
    image = ((torch.from_numpy(PIXELS[:, 64:]) / 255 - mean) / deviation).permute(2, 0, 1)[None]
    states, last = vision(image, output_hidden_states=True).hidden_states[-2][0, 1:], vision.encoder.layers[-1]
    alone = last.self_attn(last.layer_norm1(states)[:, None])[0][:, 0]  # Attention over one token is its value.
    expected = torch.nn.functional.normalize(model.visual_projection(vision.post_layernorm(alone))).numpy()
    assert (encoder.describe(encoder.tokens(PIXELS, 1)[:, 4:].flatten(0, 1)) * expected).sum(1).min() > 0.995


def test_the_extra_is_named_where_transformers_is_missing(tmp_path, monkeypatch):
    _, folder = saved("clip", tmp_path)
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match=r"\[models\]"):
        PretrainedEncoder(folder).load()


def test_weights_that_change_under_their_name_are_never_mixed(tmp_path):
    _, folder = saved("siglip", tmp_path / "model")
    mapped(before := PretrainedEncoder(folder)).save(tmp_path / "map")
    shutil.copytree(folder, tmp_path / "copy")
    saved("siglip", tmp_path / "model", seed=1)
    after = PretrainedEncoder(folder)
    assert before.embed_texts(["car"])[0] @ after.embed_texts(["car"])[0] < 0.9
    with pytest.raises(InputError, match="have changed"):
        PanopticMap.load(tmp_path / "map", after).query("pallet")
    with pytest.raises(InputError, match="have changed"):
        mapper(after, PanopticMap.load(tmp_path / "map"))
    copy = PretrainedEncoder(str(tmp_path / "copy"))
    assert PanopticMap.load(tmp_path / "map", copy).encoder is copy


def test_the_default_models_are_fetched_at_their_pinned_revisions(monkeypatch, tmp_path):
    asked, folder = [], saved("siglip", tmp_path / PINNED[DEFAULT])[1]
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda _, revision, **__: asked.append(revision) or folder)
    assert locate(DEFAULT).name == PretrainedEncoder(DEFAULT).name == f"{DEFAULT}@{asked[0]}"
    assert quick_config().panoptic.masker in PINNED
    assert same_model(DEFAULT, PretrainedEncoder(DEFAULT).name) and not same_model(DEFAULT, f"{DEFAULT}@{'0' * 40}")


@pytest.mark.models
def test_siglip_2_s_weights_give_the_same_through_transformers():
    ours, theirs = (
        PretrainedEncoder(DEFAULT, int8=False),
        TransformersTowers(locate(DEFAULT, ("tokenizer_config.json",)), "cpu"),
    )
    pixels = next(iter(small_street(1, image_size=(384, 384)))).images[0].pixels
    features = [each.describe(each.tokens(pixels, 1).mean(0)) for each in (ours, theirs)]
    assert (features[0] * features[1]).sum(1).min() > 0.98
    assert ours.embed_texts(["red car"], brief=True)[0] @ theirs.embed(["a photo of a red car."])[0] > 0.99


@pytest.mark.models
def test_too_little_memory_for_the_models_is_a_message(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (3 * 2**30,) * 2)

    command = [sys.executable, "-c", "from panogs_ros.cli import main; main()", "prepare"]
    run = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit, check=False)
    assert run.returncode == 1 and "panogs: Memory ran out" in run.stderr and "Traceback" not in run.stderr
