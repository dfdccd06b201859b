"""No option may be accepted and have no effect.

`EFFECTS` classifies every field of every command. `REJECTIONS` lists the contexts in which a field has no effect.
"""

import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import cnvscale
from cnvscale import InputError
from cnvscale.commands.registry import COMMANDS, execute_command
from cnvscale.options.base import Options, format_flag
from tests.support import writers
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort

MODELS = {model.command_name: model for model in COMMANDS}
SAMPLE_COUNT = 600


@dataclass(frozen=True)
class Input:
    """A placeholder for the attribute of `Workspace` with this name."""

    name: str


class Changes:
    """With the `context` added to the command's baseline, `value` changes the output."""

    def __init__(self, value, **context):
        self.value, self.context = value, context


class Read:
    """With the `context` added to the command's baseline, a run reads the field outside of validation."""

    def __init__(self, **context):
        self.context = context


class Unsupported:
    """The command inherits the field, and rejects every value but the default."""


def classify_fields(effect, fields):
    return dict.fromkeys(fields.split(), effect)


GENES, GENE_SETS, REGIONS = Input("genes"), Input("gene_sets"), Input("regions")
COHORT = {"cohort": Input("cohort"), "trait": "disease_1"}
FILES = {"cohort": None, "calls": Input("mixed_calls"), "samples": Input("samples"), "build": "hg19"}
KINSHIP = {"kinship": Input("kinship")}
ARRAYS = {"intensities": Input("intensities")}
ENRICHMENT = {"gene_sets": GENE_SETS, "placements": 50}
PATH_COHORT = {"cnv": Input("cohort"), "samples": ()}
GENES_WITH_BUILD = {"genes": GENES, "build": "hg19"}
REPLICATION = {"replication_samples": Input("samples"), "replication_cnv": Input("cnv_matrix")}
PERTURBED = {"mode": "perturbed", "people": 20_000, "source": Input("cohort"), "source_trait": "smoker"}

BASELINES = {
    "simulate": {"people": 200},
    "ingest": {"calls": Input("small_calls"), "samples": Input("small_samples"), "build": "hg19"},
    "map-phecodes": {"records": Input("records"), "map": Input("phecode_map"), "samples": Input("samples")}
    | {"out": Input("new_tsv_path")},
    "scan": COHORT | {"permutations": 0},
    "burden": COHORT,
    "list-carriers": {"cohort": Input("cohort"), "region": "1:1-200000000"},
    "call-recurrent": COHORT,
    "peaks": COHORT | {"permutations": 19},
    "deep": COHORT | {"threads": 1, "min_carriers": 50, "epochs": 1, "subsample_pairs": 2},
    "score": KINSHIP | {"results": Input("deep_results"), "cohort": Input("cohort")},
    "paths": {"cnv": Input("cnv_matrix"), "expression": Input("expression"), "samples": Input("samples")}
    | {"trait": "disease_1", "subsample_pairs": 3, "permutations": 19},
    "screen train": ARRAYS | {"samples": Input("array_samples"), "trait": "trisomy", "splits": 0, "epochs": 1},
    "screen predict": ARRAYS | {"results": Input("screen_results")},
    "annotate": {"results": Input("new_path"), "regions": REGIONS, "build": "hg19", "genes": GENES},
    "export": {"store": Input("scan_results"), "out": Input("new_path")},
    "meta-analyze": {"summaries": Input("summaries")},
    "report": {"results": Input("scan_results"), "out": Input("new_html_path")},
    "demo": {"folder": Input("new_path")},
    "run": {"study": Input("study")},
    "diff": {"results": Input("scan_results")},
    "withdraw": {"cohort": Input("populated_path"), "ids": Input("unknown_ids"), "allow_unknown": True},
    "verify-store": {"store": Input("cohort")},
    "clean": {"store": Input("populated_path")},
    "info": {"store": Input("cohort")},
    "query": {"store": Input("cohort"), "sql": "select 1"},
    "reference fetch": {"build": "hg19", "reference": Input("new_path")},
}

