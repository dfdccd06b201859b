"""Options of `burden`."""

from typing import ClassVar

from cnvscale.options.analysis import AnalysisOptions
from cnvscale.options.base import Requirement, Requirements
from cnvscale.options.condition import ConditionOptions
from cnvscale.options.fields import RegionSources, Sources
from cnvscale.options.genes import GeneOptions
from cnvscale.options.names import NameOptions
from cnvscale.options.survival import SurvivalOptions


class BurdenOptions(AnalysisOptions, GeneOptions, ConditionOptions, SurvivalOptions, NameOptions):
    """Test a trait against the burden of calls, bases or genes, genome-wide and in gene sets or regions."""

    command_name = "burden"
    study_order = 2

    gene_sets: Sources = ()
    """GMT files of gene sets. Without `--genes`, each call's genes are those that its input file listed."""
    regions: RegionSources = ()
    """BED files of regions, or regions such as `chr16:29650840-30200773`, to test as gene sets are."""
    adjust_burden: bool = True
    """Adjust a gene set's tests for the sample's total calls, bases and genes, and a region's for its total calls."""

    requirements: ClassVar[Requirements] = (
        Requirement.from_options(["min_overlap"], "genes", "regions"),
        Requirement.from_options(["adjust_burden"], "gene_sets", "regions"),
    )

    @property
    def analysis_name(self) -> str:
        """The name that keys the results: `--name`, or else a default for the overlap rule, regions and conditions."""
        words = self.command_name, self.overlap_label, "regions" if self.regions else None
        return self.name or self.add_conditions_to_name(" ".join(filter(None, words)))
