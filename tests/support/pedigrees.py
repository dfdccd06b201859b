"""Simulated family cohorts, for measuring the family-wise error rate and power with relatives.

CNVs and polygenic values descend through each pedigree independently, so a null trait is heritable and yet depends on
no CNV. A planted trait also depends on `LOCUS_COUNT` inherited deletions. A "member" is a node of a pedigree, and may
have no sample (an absent parent) or two (an exact duplicate).
"""

from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

import cnvscale
from cnvscale.genome.builds import get_build
from cnvscale.genome.chromosomes import CHROMOSOMES, X, Y
from tests.support.conditions import (
    CALLED_CHROMOSOMES,
    LOCUS_COUNT,
    ConditionCohort,
    create_region_calls,
    create_regions,
    list_trait_names,
    transform_liability,
)


def _describe_three_generations(*sibship_sizes):
    """Return the template of two grandparents, their children with spouses, and sibships of cousins."""
    members = ["F M"]
    for index, size in enumerate(sibship_sizes):
        parents = f"C{index}+S{index}" if index % 2 else f"S{index}+C{index}"
        members += [f"C{index}=F+M S{index}", *(f"G{index}{child}={parents}" for child in range(size))]
    return " ".join(members)


STRUCTURES = {
    "sibships": {"f m A=f+m B=f+m C=f+m D=f+m": 1},
    "mixed": {
        "A": 0.2,
        "f m A=f+m B=f+m": 0.14,
        "F M A=F+M": 0.14,
        "F M A=F+M B=F+M C=F+M": 0.16,
        "f g M A=f+M B=g+M": 0.04,
        "f m n A=f+m B=f+n": 0.04,
        _describe_three_generations(2, 2, 3): 0.09,
        _describe_three_generations(2, 3, 3, 2): 0.09,
        _describe_three_generations(3, 2, 3, 2, 3): 0.088,
        "f m A=f+m B=A": 0.004,
        "F M A=F+M B=A": 0.004,
        "A A": 0.004,
    },
    "biobank": {
        "A": 0.7,
        "f m A=f+m B=f+m": 0.08,
        "f M A=f+M": 0.015,
        "F m A=F+m": 0.008,
        "f g m A=f+m B=g+m": 0.015,
        "f m A=f+m b=f+m s C=s+b": 0.025,
        "f m a=f+m b=f+m s t C=s+a D=b+t": 0.11,
        "F M A=F+M": 0.006,
        "f m A=f+m B=f+m C=f+m": 0.015,
        "f m a=f+m b=f+m s t C=s+a D=s+a E=b+t G=b+t": 0.025,
        "f m A=f+m B=A": 0.001,
    },
}
"""Each structure's family templates, with the fraction of samples in each.

A template lists its members, parents first. `A=f+m` is a child of father `f` and mother `m`, and `B=A` is an identical
twin of `A`. A member has one sample for each time that it is listed in upper case.
"""
CASE_FRACTIONS = {"cases_16": 0.16, "cases_1": 0.01}
_SHIFT_SCALES = {"normal": 1, "zeros": 1.1, "cases_16": 1.25, "cases_1": 1.9}
"""The factor on `_PLANTED_SHIFTS` that gives each distribution a power of about a half in unrelated samples."""
DISTRIBUTIONS = tuple(_SHIFT_SCALES)
_PLANTED_SHIFTS = np.array([0.3, 0.4, 0.5, 0.65, 0.85])
"""Each locus's effect, in standard deviations of the liability given age and sex."""
HERITABILITY, _PREDICTED_VARIANCE = 0.55, 0.35
"""Fractions of the liability's variance given age and sex. The second is the part that LOCO predictions capture."""
_LOCO_ROW_COUNT = 23
_CARRIER_COUNT, _JITTERED_FRACTION, _NON_INHERITED_FRACTION, _PROBE_SPACING = 80, 0.3, 0.1, 4000
_BUILD = get_build("GRCh37")