RUN = classify_fields(Read(), "threads ray")
TRAIT = classify_fields(Read(), "trait out case control missing_values")
COVARIATES = classify_fields(Read(), "covariates categorical strata")
TEXT = classify_fields(Read(), "columns id_pattern encoding")
TRAINING = RUN | classify_fields(Read(), "workers device family seed")
SUBGROUP = classify_fields(Read(), "where keep remove")
SUBGROUP_CHANGES = {
    "where": Changes("site = 1"),
    "keep": Changes(Input("id_list")),
    "remove": Changes(Input("id_list")),
}
QC_CHANGES = {
    "qc": Changes("array"),
    "max_lrr_sd": Changes(0.2),
    "max_baf_drift": Changes(0.2),
    "max_waviness": Changes(0.2),
    "max_calls": Changes(3),
    "join_gap": Changes(0.9),
    "pass_only": Changes(True),
    "min_probes": Changes(20),
    "min_quality": Changes(20),
    "min_length": Changes(100_000),
    "max_length": Changes(100_000),
    "max_missing": Changes(0.001),
    "blacklist": Changes(REGIONS),
    "spare": Changes(REGIONS, blacklist=REGIONS),
    "max_frequency": Changes(0.05),
    "kinship": Changes(Input("kinship"), relatives="remove", kinship=Input("distant_kinship")),
    "relatives": Changes("remove", **KINSHIP),
    "max_kinship": Changes(0.4, **KINSHIP),
}
ANALYSIS = (
    RUN
    | TRAIT
    | COVARIATES
    | SUBGROUP
    | dict.fromkeys(QC_CHANGES, Read(**FILES, **KINSHIP))
    | classify_fields(Read(), "cohort calls phenotypes min_cases")
    | classify_fields(Read(**FILES, **KINSHIP), "samples build")
    | {"quantitative": Changes(True, trait="smoker"), "transform": Changes("none", trait="measure")}
)
PGEN = {"store": Input("cohort"), "format": "pgen", "segments": "all", "trait": "disease_1"}
SUMMARY = {"store": Input("two_analyses"), "format": "summary"}
PGEN_LOCI = {"segments": (), "results": Input("scan_results")}
PGEN_GENES = {"segments": (), "genes": GENES}
PGEN_CHANGES = {
    "trait": Changes("disease_2"),
    "case": Changes("0"),
    "control": Changes("1"),
    "missing_values": Changes("2", trait="site", quantitative=True),
    "phenotypes": Changes(Input("phenotypes"), trait="disease_*"),
    "min_cases": Changes(1, trait="disease_*", phenotypes=Input("phenotypes")),
    "quantitative": Changes(True, trait="smoker"),
    "transform": Changes("none", trait="measure"),
    "covariates": Changes("age"),
    "categorical": Changes("site"),
    "strata": Changes("site"),
    "exit_time": Changes("age"),
    "entry_time": Changes("entry_age", exit_time="age"),
    "models": Changes("any"),
    "segments": Changes(REGIONS),
    "recurrent": Changes("G1", segments=(), definitions=Input("named_regions")),
    "definitions": Changes(Input("named_regions"), segments=(), definitions=REGIONS),
    "regions": Changes("1:1-200000000", segments=(), regions=REGIONS),
    "results": Changes(Input("scan_results"), **PGEN_GENES),
    "genes": Changes(Input("first_gene"), **PGEN_GENES),
    "gene_names": Changes("G1", **PGEN_GENES),
    "biotypes": Changes("protein_coding", **PGEN_GENES),
    "gene_overlap": Changes("whole", **PGEN_GENES),
    "min_overlap": Changes(1, **PGEN_GENES),
}
CASE_CONTROL_ANALYSIS = ANALYSIS | classify_fields(Unsupported(), "quantitative transform")

