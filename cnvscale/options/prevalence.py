"""The value of `--prevalence`: one population prevalence for all traits, or one for each."""

from collections.abc import Collection, Mapping
from typing import Annotated

from pydantic import BeforeValidator, Field, WithJsonSchema

from cnvscale.errors import InputError, format_suggestion
from cnvscale.options.fields import InputForm, to_tuple

_ALL_TRAITS = "*"
"""The key of a `--prevalence` that names no trait."""


def _parse_prevalences(value: object) -> object:
    if isinstance(value, Mapping):
        return value
    items = (item.rpartition("=") for text in to_tuple(() if value is None else value) for item in str(text).split(","))
    return {trait.strip() or _ALL_TRAITS: number.strip() for trait, _, number in items}


Prevalences = Annotated[
    dict[str, Annotated[float, Field(gt=0, lt=1)]],
    BeforeValidator(_parse_prevalences),
    WithJsonSchema({"type": ["number", "object", "string", "array"]}),
    InputForm("float | PairsInput", "append"),
]


def get_prevalence(prevalences: Mapping[str, float], trait: str) -> float | None:
    """Return the stated prevalence of a trait, whose name may differ in case, or None."""
    by_name = {name.lower(): value for name, value in prevalences.items()}
    return prevalences.get(trait) or by_name.get(trait.lower()) or by_name.get(_ALL_TRAITS)


def validate_prevalence_traits(
    prevalences: Mapping[str, float], binary_traits: Collection[str], skipped_traits: Collection[str] = ()
) -> None:
    """Raise InputError if `prevalences` names a trait that is in neither collection."""
    known = {name.lower() for name in (*binary_traits, *skipped_traits, _ALL_TRAITS)}
    for name in (name for name in prevalences if name.lower() not in known):
        suggestion = format_suggestion(name, binary_traits) or " Remove it."
        raise InputError(f"--prevalence names {name!r}, which is not a binary trait of --trait.{suggestion}")