@dataclass(frozen=True)
class Pedigree:
    """The members of all families, as parallel arrays. A missing parent or twin is -1."""

    family: np.ndarray
    generation: np.ndarray
    father: np.ndarray
    mother: np.ndarray
    twin: np.ndarray
    """The earlier member with the same genome."""
    is_male: np.ndarray
    sample_members: np.ndarray
    """The member of each sample, in random order."""
    kinship: sparse.csr_array
    """The kinship coefficients of the members."""

    def __len__(self):
        return len(self.family)

    def iterate_generations(self):
        """Yield the non-founders of each generation: those that arise by meiosis, and their identical twins."""
        for generation in range(1, self.generation.max() + 1):
            members = np.flatnonzero((self.generation == generation) & (self.father >= 0))
            yield members[self.twin[members] < 0], members[self.twin[members] >= 0]

    def draw_genetic_values(self, variances, seed):
        """Return independent additive values of shape (members, variances), by the infinitesimal model."""
        values = np.random.default_rng(seed).standard_normal((len(self), len(variances)), np.float32)
        for children, twins in self.iterate_generations():
            midparent = (values[self.father[children]] + values[self.mother[children]]) / 2
            values[children] = midparent + values[children] * 0.5**0.5
            values[twins] = values[self.twin[twins]]
        return values * np.sqrt(variances)


@dataclass(frozen=True)
class FamilyCohort(ConditionCohort):
    """A cohort with relatives. Its `options` have the covariates, and the KING table if there is one."""

    pedigree: Pedigree
    samples: pl.DataFrame
    """The ingested sample table, in the order of `sample_id`."""
    trait_seeds: dict

    @property
    def kinship(self):
        """The true kinship coefficients of `samples`, as a sparse symmetric matrix with 1/2 on the diagonal."""
        return _get_sample_kinship(self.pedigree)

    def write_loco(self, directory: Path, prefix=""):
        """Write REGENIE's step-1 files for the traits whose names start with `prefix`, and return the path of the list.

        A prediction is on the liability scale, and is the predictable polygenic value of the other chromosomes.
        """
        header = " ".join(["FID_IID", *_get_family_ids(self.samples) + "_" + self.samples["sample_id"]])
        entries = []
        seeds = {name: seed for name, seed in self.trait_seeds.items() if name.startswith(prefix)}
        for number, (name, seed) in enumerate(seeds.items(), 1):
            values = _draw_polygenic_values(self.pedigree, seed)[self.pedigree.sample_members, :_LOCO_ROW_COUNT]
            predictions = pl.DataFrame(values.sum(axis=1, keepdims=True) - values).select(pl.all().round(5))
            rows = predictions.select(pl.all().cast(pl.String).str.join(" ")).row(0)
            lines = [header, *(f"{chrom} {row}" for chrom, row in enumerate(rows, 1))]
            (path := directory.absolute() / f"step1_{number}.loco").write_text(" \n".join(lines) + " \n")
            entries.append(f"{name} {path}\n")
        (path := directory / "step1_pred.list").write_text("".join(entries))
        return path


