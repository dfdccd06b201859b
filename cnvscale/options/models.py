"""The option that selects the copy-number models of a scan."""

from pydantic import field_validator

from cnvscale.options.base import Options
from cnvscale.options.fields import Names

MODEL_TYPES = {"del": "DEL", "dup": "DUP", "homozygous": "HOMDEL", "any": "ANY", "mirror": "MIRROR", "dosage": "DOSAGE"}
"""Each model's `type` in results. Rows are in this order, in which the simpler of two equal models comes first."""
DEFAULT_TYPES = "DEL", "DUP"
COPY_NUMBER_TYPES = frozenset({"HOMDEL", "DOSAGE"})


class ModelOptions(Options):
    """Copy-number models"""

    models: Names = ("del", "dup")
    """The genotypes to test under one `p_fwer`: `del`, `dup`, `mirror` (deletion -1, duplication +1), `any` (either
    type), `dosage` (copies less those expected), `homozygous` (no copy left), or `all`."""

    @property
    def model_types(self) -> tuple[str, ...]:
        """The `type` of each requested model."""
        return tuple(MODEL_TYPES[name] for name in self.models)

    @field_validator("models")
    @classmethod
    def _validate_models(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        by_type = {value.lower(): name for name, value in MODEL_TYPES.items()}
        requested = {by_type.get(name.lower(), name.lower()) for name in names}
        if not requested or requested - {*MODEL_TYPES, "all"}:
            raise ValueError(f"choose from {', '.join(MODEL_TYPES)} and all")
        return tuple(name for name in MODEL_TYPES if requested & {name, "all"})
