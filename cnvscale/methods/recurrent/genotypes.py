"""The genotypes of recurrent CNVs, as a matrix for counts and as variants for association tests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from cnvscale.arrays import Ints, Mask
from cnvscale.association.phenotypes import SampleDesign
from cnvscale.genome.builds import Build
from cnvscale.genotypes.matrix import GenotypeMatrix, Runs
from cnvscale.genotypes.missing import attach_missing_runs
from cnvscale.genotypes.variants import VariantSet
from cnvscale.methods.recurrent.carriers import classify_samples, match_rules
from cnvscale.methods.recurrent.definitions import RecurrentCnv, tabulate_definitions


@dataclass(frozen=True)
class RecurrentGenotypes:
    """Samples by definitions. A sample that is not tested on a CNV's chromosome is 0 in every matrix."""

    table: pl.DataFrame
    """As `tabulate_definitions` returns it."""
    design: SampleDesign
    carriers: pl.DataFrame
    """`sample_index` and `cnv_index`, also of the carriers that `attach_missing_runs` makes missing in `matrix`."""
    matrix: GenotypeMatrix
    """A genotype is missing if the sample's missing runs satisfy the rule."""
    test_missing: GenotypeMatrix
    """The samples to leave out of each test: those that are missing, and the carriers of an enclosing CNV."""

    @classmethod
    def from_calls(
        cls,
        calls: pl.DataFrame,
        missing_runs: pl.DataFrame,
        design: SampleDesign,
        definitions: Sequence[RecurrentCnv],
        build: Build,
    ) -> Self:
        """Apply `definitions` to a cohort's calls and missing runs."""
        table = tabulate_definitions(definitions)

        def select_tested(pairs: pl.DataFrame) -> pl.DataFrame:
            chrom = table["chrom"].gather(pairs["cnv_index"]).to_numpy()
            return pairs.filter(design.is_tested(chrom, pairs["sample_index"].to_numpy()))["sample_index", "cnv_index"]

        def build_matrix(pairs: pl.DataFrame) -> GenotypeMatrix:
            sample_index, cnv_index = (column.to_numpy() for column in pairs)
            return GenotypeMatrix.from_runs(len(design.sex), table.height, Runs(sample_index, cnv_index, cnv_index + 1))

        statuses = classify_samples(calls, definitions, build)
        carriers, excluded = (select_tested(statuses.filter(is_carrier=value)) for value in (True, False))
        missing = select_tested(match_rules(missing_runs, definitions))
        matrix = attach_missing_runs(build_matrix(carriers), build_matrix(missing))
        excluded = pl.concat([excluded, missing]).unique(maintain_order=True)
        return cls(table, design, carriers, matrix, build_matrix(excluded).subtract_runs(matrix.drop_missing()))

    def count_samples(self, is_selected: Mask) -> tuple[Ints, Ints]:
        """Return each CNV's numbers of selected carriers and of selected samples with a known genotype."""
        chromosomes, matrix = self.table["chrom"], self.matrix.select_samples(is_selected)
        tested = {chrom: int((is_selected & self.design.is_tested(chrom)).sum()) for chrom in chromosomes.unique()}
        sample_counts = chromosomes.replace_strict(tested, return_dtype=pl.Int64).to_numpy()
        return matrix.carrier_counts, sample_counts - matrix.missing_counts

    def build_variant_set(self, chrom: int) -> VariantSet:
        """Return the CNVs of a chromosome that have a carrier, with `cnv` in their table."""
        types, matrices, tables = pl.Enum(["DEL", "DUP"]), [], []
        for name in types.categories:
            is_selected = ((self.table["chrom"] == chrom) & (self.table["type"] == name)).to_numpy()
            is_selected = is_selected & (self.matrix.carrier_counts > 0)
            carriers, missing = (each.select_variants(is_selected) for each in (self.matrix, self.test_missing))
            matrices.append(replace(carriers, missing=missing if len(missing.events) else None))
            tables.append(self.table.filter(is_selected).select("start", "end", pl.col("type").cast(types), "cnv"))
        return VariantSet(chrom, GenotypeMatrix.concatenate_variants(matrices), pl.concat(tables), False)
