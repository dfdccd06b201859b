"""Options of a time-to-event analysis."""

from typing import ClassVar, Self

from pydantic import Field, model_validator

from cnvscale.options.base import Options, Requirement, Requirements
from cnvscale.options.fields import Names

TRAIT_PLACEHOLDER = "{trait}"


class SurvivalOptions(Options):
    """Time to event"""

    exit_time: Names = Field((), max_length=2)
    """The column of the time or date of the event or of censoring, which makes each trait an event for a Cox model.
    With `A,B`, A is the time of the event and B that of censoring. `{trait}` stands for each trait's name."""
    entry_time: str | None = Field(None, min_length=1, coerce_numbers_to_str=True)
    """The column of the time or date after which a sample is at risk. By default, time 0."""

    requirements: ClassVar[Requirements] = (Requirement.from_options(["entry_time"], "exit_time"),)

    def get_time_columns(self, trait: str) -> list[str]:
        """Return a trait's exit columns and then any entry column. Without `--exit-time`, there is none."""
        return [name.replace(TRAIT_PLACEHOLDER, trait) for name in (*self.exit_time, self.entry_time) if name]

    @model_validator(mode="after")
    def _validate_events(self) -> Self:
        if self.exit_time and getattr(self, "quantitative", False):
            raise ValueError(
                "--exit-time needs event columns in --trait, so it cannot be combined with --quantitative."
            )
        if self.exit_time and not getattr(self, "is_two_sided", True):
            raise ValueError("The test of --exit-time is always two-sided. Remove --one-sided.")
        if self.exit_time and getattr(self, "by_sex", False):
            raise ValueError("--by-sex does not support --exit-time. Scan each sex with --where and its own --name.")
        return self
