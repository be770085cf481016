"""The two pretrained 2D models."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import torch

from panogs_ros.config import Config
from panogs_ros.config.language import LanguageSettings
from panogs_ros.core.device import choose_devices
from panogs_ros.core.run_stats import RunStats
from panogs_ros.errors import as_memory_error
from panogs_ros.models.checkpoint import same_model
from panogs_ros.models.encoder import PretrainedEncoder
from panogs_ros.models.protocols import ImageTextEncoder, MaskModel
from panogs_ros.models.sam import SamMasker

_CPU = torch.device("cpu")


@dataclass(frozen=True, eq=False)
class Models:
    """The 2D models of a run. Give it to `Mapper` to use your own, or to share them between runs."""

    encoder: ImageTextEncoder
    masker: MaskModel
    device: torch.device = _CPU  # where the Gaussians are fitted; the models know their own

    def with_encoder(self, settings: LanguageSettings) -> "Models":
        """These models with the encoder that the settings name. It is loaded only if it is another one."""
        if same_model(settings.encoder, self.encoder.name):
            return self
        return replace(self, encoder=_load_encoder(settings, self.encoder.device))


def load_models(config: Config, stats: RunStats | None = None) -> Models:
    """Loads the models that the settings name, on the device that they ask for."""
    stats = stats or RunStats()
    device, splatting_device = choose_devices(config.device, stats)
    with as_memory_error(), ThreadPoolExecutor(1) as beside:
        loading = beside.submit(SamMasker, config.panoptic.masker, device, not config.language.exact)
        encoder, masker = _load_encoder(config.language, device), loading.result()
    stats.chosen |= {"encoder": encoder.name, "masker": masker.name}
    return Models(encoder, masker, splatting_device)


def _load_encoder(settings: LanguageSettings, device: torch.device | str) -> PretrainedEncoder:
    encoder = PretrainedEncoder(settings.encoder, device, not settings.exact)
    encoder.load()
    return encoder
