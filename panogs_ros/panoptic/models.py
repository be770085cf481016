"""The two pretrained 2D models."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import torch

from panogs_ros.config import Config
from panogs_ros.config.language import LanguageSettings
from panogs_ros.errors import as_memory_error
from panogs_ros.language.encoder import Encoder
from panogs_ros.networks.checkpoint import same_model
from panogs_ros.panoptic.masker import Masker
from panogs_ros.sensing.ledger import Ledger
from panogs_ros.splatting.device import choose_devices


@dataclass(frozen=True, eq=False)
class Models:
    encoder: Encoder
    masker: Masker
    device: torch.device  # where the Gaussians are fitted; the models know their own

    def with_encoder(self, settings: LanguageSettings) -> "Models":
        """These models with the encoder that the settings name. It is loaded only if it is another one."""
        if same_model(settings.encoder, self.encoder.name):
            return self
        return replace(self, encoder=_load_encoder(settings, self.encoder.device))


def load_models(config: Config, ledger: Ledger | None = None) -> Models:
    """Loads the models that the settings name, on the device that they ask for."""
    ledger = ledger or Ledger()
    device, splatting_device = choose_devices(config.device, ledger)
    with as_memory_error(), ThreadPoolExecutor(1) as beside:
        loading = beside.submit(Masker, config.panoptic.masker, device, not config.language.exact)
        encoder, masker = _load_encoder(config.language, device), loading.result()
    ledger.chosen |= {"encoder": encoder.name, "masker": masker.name}
    return Models(encoder, masker, splatting_device)


def _load_encoder(settings: LanguageSettings, device: torch.device | str) -> Encoder:
    encoder = Encoder(settings.encoder, device, not settings.exact)
    encoder.load()
    return encoder
