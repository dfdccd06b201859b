"""Options of a conditional analysis."""

import re
import zlib
from collections.abc import Sequence
from typing import Annotated

from pydantic import BeforeValidator

from cnvscale.genome.region_strings import is_region_string, parse_region_string, split_regions_and_names
from cnvscale.options.base import Options
from cnvscale.options.fields import InputForm, to_tuple

_MAX_NAME_LENGTH = 80


def _parse_conditions(value: object) -> object:
    if not isinstance(value, int | Sequence):
        return value
    conditions = split_regions_and_names(map(str, to_tuple(value)))
    for region in filter(is_region_string, conditions):
        parse_region_string(region)  # Fail before the cohort is loaded.
    return conditions


class ConditionOptions(Options):
    """Conditioning"""

    condition: Annotated[
        tuple[str, ...], BeforeValidator(_parse_conditions, str | list[str]), InputForm("NamesInput", "append")
    ] = ()
    """What to condition on: regions such as `chr16:29650840-30200773`, recurrent CNVs such as `16p11.2 del`, or sample
    columns. Samples are compared only with those that have the same CNVs there, or the same value."""

    def add_conditions_to_name(self, name: str) -> str:
        """Return a default analysis name that is valid for `--name`, and distinct for each set of conditions."""
        if not self.condition:
            return name
        conditions = " + ".join(sorted(text.replace(",", "") for text in self.condition))
        name += " given " + re.sub(r"[^\w .+-]", "_", conditions).rstrip(" .+-")
        if len(name) <= _MAX_NAME_LENGTH:
            return name
        return f"{name[: _MAX_NAME_LENGTH - 9]} {zlib.crc32(conditions.encode()):08x}"