EFFECTS = {
    "simulate": {
        "out": Read(),
        "format": Read(out=Input("new_path")),
        "mode": Changes("trisomy", people=10),
        "seed": Changes(1),
        "build": Changes("GRCh38"),
        "people": Changes(300),
        "calls_per_person": Changes(1),
        "call_length": Changes(5000),
        "recurrent_fraction": Changes(0.1),
        "hot_spots": Changes(5),
        "causal_model": Changes("mirror"),
        "homozygous_fraction": Changes(0.5),
        "common_cnvs": Changes(1),
        "probe_spacing": Changes(100),
        "traits": Changes(2),
        "quantitative_traits": Changes(1),
        "case_fraction": Changes(0.1),
        "cores": Changes(1),
        "protective_cores": Changes(1),
        "pair_gap": Changes(1000, cores=1, traits=2),
        "shared_fraction": Changes(1, quantitative_traits=1),
        "core_length": Changes(5000, cores=0, batches=2, artefacts=1),
        "core_carriers": Changes(10),
        "odds_ratio": Changes(2, cores=0, protective_cores=1),
        "effect_size": Changes(2, quantitative_traits=1),
        "skewed": Changes(True, quantitative_traits=1),
        "principal_components": Changes(1),
        "confounding": Changes(1),
        "batches": Changes(2),
        "artefacts": Changes(1, batches=2),
        "source": Changes(Input("table_cohort"), **PERTURBED),
        "source_trait": Changes("disease_1", **PERTURBED),
        "cnv_features": Changes(101, mode="expression", people=20),
        "gene_features": Changes(11, mode="expression", people=20),
        "mosaic_fraction": Changes(0.5, mode="trisomy", people=10),
        "array_noise": Changes(0.3, mode="trisomy", people=10),
        "batch_shift": Changes(0.3, mode="trisomy", people=10),
    },
    "ingest": RUN
    | classify_fields(Read(), "cohort encoding")
    | classify_fields(
        Read(cohort=Input("populated_path"), calls=Input("shifted_calls")), "replace append"
    )  # test_ingest_rule.py shows their effects.
    | {
        "calls": Changes(Input("log2_calls")),
        "samples": Changes(Input("samples")),
        "build": Read(),
        "chain": Read(),
        "chromosomes": Changes("1-5"),
        "samples_from_calls": Read(),
        "assign": Changes("array=Axiom"),
        "format": Read(),
        "zero_based": Changes(False),
        "type": Changes("DUP", calls=Input("untyped_calls"), type="DEL"),
        "loss_log2": Changes(-0.9, calls=Input("log2_calls")),
        "gain_log2": Changes(0.9, calls=Input("log2_calls")),
        "columns": Changes("probes=width"),
        "id_pattern": Changes(r"(p\d)"),
        "male_code": Changes("2", male_code="1"),
    },
    "scan": ANALYSIS
    | {"loco": Read()}
    | QC_CHANGES
    | SUBGROUP_CHANGES
    | {
        "trait": Changes("disease_2"),
        "case": Changes("0"),
        "control": Changes("1"),
        "missing_values": Changes("2", trait="site", quantitative=True),
        "covariates": Changes("age"),
        "categorical": Changes("site"),
        "strata": Changes("site"),
        "permutations": Changes(19),
        "seed": Changes(1, permutations=99),
        "models": Changes("any"),
        "condition": Changes("smoker"),
        "one_sided": Changes(True),
        "two_sided": Changes(False),
        "alpha": Changes(1e-100),
        "genes": Changes(GENES),
        "biotypes": Changes("protein_coding", genes=GENES),
        "gene_overlap": Changes("whole", genes=GENES),
        "min_overlap": Changes(1, genes=GENES),
        "regions": Changes(REGIONS),
        "windows": Changes(10**7),
        "window_step": Changes(10**7, windows=10**7),
        "max_p": Changes(0.01),
        "by_sex": Changes(True),
        "exit_time": Changes("age"),
        "entry_time": Changes("entry_age", exit_time="age"),
        "phenotypes": Changes(Input("phenotypes"), trait="disease_*"),
        "min_cases": Changes(1, trait="disease_*", phenotypes=Input("phenotypes")),
        "name": Read(),
    },
    "burden": ANALYSIS
    | {
        "genes": Changes(GENES),
        "biotypes": Changes("protein_coding", genes=GENES),
        "gene_overlap": Changes("whole", genes=GENES),
        "min_overlap": Changes(1, genes=GENES),
        "gene_sets": Changes(GENE_SETS, genes=GENES),
        "regions": Changes(REGIONS),
        "condition": Changes("smoker"),
        "exit_time": Changes("age"),
        "entry_time": Changes("entry_age", exit_time="age"),
        "adjust_burden": Changes(False, genes=GENES, gene_sets=GENE_SETS),
        "name": Read(),
    },
    "call-recurrent": ANALYSIS
    | classify_fields(Read(), "loco alpha")
    | {
        "definitions": Changes(REGIONS),
        "min_overlap": Changes(1, definitions=Input("genes")),
        "prevalence": Changes(0.01),
        "name": Read(),
        "transform": Changes("none", trait="measure", definitions=REGIONS),
        "permutations": Changes(19, definitions=REGIONS),
        "seed": Read(permutations=19),
        "exit_time": Changes("age"),
        "entry_time": Changes("entry_age", exit_time="age", definitions=REGIONS),
    },
    "peaks": CASE_CONTROL_ANALYSIS
    | {"loco": Read()}
    | classify_fields(Read(), "permutations seed two_sided alpha least_shared")
    | {
        "uncorrected": Changes(True),
        "flank_share": Read(uncorrected=True, alpha=0.5, least_shared=0),
        "merge_distance": Read(),
    },
    "deep": CASE_CONTROL_ANALYSIS
    | TRAINING
    | classify_fields(Read(), "pretrain pretrain_from transfer held_out min_carriers epochs subsample_pairs stability")
    | classify_fields(Read(), "first_stage exponent baselines"),
    "score": RUN | SUBGROUP_CHANGES | dict.fromkeys(QC_CHANGES, Read()) | classify_fields(Read(), "results cohort out"),
    "paths": RUN
    | TRAIT
    | COVARIATES
    | TEXT
    | SUBGROUP_CHANGES
    | dict.fromkeys(QC_CHANGES, Read(**PATH_COHORT, **KINSHIP))
    | classify_fields(Read(), "cnv expression samples male_code cis_only cnvs_kept prevalence seed alpha")
    | classify_fields(Read(**GENES_WITH_BUILD), "genes build cis_distance")
    | classify_fields(Read(**REPLICATION), "replication_cnv replication_expression replication_samples")
    | {
        "withdrawn_from": Changes(Input("cohort_with_withdrawal"), **PATH_COHORT),
        "cnv_unit": Changes("gene", genes=GENES, **PATH_COHORT),
        "tuning": Changes(2),
        "robust_cnvs": Read(),
        "subsample_pairs": Changes(4),
        "stability": Changes(1),
        "top": Read(),
        "permutations": Changes(39),
    },
    "screen train": TRAIT
    | SUBGROUP
    | TEXT
    | TRAINING
    | classify_fields(Read(), "intensities samples probes male_code withdrawn_from max_noise max_missing")
    | classify_fields(Read(), "chromosome channels genes map splits epochs")
    | classify_fields(Read(**GENES_WITH_BUILD), "biotypes build")
    | {"transform": Changes("raw"), "augmentation": Changes("none"), "max_contamination": Read()}
    | {"prevalence": Read(splits=1), "uncentred": Read(intensities=Input("chromosome_21_intensities"))},
    "screen predict": RUN
    | SUBGROUP
    | TEXT
    | classify_fields(Read(), "results intensities out device withdrawn_from max_contamination")
    | {"max_noise": Changes(0.01), "max_missing": Changes(0), "male_code": Unsupported()},
    "annotate": RUN
    | classify_fields(Read(), "results regions build reference genes bands disorders dosage patients ontologies gaps")
    | {
        "duplications": Changes(REGIONS),
        "gene_sets": Changes(GENE_SETS),
        "tissue_expression": Read(),
        "tissues": Changes("liver", tissue_expression=Input("tissues"), tissues="brain", placements=50),
        "background": Changes("all", **ENRICHMENT),
        "background_genes": Changes(Input("gene_list"), **ENRICHMENT),
        "min_set_size": Changes(1000, **ENRICHMENT),
        "placements": Changes(60, **ENRICHMENT),
        "seed": Read(**ENRICHMENT),
    },
    "map-phecodes": TEXT
    | classify_fields(Read(), "records map samples out male_code date_format")
    | {"min_records": Changes(2), "vocabulary": Changes("ICD9"), "exact_codes": Changes(True)}
    | {"exclusions": Changes(False)},
    "export": classify_fields(Read(), "store out overwrite")
    | {"format": Changes("bed"), "tables": Changes("loci"), "min_count": Changes(21)}
    | {
        field: Changes(effect.value, **PGEN | effect.context)
        for field, effect in (QC_CHANGES | SUBGROUP_CHANGES | PGEN_CHANGES).items()
    }
    | {"relatives": Read(**PGEN | KINSHIP, relatives="remove")}
    | {"max_kinship": Changes(0.4, **PGEN | KINSHIP, relatives="remove")}
    | {"threads": Read(**PGEN, threads=1), "analysis": Read(**PGEN | PGEN_LOCI)},
    "meta-analyze": RUN
    | classify_fields(Read(), "summaries out name mixed_case_codes")
    | {"trait": Changes("disease_2"), "analysis": Changes("scan"), "alpha": Changes(1e-100), "max_p": Changes(0.01)},
    "report": classify_fields(Read(), "results out figures min_count"),
    "demo": RUN | {"folder": Read()},
    "run": RUN | {"study": Read()},
    "list-carriers": SUBGROUP_CHANGES
    | dict.fromkeys(QC_CHANGES, Read(**KINSHIP))
    | classify_fields(Read(), "cohort region results phenotypes missing_values out")
    | classify_fields(Read(genes=GENES, region="G1"), "genes biotypes gene_overlap min_overlap")
    | classify_fields(Read(results=Input("scan_results"), region=()), "analysis loco")
    | {
        "type": Changes("dup"),
        "trait": Changes("disease_1"),
        "sample_columns": Changes("age"),
        "overwrite": Read(out=Input("existing_tsv_path")),
    },
    "diff": {"results": Read()},
    "withdraw": classify_fields(Read(), "cohort id ids results encoding allow_unknown"),
    "verify-store": {"store": Read()},
    "clean": classify_fields(Read(), "store keep"),
    "info": {"store": Read()},
    "query": classify_fields(Read(), "store sql"),
    "reference fetch": classify_fields(Read(), "build mirror reference"),
}


