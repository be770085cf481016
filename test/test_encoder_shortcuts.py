"""The encoder saves time with `brief` texts and with `spots` in images. Neither may change what is found."""

import numpy as np
import pytest
from fakes import FakeEncoder, fake_models
from scenes import quick_config, small_street

from panogs_ros import Mapper, PanopticMap
from panogs_ros.config.language import LanguageSettings
from panogs_ros.language.vocabulary import Vocabulary
from panogs_ros.models.encoder import PretrainedEncoder
from panogs_ros.panoptic.classifier import Classifier
from panogs_ros.query.by_text import TextSearch


@pytest.fixture(params=["fake", pytest.param("real", marks=pytest.mark.models)])
def encoder(request):
    return FakeEncoder() if request.param == "fake" else PretrainedEncoder(LanguageSettings().encoder)


def test_only_the_patches_at_and_beside_a_spot_are_encoded(encoder):
    pixels = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    encoded = encoder.tokens(pixels, 1, np.array([[0.8, 0.3]])).any(-1).numpy()
    row, column = int(0.3 * encoded.shape[0]), int(0.8 * encoded.shape[1])
    assert encoded.sum() == encoded[row - 1 : row + 2, column - 1 : column + 2].sum() == 9


def test_a_brief_text_is_near_the_full_one_and_not_the_same(encoder):
    brief, full = (encoder.embed_texts(["bench"], brief)[0] for brief in (True, False))
    assert 0.95 < brief @ full < 0.999


def test_spots_cover_every_anchor_in_view():
    def features(exact):
        mapper = Mapper(quick_config(**{"language.exact": exact, "splatting.steps": 0}), models=fake_models())
        for frame in frames:
            mapper.add(frame)
        mapper.flush()
        views = mapper.builder.atlas.active.observations
        return np.concatenate([view.features[view.regions[:, 0]] for view in views])  # of each anchor's own patch

    frames = list(small_street(2))
    np.testing.assert_array_equal(features(exact=False), features(exact=True))


def test_only_a_query_is_encoded_briefly(street_output):
    known = PanopticMap.load(street_output, FakeEncoder())
    [submap] = known.contents.submaps

    def briefness(labelling):
        used = labelling.predictions(submap).confidences
        ways = {brief: Classifier(labelling.vocabulary, known.encoder, brief) for brief in (True, False)}
        return [brief for brief, way in ways.items() if np.allclose(way.classify(submap.regions).confidences, used)]

    assert briefness(TextSearch(known).labelling_for("green thing")[0]) == [True]
    assert briefness(known.relabel(Vocabulary.model_validate(["green thing"])).labelling) == [False]
