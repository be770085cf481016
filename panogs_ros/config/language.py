"""Settings for language features and the field that stores them."""

from typing import Annotated, Any

from pydantic import Field

from panogs_ros.config.section import Section


class LanguageSettings(Section):
    encoder: str = Field("google/siglip2-base-patch16-384", min_length=1)
    """A SigLIP or CLIP model, by name or folder. `NAME@COMMIT` chooses a revision on Hugging Face."""
    exact: bool = False
    """Otherwise the encoder skips patches far from all anchors, and on an x86 CPU both models see in 8 bits."""
    tiles: int = Field(1, ge=1, le=64)
    """Rows of square tiles that an image is cut into for the encoder; a wide image has more columns."""
    looks: int = Field(10, ge=0, le=1000)
    """So many objects get a second look, in a close crop, for each image that the 2D models see. 0: none."""
    components: int = Field(64, ge=2, le=2048)
    """Features are fused in so many principal components."""
    cells: tuple[Annotated[float, Field(gt=0)], ...] = Field((10, 3), min_length=1, max_length=8)
    """The cell size of each level of tri-planes, in voxels."""
    share: float = Field(1, gt=0, le=1)
    """The share of the fused anchors that the field is fitted to."""
    hidden: tuple[Annotated[int, Field(ge=1)], ...] = ()
    """The widths of an MLP that decodes the field, as in PanoGS. Empty: it is linear, and solved with no training."""
    code_length: int = Field(10, ge=1)
    """The channels of the tri-planes, with an MLP."""
    steps: int = Field(1500, ge=1)
    """Adam steps, with an MLP."""
    rate: float = Field(0.001, gt=0)
    """Adam's rate, with an MLP."""


PRESETS: dict[str, dict[str, Any]] = {
    "fast": {"looks": 5},
    "balanced": {},
    "best": {"components": 96, "exact": True},
}