def get_values(command, fields):
    """Return the values with which `EFFECTS` shows that these fields change the command's output."""
    return {field: EFFECTS[command][field].value for field in fields.split()}


COHORT_SIMULATION = get_values(
    "simulate",
    "calls_per_person call_length recurrent_fraction hot_spots common_cnvs probe_spacing traits quantitative_traits "
    "case_fraction cores protective_cores pair_gap shared_fraction core_length core_carriers odds_ratio effect_size "
    "skewed principal_components confounding batches artefacts causal_model homozygous_fraction",
)
QC_VALUES = {field: effect.value for field, effect in QC_CHANGES.items() if field != "kinship"}
QC_DEPENDENTS = get_values("scan", "spare relatives max_kinship")
CASE_CONTROL_ONLY = {"quantitative": True, "transform": "none"}
LOG2_THRESHOLDS = get_values("ingest", "loss_log2 gain_log2")

# (command, context, values): with the context added to the baseline, each value is rejected.
REJECTIONS = [
    ("simulate", {}, {"format": "parquet"}),
    ("simulate", {}, get_values("simulate", "effect_size skewed shared_fraction source source_trait")),
    ("simulate", {}, get_values("simulate", "cnv_features gene_features mosaic_fraction array_noise batch_shift")),
    ("simulate", {"mode": "trisomy", "people": 10}, COHORT_SIMULATION | {"build": "GRCh38"}),
    ("simulate", PERTURBED, {"people": 500}),
    ("simulate", {"calls_per_person": 0}, get_values("simulate", "call_length recurrent_fraction hot_spots")),
    ("simulate", {"recurrent_fraction": 0}, {"hot_spots": 5}),
    ("simulate", {"cores": 1}, {"pair_gap": 0}),
    (
        "simulate",
        {"cores": 0, "quantitative_traits": 1},
        get_values("simulate", "core_carriers core_length odds_ratio effect_size shared_fraction causal_model"),
    ),
    (
        "ingest",
        {"calls": ()},
        get_values("ingest", "zero_based type id_pattern chromosomes loss_log2 gain_log2")
        | {"format": "bed", "chain": "a.chain", "samples_from_calls": True, "replace": True, "append": True},
    ),
    ("ingest", {"samples": (), "samples_from_calls": True}, {"male_code": "1", "columns": "sex=width"}),
    ("ingest", {}, LOG2_THRESHOLDS | {"columns": "quality=absent"}),
    ("ingest", {}, {"columns": "start=absent"}),
    ("ingest", {}, {"columns": "locus=width"}),
    ("ingest", {"calls": Input("typed_log2_calls")}, LOG2_THRESHOLDS),
    ("ingest", {"calls": Input("vcf"), "samples": Input("samples")}, LOG2_THRESHOLDS | {"columns": "quality=QUAL"}),
    ("ingest", {"calls": Input("plink_calls")}, {"columns": "genes=SCORE"}),
    *((command, {}, QC_DEPENDENTS | {"samples": Input("samples")}) for command in ("scan", "burden", "peaks")),
    *((command, {}, {"biotypes": "lncRNA", "min_overlap": 0.5, "transform": "none"}) for command in ("scan", "burden")),
    *((command, {"cohort": Input("table_cohort")}, {"max_missing": 0.5}) for command in ("scan", "burden", "peaks")),
    *((command, {}, {"gene_overlap": "exon"}) for command in ("scan", "burden")),
    ("scan", {}, {"window_step": 1000, "entry_time": "entry_age"}),
    ("scan", {"trait": "measure"}, {"min_cases": 5}),
    ("list-carriers", {}, QC_DEPENDENTS | {"biotypes": "lncRNA", "gene_overlap": "exon", "overwrite": True}),
    ("list-carriers", {}, {"analysis": "scan", "loco": "a.loco"}),
    ("burden", {}, {"adjust_burden": False, "entry_time": "entry_age"}),
    ("call-recurrent", {}, QC_DEPENDENTS | {"samples": Input("samples"), "min_overlap": 0.1, "seed": 1}),
    ("call-recurrent", {}, {"entry_time": "entry_age"}),
    (
        "call-recurrent",
        {"trait": ()},
        get_values("scan", "case control covariates categorical strata permutations alpha exit_time min_cases")
        | CASE_CONTROL_ONLY
        | {"loco": "a.loco", "prevalence": 0.1},
    ),
    ("export", {}, {field: effect.value for field, effect in (QC_CHANGES | SUBGROUP_CHANGES | PGEN_CHANGES).items()}),
    ("export", {}, {"threads": 1, "analysis": "scan"}),
    ("export", SUMMARY, {"tables": "loci", "threads": 1, "covariates": "age", "models": "any", "where": "site = 1"}),
    ("export", PGEN, QC_DEPENDENTS | KINSHIP | {"tables": "calls", "analysis": "scan", "transform": "none"}),
    ("export", PGEN, get_values("export", "gene_names biotypes gene_overlap min_overlap entry_time")),
    ("export", PGEN | {"trait": ()}, get_values("export", "case covariates strata quantitative exit_time")),
    ("export", PGEN | PGEN_LOCI, {"models": "any"}),
    ("peaks", {}, CASE_CONTROL_ONLY),
    ("deep", {}, QC_DEPENDENTS | CASE_CONTROL_ONLY | {"samples": Input("samples"), "pretrain": "disease_1"}),
    ("deep", {"transfer": "weights"}, {"pretrain_from": Input("deep_results")}),
    ("score", {"cohort": Input("table_cohort"), "kinship": None}, QC_DEPENDENTS | {"max_missing": 0.5}),
    ("paths", {}, QC_VALUES | REPLICATION | {"replication_expression": Input("expression")}),
    ("paths", {}, {"build": "hg19", "cis_distance": 5, "cis_only": True, "columns": "sample_id=absent"}),
    ("paths", GENES_WITH_BUILD, {"cnv_unit": "gene"}),
    ("paths", PATH_COHORT, {"cnv_unit": "gene", "columns": "sex=sex", "male_code": "1"}),
    ("paths", PATH_COHORT | {"cnv": Input("table_cohort")}, {"max_missing": 0.5}),
    ("screen train", {}, {"build": "hg19", "biotypes": "lncRNA", "prevalence": 0.1, "columns": "probe=absent"}),
    ("screen predict", {}, {"male_code": "1", "columns": "probe=absent"}),
    (
        "annotate",
        {},
        get_values("annotate", "background background_genes min_set_size placements tissues")
        | {"gaps": REGIONS, "ontologies": GENE_SETS, "tissue_expression": Input("tissues")},
    ),
    ("annotate", ENRICHMENT | {"background_genes": Input("gene_list")}, {"background": "all"}),
    ("annotate", ENRICHMENT | {"genes": Input("genes_without_biotypes")}, {"background": "noncoding"}),
]