def simulate_families(
    structure,
    distribution,
    seed,
    null_trait_count,
    planted_trait_count,
    directory: Path,
    *,
    sample_count=4800,
    calls_per_sample=2,
    chromosomes=CALLED_CHROMOSOMES,
    kinship_sd=0.0,
    store=None,
):
    """Simulate and ingest a cohort of about `sample_count` samples, into the directory `store` or a temporary one.

    `distribution` is one of `DISTRIBUTIONS`, or a list through which the traits cycle. `sibships` and `mixed` have
    pedigree columns. `directory` receives `kinship.kin0`, with every related pair of `biobank`, or the twins and
    duplicates of `mixed`. `kinship_sd` is the standard deviation of that table's estimation error.
    """
    rng = np.random.default_rng(seed)
    pedigree = _build_pedigree(STRUCTURES[structure], sample_count, rng)
    members, planted_loci = pedigree.sample_members, create_regions(LOCUS_COUNT, 20_000_000)
    calls = _simulate_calls(pedigree, planted_loci, calls_per_sample, chromosomes, rng)
    is_carrier = np.zeros((LOCUS_COUNT, len(pedigree)), np.bool_)
    is_carrier[*calls.select("locus", "member").drop_nulls().to_numpy().T] = True

    age = rng.uniform(45, 65, pedigree.family.max() + 1)[pedigree.family] + rng.normal(0, 3, len(pedigree))
    age = np.round(age + 22 * (1 - pedigree.generation) * _count_generations(pedigree).clip(max=1)).astype(np.int64)
    age = np.where(pedigree.twin < 0, age, age[pedigree.twin])
    names = list_trait_names(null_trait_count, planted_trait_count)
    trait_seeds = dict(zip(names, rng.integers(2**63, size=len(names)), strict=True))
    traits = {}
    for name, kind in zip(names, cycle([distribution] if isinstance(distribution, str) else distribution)):
        liability = _draw_polygenic_values(pedigree, trait_seeds[name]).sum(axis=1)
        liability += rng.normal(0.02 * (age - 55) + 0.3 * pedigree.is_male, (1 - HERITABILITY) ** 0.5)
        shift = name.startswith("planted") * _SHIFT_SCALES[kind] * (_PLANTED_SHIFTS @ is_carrier)
        if kind in CASE_FRACTIONS:  # Planted loci add cases, or they would compete for the few of a rare disease.
            threshold = np.quantile(liability[members], 1 - CASE_FRACTIONS[kind])
            traits[name] = ((liability + shift)[members] > threshold).astype(np.int8)
        else:
            traits[name] = transform_liability((liability + shift)[members], kind, rng)

    samples = _build_sample_table(pedigree, structure != "biobank").with_columns(age=age[members], **traits)
    calls = calls.join(samples.select("sample_id", member=members), "member", maintain_order="left")
    calls = calls.select("sample_id", pl.lit(pl.Series(CHROMOSOMES)).gather("chrom").alias("chrom"), *_CALL_COLUMNS)
    options = {"covariates": "age,sex"}
    if structure != "sibships":
        min_kinship = 0.5 if structure == "mixed" else 0
        options["kinship"] = _write_king_table(directory, pedigree, samples, min_kinship, kinship_sd, rng)
    store = cnvscale.ingest(store, calls=calls, samples=samples, build=_BUILD.name)
    return FamilyCohort(store, options, planted_loci, pedigree, samples, trait_seeds)


def _parse_template(template):
    """Return rows of (generation, father, mother, twin), the member of each sample, and the kinship matrix."""
    indices, rows, sample_members = {}, [], []
    for name, _, origin in (entry.partition("=") for entry in template.split()):
        if name not in indices:
            indices[name] = len(rows)
            match [indices[source] for source in origin.split("+") if source]:
                case [father, mother]:
                    rows[father][0] = rows[mother][0] = max(rows[father][0], rows[mother][0])
                    rows.append([rows[father][0] + 1, father, mother, -1])
                case [twin]:
                    rows.append([*rows[twin][:3], twin])
                case _:
                    rows.append([0, -1, -1, -1])
        if name[0].isupper():
            sample_members.append(indices[name])
    kinship = np.eye(len(rows)) / 2
    for index, (_, father, mother, twin) in enumerate(rows):
        if father >= 0:
            sources = [father, mother] if twin < 0 else [twin]
            kinship[index, :index] = kinship[:index, index] = kinship[sources, :index].mean(axis=0)
    return np.array(rows), np.array(sample_members), kinship


def _build_pedigree(templates, sample_count, rng):
    columns, sample_members, blocks, member_count, family_count = [], [], [], 0, 0
    for template, fraction in templates.items():
        rows, sampled, kinship = _parse_template(template)
        copy_count = max(1, round(sample_count * fraction / len(sampled)))
        offsets = member_count + len(rows) * np.arange(copy_count)
        links = np.where(rows[:, 1:] < 0, -1, rows[:, 1:] + offsets[:, None, None]).reshape(-1, 3)
        family = np.repeat(family_count + np.arange(copy_count), len(rows))
        columns.append(np.column_stack([family, np.tile(rows[:, 0], copy_count), links]))
        sample_members.append((offsets[:, None] + sampled).ravel())
        blocks.append(sparse.kron(sparse.eye_array(copy_count), sparse.csr_array(kinship), "csr"))
        member_count, family_count = member_count + len(family), family_count + copy_count
    family, generation, father, mother, twin = np.concatenate(columns).T
    is_male = rng.random(member_count) < 0.5
    is_male[father[father >= 0]], is_male[mother[mother >= 0]] = True, False
    is_male = np.where(twin < 0, is_male, is_male[twin])
    sample_members = rng.permutation(np.concatenate(sample_members))
    return Pedigree(family, generation, father, mother, twin, is_male, sample_members, sparse.block_diag(blocks, "csr"))


