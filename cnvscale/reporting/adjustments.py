"""What each run did about relatives and polygenic background, for the trait summary and the methods text."""

from dataclasses import dataclass
from typing import Literal, Self

import polars as pl

from cnvscale.options.qc import DEFAULT_MAX_KINSHIP
from cnvscale.reporting.content import ReportData
from cnvscale.reporting.subgroups import describe_subgroup
from cnvscale.store.manifest import Run
from cnvscale.store.result_keys import select_qc_rows

_MIXED_TEST, _LOCO_COVARIATE = "mixed model", "LOCO"
_REMOVAL_STEP, _SPLIT_STEP = "--max-kinship", "--relatives model"
"""The prefixes of the QC steps that remove one sample of each related pair, and that split oversized families."""


@dataclass(frozen=True)
class RunAdjustments:
    """It is derived from the results, because the options alone do not show whether any kinship was known."""

    run: Run
    traits: pl.DataFrame
    """The run's rows of `traits`, with `relatives` and `loco`. `covariates` lists only sample columns."""
    relatives: Literal["modeled", "removed", "ignored"] | None
    steps: list[str]
    """The names of its QC steps."""

    @classmethod
    def from_run(cls, data: ReportData, run: Run) -> Self:
        """Read the adjustments of a run that has rows in `traits`."""
        traits, qc = data.select_traits(run), data.read_rows("qc")
        steps = select_qc_rows(qc, run)["step"].to_list() if qc.width else []
        relatives: Literal["modeled", "removed", "ignored"] | None = None
        if _MIXED_TEST in traits["test"]:
            relatives = "modeled"
        elif any(step.startswith(_REMOVAL_STEP) for step in steps) or _has_path_removal(data, run):
            relatives = "removed"
        elif run.options.get("relatives") == "ignore":
            relatives = "ignored"
        covariates, suffix = pl.col("covariates"), f"(^|,){_LOCO_COVARIATE}$"
        has_loco = covariates.str.contains(suffix) & any(source.role == "loco" for source in run.inputs)
        traits = traits.with_columns(
            relatives=pl.lit(relatives, pl.String),
            loco=pl.when(has_loco).then(pl.lit("yes")),
            covariates=pl.when(has_loco).then(covariates.str.replace(suffix, "")).otherwise(covariates),
        )
        return cls(run, traits, relatives, steps)

    def describe_adjustments(self) -> str:
        """Return the sentences of the methods text."""
        text = (
            describe_subgroup(self.steps)
            + self._describe_condition()
            + self._describe_times()
            + self._describe_relatives()
        )
        if sex_count := self.traits["sex"].count():
            text += f" Traits tested in one sex only, as the other had almost no cases or no values: {sex_count:,}."
        if loco_count := self.traits["loco"].count():
            scope = f" of {loco_count:,} of the {self.traits.height:,} traits" * (loco_count < self.traits.height)
            text += f" Tests{scope} were adjusted for REGENIE's leave-one-chromosome-out (LOCO) polygenic predictions."
            text += " The heritability excludes what those predict." * (self.relatives == "modeled")
        return text

    def _describe_condition(self) -> str:
        if not (conditions := self.traits["condition"].drop_nulls()).len():
            return ""
        return f"Tests were conditional on {conditions[0]}, by stratification. "

    def _describe_times(self) -> str:
        if not self.traits["exit_time"].count():
            return ""
        entry = self.run.options.get("entry_time")
        text = "Times to event were analyzed by Cox regression with Breslow's method for ties"
        text += f", with each sample at risk after its {entry}. " if entry else ". "
        text += "Tests were two-sided, by a saddlepoint approximation for the martingale residuals. "
        if self.traits["invalid_time_samples"].sum():
            text += "Samples with a time that was missing, infinite or not after entry were excluded. "
        return text

    def _describe_relatives(self) -> str:
        if self.relatives == "removed":
            threshold = self.run.options.get("max_kinship", DEFAULT_MAX_KINSHIP)
            return f"Relatives were removed, so that no known pair had a kinship of {threshold:g} or more."
        if self.relatives == "ignored":
            return "Relatives were ignored: samples were treated as unrelated."
        if self.relatives is None:
            return "Samples were treated as unrelated." if self.steps else ""
        text = "Relatives were modeled by a linear mixed model with a random effect for kinship"
        if self.traits.height == 1:
            row = self.traits.row(0, named=True)
            formats = {"related_samples": "{:,} samples with a relative", "heritability": "fitted heritability {:.2f}"}
            if values := [form.format(row[name]) for name, form in formats.items() if row.get(name) is not None]:
                text += f" ({', '.join(values)})"
        text += ". P-values are from a saddlepoint approximation over clusters of related carriers."
        if self.traits["exit_time"].count():
            text += " The mixed model is that of the martingale residuals, and hazard ratios have standard errors "
            text += "that allow for relatives."
        elif self.traits["case_value"].count():
            text += " Heritability is on the 0/1 scale for a case/control trait, whose effects are from logistic "
            text += "regression with standard errors that allow for relatives."
        if any(step.startswith(_SPLIT_STEP) for step in self.steps):
            text += " Some samples were removed, to split families that were too large for the model."
        return text


def _has_path_removal(data: ReportData, run: Run) -> bool:
    """Return whether this is a run of `paths` that removed relatives. It has no `qc` rows to show that."""
    if run.command != "paths" or run.options.get("relatives") == "ignore":
        return False
    if run.options.get("relatives") or any(source.role == "kinship" for source in run.inputs):
        return True
    counts = data.read_rows("path_inputs")
    is_removal = pl.col("trait").is_in(run.traits) & pl.col("what").str.contains(_REMOVAL_STEP, literal=True)
    return bool(counts.height and counts.filter(is_removal).height)


def list_adjustments(data: ReportData) -> list[RunAdjustments]:
    """Return the adjustments of each run that tested traits."""
    return [RunAdjustments.from_run(data, run) for run in data.runs if data.select_traits(run).height]