class Workspace:
    """Lazily created inputs, and the runs of the commands on them."""

    def __init__(self, directory):
        self._directory, self._path_numbers, self._results, self._unread_fields = directory, count(), {}, {}
        simulated = cnvscale.simulate(
            people=SAMPLE_COUNT,
            calls_per_person=1,
            hot_spots=20,
            traits=2,
            quantitative_traits=1,
            cores=2,
            odds_ratio=20,
        )
        rng, index = np.random.default_rng(0), pl.int_range(pl.len())
        new_ids = dict(zip(simulated["samples"]["sample_id"], create_samples(SAMPLE_COUNT)["sample_id"], strict=True))
        rename = pl.col("sample_id").replace_strict(new_ids)
        metrics = {name: rng.uniform(0, 0.25, SAMPLE_COUNT) for name in ("LRR_SD", "BAF_drift", "WF")}
        self.samples = simulated["samples"].with_columns(rename, site=index % 3, smoker=index % 2, **metrics)
        self.samples = self.samples.with_columns(entry_age=pl.col("age") - 5)
        self.phenotypes = self.samples.select("sample_id", disease_common=index % 4 == 0, disease_rare=index < 10)
        self.calls = pl.concat(
            [
                simulated["calls"].with_columns(
                    rename, quality=index % 50, filter=pl.when(index % 9 == 0).then(pl.lit("low"))
                ),
                create_carrier_calls([0], start=10_001, end=20_000),
                create_carrier_calls([0], start=22_001, end=30_000),
            ],
            how="diagonal_relaxed",
        )
        self.regions = simulated["truth"].select("chrom", "start", "end").unique(maintain_order=True)
        self.genes = self.regions.join(pl.DataFrame({"offset": range(0, 400_000, 10_000)}), how="cross").select(
            "chrom",
            pl.col("start", "end") + pl.col("offset"),
            symbol=pl.format("G{}", index),
            biotype=pl.when(index % 3 > 0).then(pl.lit("protein_coding")).otherwise(pl.lit("lncRNA")),
        )
        self.genes_without_biotypes = self.genes.drop("biotype")
        self.first_gene, self.named_regions = self.genes[:1], self.genes[:2].rename({"symbol": "name"})
        self.gene_sets = self._write("sets.gmt", "\t".join(["set", "", *self.genes["symbol"][:50]]))
        self.gene_list = self._write("genes.txt", "\n".join(self.genes["symbol"][:100]))
        self.tissues = self.genes.select(gene="symbol", brain=10 * (index < 50), liver=10 * (index >= 50))
        self.kinship = pl.DataFrame({"ID1": ["p0", "p2"], "ID2": ["p1", "p3"], "Kinship": [0.25, 0.5]})
        self.id_list = self._write("keep.txt", "\n".join(self.samples["sample_id"][::2]))
        self.distant_kinship = self.kinship.with_columns(Kinship=0.05)

        self.small_samples = create_samples(20, sex=[1, 2] * 10)
        self.small_calls = create_carrier_calls([1, 12]).with_columns(width=7)
        self.shifted_calls = create_carrier_calls([1], start=15_001)
        self.unknown_ids = self._write("ids.txt", "absent")
        self.study = self._write("study.toml", 'results = "results"')
        self.untyped_calls = self.small_calls.drop("type")
        self.log2_calls = self.untyped_calls.with_columns(log2=pl.Series([-0.5, 0.5]))
        self.typed_log2_calls = self.log2_calls.with_columns(copy_number=pl.Series([1, 3]))
        self.plink_calls = writers.write_plink(self.typed_log2_calls.with_columns(probes=5), directory / "calls.cnv")
        self.vcf = self._write_vcf("missing.vcf", missing_count=100)
        self.complete_vcf = self._write_vcf("complete.vcf", missing_count=0)
        self.mixed_calls = (self.calls, self.vcf)

        cnvs, expression = rng.integers(-1, 2, (10, SAMPLE_COUNT)), rng.normal(size=(10, SAMPLE_COUNT))
        expression[0] += cnvs[0] + 2 * self.samples["disease_1"].to_numpy()
        self.cnv_matrix, self.expression = (
            pl.DataFrame(values, list(new_ids.values()), orient="row").insert_column(0, self.genes["symbol"][:10])
            for values in (cnvs, expression)
        )
        arrays = cnvscale.simulate(mode="trisomy", people=24)
        probes = arrays["probes"].gather_every(20)
        self.intensities = arrays["intensities"].join(probes, left_on="SNP Name", right_on="Name")
        self.chromosome_21_intensities = self.intensities.filter(pl.col("Chr").cast(pl.String) == "21")
        self.array_samples = arrays["samples"].with_columns(sex=pl.lit("female"))

    def _write(self, name, text):
        (path := self._directory / name).write_text(text + "\n")
        return path

    def _write_vcf(self, name, missing_count):
        genotypes = ["0/1"] * 30 + ["./."] * missing_count + ["0/0"] * (SAMPLE_COUNT - 30 - missing_count)
        record = "\t".join(["2\t1000\t.\tN\t<DEL>\t.\tPASS\tEND=9000;SVTYPE=DEL\tGT", *genotypes])
        return self._write(name, writers.build_vcf_header(self.samples["sample_id"]) + record)

    @property
    def new_path(self):
        return self._directory / f"output{next(self._path_numbers)}"

    @cached_property
    def records(self):
        return pl.DataFrame({"eid": ["p0", "p1", "p2"], "code": ["E119", "E10", "25000"]})

    @cached_property
    def phecode_map(self):
        codes = {"ICD": ["E11", "E10", "250.00"], "phecode": ["250.2", "250.1", "250.2"]}
        return pl.DataFrame(codes | {"exclude_range": "250-250.99"})

    @property
    def new_tsv_path(self):
        return self.new_path.with_suffix(".tsv")

    @property
    def existing_tsv_path(self):
        return self._write(self.new_tsv_path.name, "")

    @property
    def new_html_path(self):
        return self.new_path.with_suffix(".html")

    @property
    def populated_path(self):
        return ingest_cohort(self.small_calls, self.small_samples, self.new_path).root

    @cached_property
    def cohort(self):
        return ingest_cohort(self.mixed_calls, self.samples)

    @cached_property
    def table_cohort(self):
        return ingest_cohort(self.calls, self.samples)

    @cached_property
    def cohort_with_withdrawal(self):
        return cnvscale.withdraw(self.populated_path, id="p1")

    @property
    def scan_results(self):
        return self.get_result("scan", {})

    @cached_property
    def summaries(self):
        directories = self.new_path, self.new_path
        for smoker, directory in enumerate(directories):
            for context in ({"trait": "disease_*"}, {"genes": GENES}):
                results = self.run_command("scan", context | {"where": f"smoker = {smoker}"})
                cnvscale.export(results, format="summary", out=directory)
        return directories

    @cached_property
    def two_analyses(self):
        path = self.new_path
        self.run_command("scan", {"trait": "disease_*", "out": path})
        return self.run_command("scan", {"genes": GENES, "out": path})

    @property
    def deep_results(self):
        return self.get_result("deep", {})

    @property
    def screen_results(self):
        return self.get_result("screen train", {})

    def get_arguments(self, command, context):
        arguments = BASELINES[command] | context
        return {
            name: getattr(self, value.name) if isinstance(value, Input) else value for name, value in arguments.items()
        }

    def run_command(self, command, context):
        return getattr(cnvscale, MODELS[command].get_function_name())(**self.get_arguments(command, context))

    def get_result(self, command, context):
        """Return the cached result of a run."""
        key = command, frozenset((BASELINES[command] | context).items())
        if key not in self._results:
            self._results[key] = self.run_command(command, context)
        return self._results[key]

    def get_unread_fields(self, command, context):
        """Return the fields that are classified as `Read` in this context, but that a run does not read."""
        key = command, frozenset(context.items())
        if key not in self._unread_fields:
            effects = EFFECTS[command].items()
            fields = {field for field, effect in effects if isinstance(effect, Read) and effect.context == context}
            options = MODELS[command].from_keywords(**self.get_arguments(command, context))
            self._unread_fields[key] = find_unread_fields(options, fields)
        return self._unread_fields[key]


