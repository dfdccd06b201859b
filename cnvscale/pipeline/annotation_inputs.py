"""Locate and read the loci and the reference files of `annotate`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from cnvscale.errors import InputError, format_values
from cnvscale.formats.reference.annotations import read_dosage_scores, validate_filename_build
from cnvscale.formats.reference.genes import read_genes
from cnvscale.formats.reference.regions import read_region_sources, read_regions
from cnvscale.formats.tabular.reader import TableReader
from cnvscale.genome.builds import Build
from cnvscale.genome.intervals import CHROM_AS_INDEX
from cnvscale.methods.annotation.overlaps import LOCUS_KEY
from cnvscale.options.annotation import AnnotateOptions
from cnvscale.pipeline.reference_cache import find_cached_files
from cnvscale.store.files.sources import Source, expand_sources
from cnvscale.store.result_upgrade import read_locus_tables
from cnvscale.store.snapshot import Snapshot
from cnvscale.tables import LOCI

_REGION_ROLES = ("genes", "bands", "gaps", "duplications", "disorders")
_ROLES = (*_REGION_ROLES, "dosage", "gene_sets", "ontologies", "tissue_expression", "patients")


@dataclass(frozen=True)
class References:
    """The reference files of each role. A role is the name of the option that accepts the files."""

    build: Build
    files: dict[str, list[Source]]

    @classmethod
    def from_options(cls, options: AnnotateOptions, build: Build) -> Self:
        """Use the files that the user passed, and the cached files for every other role."""
        files = {
            role: expand_sources(getattr(options, role) or find_cached_files(options.reference_directory, build, role))
            for role in _ROLES
        }
        if not any(files.values()):
            command = f"cnvscale reference fetch --build {build.name}"
            raise InputError(f"No reference files are available. Pass files such as --genes, or run `{command}`.")
        options.validate_references(files)
        if len(files["bands"]) > 1:
            raise InputError(f"--bands accepts one file, but got {len(files['bands'])}.")
        if not files["genes"] and (options.gene_sets or options.tissue_expression or options.dosage):
            raise InputError("--gene-sets, --tissue-expression and --dosage require --genes.")
        return cls(build, files)

    def open_readers(self, role: str) -> Iterator[TableReader]:
        """Yield a reader for each file of `role`, and reject a file that is named for another build."""
        for reader in map(TableReader, self.files[role]):
            validate_filename_build(reader, self.build)
            yield reader

    def read_table(self, role: str, read_file: Callable[[TableReader, Build], pl.DataFrame]) -> pl.DataFrame:
        """Read and concatenate the files of `role`, which must have at least one."""
        return pl.concat(read_file(reader, self.build) for reader in self.open_readers(role))

    def read_intervals(self, role: str) -> pl.DataFrame:
        """Read `chrom`, `start` and `end` from the files of `role`, which may have none."""
        empty = pl.DataFrame(schema={"chrom": pl.Int8, "start": pl.Int64, "end": pl.Int64})
        tables = (read_regions(reader, self.build).select(empty.columns) for reader in self.open_readers(role))
        return pl.concat([empty, *tables])

    def read_scored_genes(self) -> pl.DataFrame:
        """Read the genes, with a `row` index and their maximum `phaplo` and `ptriplo` over all aliases."""
        genes = read_genes([reader.source for reader in self.open_readers("genes")], self.build).with_row_index("row")
        empty = pl.DataFrame(schema={"phaplo": pl.Float64, "ptriplo": pl.Float64, "aliases": pl.String})
        scores = pl.concat([empty, *map(read_dosage_scores, self.open_readers("dosage"))])
        matches = genes.select("row", "aliases").explode("aliases").join(scores, "aliases").group_by("row").max()
        if self.files["dosage"] and matches.is_empty():
            examples = format_values(scores["aliases"].drop_nulls()[:3])
            raise InputError(f"No gene of --dosage, such as {examples}, is in --genes. Use matching identifiers.")
        return genes.join(matches.drop("aliases"), "row", "left", maintain_order="left")


def collect_loci(results: Snapshot, regions: Sequence[Any], build: Build) -> pl.DataFrame:
    """Return the distinct loci of `results` and of `regions`: `LOCUS_KEY`, `name`, `best_start`, `best_end`."""
    tables = [rows.with_columns(CHROM_AS_INDEX) for rows in read_locus_tables(results).values()]
    for reader in map(TableReader, expand_sources(regions)):
        validate_filename_build(reader, build)
    if regions:
        loci = read_region_sources(regions, build)
        tables.append(loci.with_columns(method=pl.lit("regions"), analysis=pl.lit("annotate"), trait=pl.lit("regions")))
    if not tables:
        raise InputError(
            f"{results.root} has no loci. Run `scan`, `meta-analyze`, `peaks` or `deep` first, or pass --regions."
        )
    optional = LOCI.build_frame([]).select("name", "best_start", "best_end", "intervals")
    # A carrier of a lead segment covers all of it, but one of a gene, window or region may cover a single base.
    lead_segment = pl.when(pl.col("intervals").is_null()).then(pl.col("best_start", "best_end")).name.keep()
    loci = pl.concat([*tables, optional], how="diagonal").select(*LOCUS_KEY, "name", lead_segment)
    return loci.unique(LOCUS_KEY, keep="first", maintain_order=True)
