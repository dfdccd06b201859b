"""Apply one ingest's sample table to a cohort's state, before `call_step`. `ingest` and `run` both use it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import polars as pl

from cnvscale import limits
from cnvscale.errors import InputError
from cnvscale.formats.calls.normalize import ReadContext
from cnvscale.formats.reference.chain import read_chains
from cnvscale.formats.samples.identifiers import SampleIndex
from cnvscale.formats.samples.merge import upsert_samples, validate_same_individuals
from cnvscale.formats.samples.reader import build_assigned_table, read_samples, validate_male_code
from cnvscale.formats.samples.values import STATED_CHROMOSOMES
from cnvscale.formats.samples.withdrawn import WithdrawnIds
from cnvscale.formats.tabular.reader import TableReader
from cnvscale.genome.builds import Build, get_build
from cnvscale.genome.chromosomes import ALL_CHROMOSOMES, parse_chromosome_set
from cnvscale.genome.liftover import Chains
from cnvscale.genome.ploidy import encode_sex
from cnvscale.ingestion.cohort_state import CohortState
from cnvscale.options.ingest import IngestOptions
from cnvscale.qc import assays
from cnvscale.store.files.sources import Source, resolve_single_source
from cnvscale.tables import SAMPLES


@dataclass(frozen=True)
class IngestStep:
    """One `ingest` command or `[[ingest]]` table: its options and its sample table."""

    options: IngestOptions
    withdrawn: WithdrawnIds
    sample_table: pl.DataFrame
    """The rows of `--samples`, without withdrawn samples."""
    stated_masks: tuple[pl.Series, pl.Series] | None = None
    """The IDs and the bit masks of `assayed_chromosomes` in `--samples`, which an exported table has."""

    @classmethod
    def from_files(
        cls, options: IngestOptions, sample_files: list[Source], withdrawn: WithdrawnIds, known_ids: pl.Series
    ) -> Self:
        """Read `sample_files`, the expansion of `--samples`. `known_ids` are the IDs of the cohort's samples."""
        if not options.calls and not sample_files:
            raise InputError("No input to ingest. Pass --calls, --samples or both.")
        if not sample_files:
            validate_male_code(options)
            return cls(options, withdrawn, SAMPLES.build_frame([]).select("sample_id"))
        table, stated_masks = read_samples(sample_files, options, known_ids), None
        if STATED_CHROMOSOMES in table:
            with suppress(InputError):  # A column that is not a list of chromosomes remains an ordinary column.
                masks = assays.parse_assay_masks(table.select(assayed_chromosomes=STATED_CHROMOSOMES))
                table, stated_masks = table.drop(STATED_CHROMOSOMES), (table["sample_id"], masks)
        return cls(options, withdrawn, withdrawn.erase_samples(table), stated_masks)

    @cached_property
    def _chains(self) -> Chains | None:
        return read_chains(TableReader(resolve_single_source(self.options.chain)).path) if self.options.chain else None

    @cached_property
    def requested_mask(self) -> int | None:
        """The bit mask of `--chromosomes`, or None without that option."""
        return parse_chromosome_set(",".join(self.options.chromosomes)) or None

    def assign_values(self, samples: pl.DataFrame, sample_ids: pl.Series) -> pl.DataFrame:
        """Upsert `sample_ids` into `samples` with the values of `--assign`."""
        return upsert_samples(samples, self.withdrawn.erase_samples(build_assigned_table(sample_ids, self.options)))

    def add_samples(self, state: CohortState) -> CohortState:
        """Validate the genome build, and upsert the sample table."""
        options, samples, listed_ids = self.options, state.samples, self.sample_table["sample_id"]
        if not options.samples and not options.samples_from_calls and (state.build is None or options.assign):
            raise InputError(
                "A sample table is required (--samples): samples with no call must count as non-carriers, and omitting "
                "them causes false associations. If every assayed sample has a call, pass --samples-from-calls."
            )
        build = self._resolve_build(state.build)
        if options.samples:
            if options.calls:
                validate_same_individuals(samples, self.sample_table)
            samples = upsert_samples(samples, self.sample_table)
            limits.validate_cohort_size(limits.MAX_SAMPLE_COUNT, samples.height, "samples")
        if options.assign:
            # The sample table may be cumulative, and the samples of earlier batches must keep their assigned values.
            assigned_ids = drop_assayed_ids(listed_ids, state.samples) if options.calls else listed_ids
            samples = self.assign_values(samples, assigned_ids)
        samples = assays.set_assay_masks(samples, assays.parse_assay_masks(samples))
        return replace(state, build=build.name, samples=samples)

    def _resolve_build(self, stored: str | None) -> Build:
        """Return the cohort's build after this step. `stored` is its name before, or None for a new cohort."""
        if self.options.build is None and (stored is None or self.options.calls):
            hint = f" The cohort is on {stored}." if stored else ""
            raise InputError(f"--build is required: NCBI36, GRCh37 or GRCh38.{hint}")
        source, chains = get_build(self.options.build or stored or ""), self._chains
        target = chains.target if chains else source
        if chains and chains.source != source:
            raise InputError(f"--chain lifts from {chains.source.name} to {target.name}, but --build is {source.name}.")
        if stored not in (None, target.name):
            raise InputError(
                f"The cohort is on {stored}, and these calls would be on {target.name}. "
                f"Lift them with a --chain file from {source.name} to {stored}."
            )
        return target

    def create_context(self, samples: pl.DataFrame) -> ReadContext:
        """Return the context for parsing calls. `samples` has `sample_id`, and the `sex` that sets X and Y ploidy."""
        options, mask = self.options.drop_data_options(), self.requested_mask or ALL_CHROMOSOMES
        build, sample_index = get_build(options.build or ""), SampleIndex.from_ids(samples["sample_id"])
        sex_codes = samples.select(encode_sex(pl.col("sex"))).to_series()
        return ReadContext(options, build, self._chains, mask, sample_index, sex_codes, self.withdrawn)


def drop_assayed_ids(sample_ids: pl.Series, samples: pl.DataFrame) -> pl.Series:
    """Return the `sample_ids` that have no assayed chromosome in `samples`."""
    assayed_ids = samples["sample_id"].filter(assays.parse_assay_masks(samples) != 0)
    return sample_ids.filter(~sample_ids.is_in(assayed_ids.implode()))
