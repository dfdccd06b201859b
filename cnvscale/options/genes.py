"""Options that define genes and their carriers."""

from typing import ClassVar, Literal, Self

from pydantic import model_validator

from cnvscale.options.base import Options, Requirement, Requirements
from cnvscale.options.fields import Fraction, Names, Sources

OVERLAP_LABELS = {"exon": "exons", "whole": "whole genes"}


class GeneOptions(Options):
    """Genes"""

    genes: Sources = ()
    """Genes as GTF, GFF3, refGene, BED or a table. If several files have a gene, the first takes precedence."""
    biotypes: Names = ()
    """Keep only genes of these biotypes, as in `protein_coding`."""
    gene_overlap: Literal["any", "exon", "whole"] = "any"
    """What a carrier's calls must overlap: `any` part of the gene, an `exon`, or the `whole` gene."""
    min_overlap: Fraction = 0
    """The minimum fraction to cover of a gene (or of its exons), window or region. With 0, one base suffices."""

    requirements: ClassVar[Requirements] = (Requirement.from_options(["biotypes", "gene_overlap"], "genes"),)

    @property
    def min_fraction(self) -> float:
        """The fraction of an interval, or of a gene's exons, that a carrier's calls must cover."""
        return 1.0 if self.gene_overlap == "whole" else self.min_overlap

    @property
    def overlap_label(self) -> str | None:
        """The words for `--gene-overlap` in a default analysis name, or None for `any`."""
        return OVERLAP_LABELS.get(self.gene_overlap)

    @model_validator(mode="after")
    def _validate_overlap(self) -> Self:
        if self.gene_overlap == "whole" and 0 < self.min_overlap < 1:
            raise ValueError(
                f"--gene-overlap whole requires the entire gene, which contradicts --min-overlap {self.min_overlap:g}. "
                "Remove one of them."
            )
        return self