class AllFieldsRead(BaseException):
    """Aborts a run that has nothing left to show."""


def find_unread_fields(options, fields):
    """Run a command until it has read all `fields` from `options` or a copy, and return those that it did not read."""
    unread = set(fields)

    def get_attribute(instance, name):
        is_validation = sys._getframe(1).f_code is Options.has_default.__code__
        if name in unread and type(instance) is type(options) and not is_validation:
            unread.discard(name)
            if not unread:
                raise AllFieldsRead
        return object.__getattribute__(instance, name)

    with pytest.MonkeyPatch.context() as patch, suppress(AllFieldsRead):
        patch.setattr("pooch.retrieve", lambda *_, **__: pytest.fail("`reference fetch` must not download"))
        patch.setattr(Options, "__getattribute__", get_attribute, raising=False)
        execute_command(options)
    return unread


def serialize_output(result):
    """Return each table's sorted rows, without the tables that differ merely because they record the options."""
    result = {"rows": result} if isinstance(result, pl.DataFrame) else result
    tables = {name: result[name] for name in result if name not in ("delivered", "qc", "traits")}
    for name in (name for name, table in tables.items() if isinstance(table, pl.DataFrame)):
        tables[name] = tables[name].drop("analysis", strict=False)
    return {
        name: sorted((table.read_text("latin-1") if isinstance(table, Path) else table.write_ndjson()).splitlines())
        for name, table in tables.items()
    }


