"""Options of `meta-analyze`."""

from typing import Annotated

from pydantic import Field

from cnvscale.options.base import RunOptions
from cnvscale.options.fields import Fraction, InputForm, Names, OutputStore, Sources
from cnvscale.options.names import NameOptions


class MetaAnalyzeOptions(RunOptions, NameOptions):
    """Combine the summaries of several cohorts, whose samples cannot be pooled."""

    command_name = "meta-analyze"
    positional = ("summaries",)
    study_order = 3

    summaries: Annotated[Sources, InputForm("StoreInput | Sequence[StoreInput]", "extend")] = Field(min_length=1)
    """The files or directories that `export --format summary` wrote, or a cohort's results store."""
    out: OutputStore = None
    """The directory of the results store."""
    trait: Names = ()
    """The traits to combine, as in `A,B`, or glob patterns. By default, all."""
    analysis: Names = ()
    """The cohorts' analyses to combine, as in `scan,scan genes`, or glob patterns. By default, all."""
    alpha: float = Field(0.05, gt=0, lt=1)
    """The significance level for `p_fwer`."""
    max_p: Fraction = 1
    """Store only the rows with p at most this, and significant rows. For a large phenome the default is 1e-4."""
    mixed_case_codes: bool = False
    """Accept cohorts in which different values code a case, as with 0/1 in one and 1/2 in another."""

    @property
    def analysis_name(self) -> str:
        """The name of the analysis of segments. That of another unit or carrier definition extends it."""
        return self.name or self.command_name