def _count_generations(pedigree):
    """Return, for each member, the number of generations of its family that follow the first."""
    counts = np.zeros(pedigree.family.max() + 1, np.int64)
    np.maximum.at(counts, pedigree.family, pedigree.generation)
    return counts[pedigree.family]


def _get_sample_kinship(pedigree):
    return pedigree.kinship[pedigree.sample_members][:, pedigree.sample_members]


def _draw_polygenic_values(pedigree, seed):
    """Return a column of predictable values for each row of a LOCO file, and a last column of unpredictable ones."""
    variances = [_PREDICTED_VARIANCE / _LOCO_ROW_COUNT] * _LOCO_ROW_COUNT + [HERITABILITY - _PREDICTED_VARIANCE]
    return pedigree.draw_genetic_values(variances, seed)


_CALL_COLUMNS = ("start", "end", "type")


def _simulate_calls(pedigree, planted_loci, calls_per_sample, chromosomes, rng):
    """Return the members' calls, with `chrom` as an index. `locus` is the row of `planted_loci`, or null."""
    founders = np.flatnonzero(pedigree.father < 0)
    genome_fraction = sum(_BUILD.lengths[CHROMOSOMES.index(name)] for name in chromosomes) / sum(_BUILD.lengths)
    tables = cnvscale.simulate(
        people=len(founders),
        calls_per_person=calls_per_sample / genome_fraction,
        hot_spots=min(3000, len(pedigree.sample_members) // 10),
        cores=0,
        principal_components=0,
        seed=int(rng.integers(2**31)),
    )
    # Sorting both by sex gives nearly every male founder the calls of a male.
    simulated = tables["samples"].sort(pl.col("sex") == "male", maintain_order=True)
    simulated = simulated.select("sample_id", member=founders[np.argsort(pedigree.is_male[founders], kind="stable")])
    calls = tables["calls"].filter(pl.col("chrom").is_in(chromosomes))
    calls = calls.join(simulated, "sample_id", maintain_order="left").select("member", "chrom", *_CALL_COLUMNS)
    is_carrier = rng.random((LOCUS_COUNT, len(founders))) < _CARRIER_COUNT / len(pedigree.sample_members)
    planted = create_region_calls(planted_loci.with_row_index("locus"), is_carrier, pl.Series("member", founders), rng)
    calls = pl.concat([calls, planted], how="diagonal_relaxed")
    calls = calls.with_columns(pl.col("chrom").replace_strict(CHROMOSOMES, range(len(CHROMOSOMES))))
    for chrom, (start, end) in ((X, _BUILD.non_par_x), (Y, _BUILD.non_par_y)):  # Pseudoautosomal calls are omitted.
        calls = calls.filter((pl.col("chrom") != chrom) | (pl.col("start") >= start) & (pl.col("end") <= end))

    is_sporadic = (rng.random(calls.height) < _NON_INHERITED_FRACTION) & calls["locus"].is_null().to_numpy()
    sporadic = calls.filter(is_sporadic).with_columns(member=rng.choice(pedigree.sample_members, is_sporadic.sum()))
    calls = pl.concat([transmit_calls(pedigree, calls.filter(~is_sporadic), rng), sporadic])
    calls = calls.filter((calls["chrom"].to_numpy() != Y) | pedigree.is_male[calls["member"]])
    # A caller's breakpoints are off by a few probes. The limit keeps every length positive and every call in bounds.
    max_shift = ((calls["end"] - calls["start"]).to_numpy() // (4 * _PROBE_SPACING)).clip(max=3)
    shifts = rng.integers(0, max_shift + 1, (2, calls.height)) * (rng.random(calls.height) < _JITTERED_FRACTION)
    return calls.with_columns(pl.col("start") + shifts[0] * _PROBE_SPACING, pl.col("end") - shifts[1] * _PROBE_SPACING)


def transmit_calls(pedigree, calls, rng):
    """Return the founders' `calls` and their descendants' copies, with one crossover per chromosome and meiosis.

    Haplotype 0 is paternal and 1 is maternal, so a male has his Y on 0 and his X on 1.
    """
    chrom, is_male = calls["chrom"].to_numpy(), pedigree.is_male[calls["member"]]
    haplotype = np.where(is_male & (chrom >= X), chrom == X, rng.random(calls.height) < 0.5)
    calls = calls.with_columns(haplotype=haplotype).filter(is_male | (chrom != Y))
    lengths = np.array(_BUILD.lengths)
    for children, twins in pedigree.iterate_generations():
        for is_maternal, parents in ((False, pedigree.father), (True, pedigree.mother)):
            meioses = pl.DataFrame({"member": parents[children], "meiosis": np.arange(len(children))})
            candidates = calls.join(meioses, "member", maintain_order="left_right")
            meiosis, chrom, start, haplotype = (
                candidates[name].to_numpy() for name in ("meiosis", "chrom", "start", "haplotype")
            )
            first, crossover = rng.random((2, len(children), len(lengths)), np.float32)[:, meiosis, chrom]
            transmitted = (first < 0.5) ^ (start > crossover * lengths[chrom])
            if not is_maternal:
                transmitted = np.where(chrom >= X, ~pedigree.is_male[children[meiosis]], transmitted)
            copies = candidates.drop("meiosis").with_columns(member=children[meiosis], haplotype=is_maternal)
            calls = pl.concat([calls, copies.filter(haplotype == transmitted)])
        copies = calls.join(
            pl.DataFrame({"member": pedigree.twin[twins], "twin": twins}), "member", maintain_order="left"
        )
        calls = pl.concat([calls, copies.with_columns(member="twin").drop("twin")])
    return calls.drop("haplotype")


def _format_ids(prefix, numbers):
    return prefix + pl.Series(numbers).cast(pl.String).str.zfill(7)


def _build_sample_table(pedigree, has_pedigree_columns):
    members = pedigree.sample_members
    sample_ids = _format_ids("S", np.arange(len(members)))
    columns = {"sample_id": sample_ids, "sex": np.where(pedigree.is_male[members], "male", "female")}
    if has_pedigree_columns:
        sample_indices = np.full(len(pedigree), -1)
        sample_indices[members] = np.arange(len(members))
        is_absent = pl.Series(sample_indices < 0)
        member_ids = _format_ids("P", np.arange(len(pedigree))).zip_with(is_absent, _format_ids("S", sample_indices))
        member_ids = member_ids.append(pl.Series(["0"]))  # Index -1 selects PLINK's code for an unknown parent.
        columns["family_id"] = _format_ids("F", pedigree.family[members])
        columns |= {
            "father_id": member_ids[pedigree.father[members]],
            "mother_id": member_ids[pedigree.mother[members]],
        }
    return pl.DataFrame(columns)


def _get_family_ids(samples):
    return samples.get_column("family_id", default=samples["sample_id"])


def _write_king_table(directory, pedigree, samples, min_kinship, kinship_sd, rng):
    pairs = sparse.triu(_get_sample_kinship(pedigree), 1, "coo")
    ids, family_ids, (first, second) = samples["sample_id"], _get_family_ids(samples), pairs.coords
    estimates = rng.normal(pairs.data, kinship_sd * (pairs.data < 0.5)).round(4)
    columns = {"FID1": family_ids[first], "ID1": ids[first], "FID2": family_ids[second], "ID2": ids[second]}
    table = pl.DataFrame(columns | {"Kinship": estimates}).filter(pairs.data >= min_kinship)
    table.write_csv(path := directory / "kinship.kin0", separator="\t")
    return path