def select_effects(kind):
    return [
        pytest.param(command, field, effect, id=f"{command} {field}")
        for command, effects in EFFECTS.items()
        for field, effect in effects.items()
        if isinstance(effect, kind)
    ]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("options"))


@pytest.mark.parametrize("command", MODELS)
def test_every_field_is_classified(command):
    options, effects = MODELS[command], EFFECTS[command]
    assert effects.keys() == options.model_fields.keys()
    conditional = {field for requirement in options.iterate_requirements() for field in requirement.fields}
    conditional |= {field for field, effect in effects.items() if isinstance(effect, Unsupported)}
    assert conditional <= {field for name, _, values in REJECTIONS if name == command for field in values}


@pytest.mark.parametrize(("command", "field", "effect"), select_effects(Changes))
def test_option_changes_the_output(workspace, command, field, effect):
    baseline = workspace.get_result(command, effect.context)
    changed = workspace.get_result(command, effect.context | {field: effect.value})
    assert serialize_output(changed) != serialize_output(baseline)


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ({}, ["disease_1.scan-genes", "disease_1.scan", "disease_2.scan"]),
        ({"trait": "disease_2"}, ["disease_2.scan"]),
        ({"analysis": "scan genes"}, ["disease_1.scan-genes"]),
    ],
)
def test_trait_and_analysis_select_summaries(workspace, selection, expected):
    paths = workspace.run_command("export", SUMMARY | selection)
    assert {name.removesuffix(".summary.zip") for name in paths} == set(expected)


