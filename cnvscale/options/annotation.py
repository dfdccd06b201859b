"""Options for annotation, reports and exports."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import Field

from cnvscale.options.base import Options, Requirement, Requirements, RunOptions
from cnvscale.options.fields import InputStore, LocalPath, Names, RegionSources, Source, Sources


class CacheOptions(Options):
    """Reference cache"""

    reference: LocalPath | None = None
    """The directory of downloaded reference data. By default `CNVSCALE_REFERENCE`, or else `~/.cache/cnvscale`."""

    @property
    def reference_directory(self) -> Path:
        """The directory of the cache: `--reference`, or else its default."""
        return self.reference or Path(os.environ.get("CNVSCALE_REFERENCE", "~/.cache/cnvscale")).expanduser()


class FetchOptions(CacheOptions):
    """Download genes, cytobands, gaps, duplications, chain files, GO, HPO, mouse phenotypes and ClinGen regions."""

    command_name = "reference fetch"
    result = ("pl.DataFrame", "One row for each reference file.")

    build: str
    """The genome build."""
    mirror: str | None = None
    """Download each `https://HOST/PATH` from `MIRROR/HOST/PATH` instead."""


class AnnotateOptions(CacheOptions, RunOptions):
    """Annotate loci with cytobands, genes and known disorders, and test their genes for enrichment."""

    command_name = "annotate"
    study_order = 7
    positional = ("results",)

    results: InputStore
    """The directory of the results store, to which the annotations are added."""
    regions: RegionSources = ()
    """Additional loci to annotate: BED, a table with optional name and type columns, or `chr16:29650840-30200773`."""
    build: str | None = None
    """The genome build of `--regions`, if the results store has none."""
    genes: Sources = ()
    """Gene annotations: GTF, GFF3, BED or a table. Each reference option overrides the downloaded files."""
    bands: Sources = ()
    """A UCSC cytoband table."""
    gaps: Sources = ()
    """Assembly gaps, which random placements avoid."""
    duplications: Sources = ()
    """Segmental duplications."""
    disorders: Sources = ()
    """The regions of known disorders: BED, a table, or the ClinGen region list."""
    dosage: Sources = ()
    """A table of dosage-sensitivity scores (pHaplo and pTriplo) by gene."""
    gene_sets: Sources = ()
    """GMT files, gene lists, or the annotation files of GO, HPO, MGI or the Clinical Genomic Database."""
    ontologies: Sources = ()
    """OBO files, which name the terms and propagate their genes to ancestor terms."""
    tissue_expression: Sources = ()
    """A genes x tissues expression table, from which to derive a tissue-enriched gene set."""
    tissues: Names = ()
    """The columns of `--tissue-expression` that form the tissue, as in `cerebellum,*cortex`."""
    patients: Sources = ()
    """Patient CNVs with HPO terms, from DECIPHER or dbVar."""
    background: Literal["coding", "noncoding", "all"] = "coding"
    """The background genes of the enrichment test: `coding`, `noncoding` or `all`."""
    background_genes: Source = None
    """A gene list to use as the background instead of `--background`."""
    min_set_size: int = Field(10, ge=1)
    """Test only gene sets with at least this many background genes."""
    placements: int = Field(10_000, ge=1, le=10_000_000)
    """The number of random placements of the loci for `p_matched`. A set with no exceedance may get more."""
    seed: int = Field(0, ge=0)
    """The random seed of the placements."""

    requirements: ClassVar[Requirements] = (
        Requirement.from_options(["tissues"], "tissue_expression"),
        Requirement.from_options(["tissue_expression"], "tissues"),
        Requirement(
            ["background"],
            "a background selected by biotype, which --background-genes replaces",
            "remove --background-genes",
            lambda options: options.background_genes is None,
        ),
    )

    def validate_references(self, files: Mapping[str, Sequence[object]]) -> None:
        """Reject the options that no reference uses. `files` has each role's files, passed or downloaded."""
        if not (files["genes"] and (files["gene_sets"] or files["tissue_expression"])):
            fields = ["gaps", "background", "background_genes", "min_set_size", "placements"]
            self.reject_options(fields, "an enrichment test", "pass --genes with --gene-sets or --tissue-expression")
        if not ((files["genes"] and files["gene_sets"]) or files["patients"]):
            remedy = "pass --patients or both --gene-sets and --genes"
            self.reject_options(["ontologies"], "gene sets or patients' phenotypes", remedy)

    def validate_background(self, has_biotypes: bool) -> None:
        """Reject a `--background` that needs biotypes. Without them every gene is in the background."""
        if not has_biotypes and self.background != "all":
            self.reject_options(["background"], "biotypes in the files of --genes", "pass --background-genes")


class DisclosureOptions(Options):
    """Disclosure control"""

    min_count: int = Field(1, ge=1)
    """Suppress nonzero sample counts below this, and values that would reveal them. All of Us requires 21."""


class ReportOptions(DisclosureOptions):
    """Write a self-contained HTML report of results and figures, which makes no network requests."""

    command_name = "report"
    result = ("Path", "The HTML file.")
    positional = ("results",)

    results: InputStore
    """The directory of the results store."""
    out: LocalPath
    """The HTML file to write."""
    figures: LocalPath | None = None
    """A directory in which to also save each figure as PDF."""