@pytest.mark.parametrize(("command", "field", "effect"), select_effects(Read))
def test_option_is_read_by_a_run(workspace, command, field, effect):
    assert field not in workspace.get_unread_fields(command, effect.context)


@pytest.mark.parametrize(
    ("command", "context", "field", "value"),
    [
        pytest.param(command, context, field, value, id=f"{command} {field}")
        for command, context, values in REJECTIONS
        for field, value in values.items()
    ],
)
def test_option_is_rejected_without_its_prerequisite(workspace, command, context, field, value):
    with pytest.raises(InputError, match=rf"^{format_flag(field)} (\S+ )?has no effect without .+\. Remove .+, or "):
        workspace.run_command(command, context | {field: value})


@pytest.mark.parametrize(("command", "context", "values"), REJECTIONS, ids=[each[0] for each in REJECTIONS])
def test_stating_defaults_does_not_change_the_output(workspace, command, context, values):
    """This also shows that the runs are deterministic, which `test_option_changes_the_output` relies on."""
    options = MODELS[command].from_keywords(**workspace.get_arguments(command, context))
    result = workspace.run_command(command, context | {field: options.get_default(field) for field in values})
    assert serialize_output(result) == serialize_output(workspace.get_result(command, context))


@pytest.mark.parametrize(("mode", "expected"), [("cohort", 20_000), ("expression", 500), ("trisomy", 378)])
def test_default_sample_count_depends_on_the_mode(mode, expected):
    options = MODELS["simulate"].from_keywords(mode=mode)
    assert options.people == options.get_default("people") == expected


@pytest.mark.parametrize(
    ("command", "context"), [("scan", {}), ("burden", {}), ("paths", PATH_COHORT), ("simulate", PERTURBED)]
)
def test_build_must_equal_the_cohort_build(workspace, command, context):
    result = workspace.run_command(command, context | {"build": "hg19"})
    assert serialize_output(result) == serialize_output(workspace.get_result(command, context))
    with pytest.raises(InputError, match="--build is hg38, but the cohort is on GRCh37"):
        workspace.run_command(command, context | {"build": "hg38"})


@pytest.mark.parametrize(
    ("command", "context", "guarantee"),
    [
        ("scan", {}, {"seed": 5, "threads": 1, "max_length": 10**9}),
        ("scan", {}, {"two_sided": True}),
        ("scan", {"trait": "measure"}, {"two_sided": True, "quantitative": True}),
        ("scan", FILES | {"calls": Input("complete_vcf")}, {"max_missing": 0}),
        ("ingest", {}, {"encoding": "cp1252", "type": "DEL", "columns": "start=start,sex=2"}),
        ("export", {}, {"overwrite": True}),
    ],
)
def test_satisfied_guarantees_are_accepted(workspace, command, context, guarantee):
    result = workspace.run_command(command, context | guarantee)
    assert serialize_output(result) == serialize_output(workspace.get_result(command, context))


@pytest.mark.parametrize(
    ("command", "context", "role"),
    [
        ("ingest", {}, "probe"),
        ("paths", {}, "start"),
        ("screen train", {"probes": "manifest.csv"}, "position"),
        ("screen predict", {}, "sex"),
    ],
)
def test_columns_rejects_a_role_that_the_command_does_not_read(workspace, command, context, role):
    with pytest.raises(InputError, match=f"--columns can name .+, but not '{role}'"):
        workspace.run_command(command, context | {"columns": f"{role}=1"})


def test_column_options_need_only_one_file_that_uses_them(workspace):
    renamed = create_carrier_calls([3], "2").rename({"start": "From"})
    partly_typed = workspace.typed_log2_calls.with_columns(copy_number=pl.Series([1, None]))
    context = {"calls": (partly_typed, renamed), "columns": "start=From", "gain_log2": 0.9}
    assert sorted(workspace.run_command("ingest", context).calls["sample_id"]) == ["p1", "p3"]


def test_study_rejects_a_column_that_no_file_has(workspace, write_file):
    write_file("calls.csv", workspace.small_calls.write_csv())
    write_file("samples.csv", workspace.small_samples.write_csv())
    table = 'calls = "calls.csv"\nsamples = "samples.csv"\nbuild = "hg19"\ncolumns = "quality=absent"'
    with pytest.raises(InputError, match="quality=absent has no effect"):
        cnvscale.run(write_file("study.toml", f'cohort = "cohort"\nresults = "results"\n[[ingest]]\n{table}'))
