"""A simulated cohort: samples, their calls, traits that depend on planted regions, and the truth table."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import batched

import numpy as np
import polars as pl
from scipy.optimize import brentq
from scipy.special import expit

from cnvscale.arrays import Array, Floats, Ints
from cnvscale.genome.builds import Build, get_build
from cnvscale.genome.chromosomes import Y
from cnvscale.genome.intervals import CHROM_AS_NAME, TYPE
from cnvscale.genome.ploidy import FEMALE, MALE, get_expected_copy_number
from cnvscale.options.simulate import CohortSimulationOptions
from cnvscale.simulation.calls import CallSimulator, Cnvs
from cnvscale.tables import TRUTH

_BATCH_EFFECT = 0.7
"""The batch effect on the liability falls linearly from this, in the first batch, to its negative in the last."""
_AGE_EFFECT, _SEX_EFFECT, _SHARED_LIABILITY_SD = 0.2, 0.2, 0.5
_MODEL_TYPES = {"mirror": "MIRROR", "any": "ANY", "dosage": "DOSAGE", "homozygous": "HOMDEL"}


class _Covariates:
    def __init__(self, options: CohortSimulationOptions, rng: np.random.Generator) -> None:
        self.components = rng.normal(size=(max(options.principal_components, 1), options.people)).round(4)
        """The principal components. The first is the ancestry, and exists even if no component is written."""
        self.sex = rng.choice([MALE, FEMALE], options.people)
        self.age = rng.integers(40, 71, options.people)
        self.batch = rng.integers(0, options.batches, options.people)


def simulate_cohort(options: CohortSimulationOptions, seed: int) -> dict[str, pl.DataFrame]:
    """Return the tables `calls`, `samples` and `truth`.

    A trait's liability is a background that all traits share, plus each planted region's effect times the sample's
    genotype. It is the log odds of a case/control trait up to an intercept, and the mean of a quantitative trait.
    """
    rng = np.random.default_rng(seed)
    simulator = CallSimulator(get_build(options.build), options.probe_spacing, rng)
    covariates = _Covariates(options, rng)
    trait_names = _generate_names("disease", options.traits) + _generate_names("measure", options.quantitative_traits)
    regions, effects = _plant_regions(options, trait_names, simulator)
    calls = pl.concat(_draw_neutral_calls(options, covariates.components[0], simulator))
    calls = pl.concat([calls, *_draw_planted_calls(options, regions, covariates.batch, simulator)])
    is_male = pl.lit(pl.Series(covariates.sex == MALE)).gather(pl.col("sample_index"))
    calls = calls.filter((pl.col("chrom") != Y) | is_male)
    calls = _drop_duplicates(calls.sort("sample_index", "chrom", "start", maintain_order=True))
    # A separate stream keeps the other draws independent of this fraction.
    magnitude = 1 + (np.random.default_rng([seed, 1]).random(calls.height) < options.two_copy_fraction)
    calls = calls.with_columns(copy_change=np.where(calls["duplication"], magnitude, -magnitude))
    models = ["carrier"] * options.artefacts + [options.region_model] * (len(regions) - options.artefacts)
    genotypes = _find_genotypes(calls, regions, models)

    background = _draw_background_liability(options, covariates, rng)
    traits: dict[str, Array] = {}
    for index, name in enumerate(trait_names):
        liability, is_binary = background.copy(), index < options.traits
        for carriers, genotype, effect in _iterate_effects(effects.filter(trait=name), genotypes, options):
            liability[carriers] += genotype * (np.log(effect) if is_binary else effect)
        if is_binary:
            traits[name] = _draw_case_status(liability, options.case_fraction, rng)
        else:
            values = liability + rng.normal(size=options.people)
            traits[name] = (np.exp(values) if options.skewed else values).round(4)

    samples = _build_sample_table(options, covariates).with_columns(**traits)
    carrier_counts = pl.Series("carriers", [len(carriers) for carriers, _ in genotypes], pl.Int64)
    types = pl.coalesce(pl.lit(pl.Series(map(_MODEL_TYPES.get, models), dtype=pl.String)), TYPE).alias("type")
    truth = effects.hstack(regions.to_frame().with_columns(CHROM_AS_NAME, types, carrier_counts)[effects["region"]])
    calls = _build_call_table(calls, samples["sample_id"], covariates.sex, simulator.build)
    return {"calls": calls, "samples": samples, "truth": TRUTH.conform_frame(truth)}


def _plant_regions(
    options: CohortSimulationOptions, trait_names: list[str], simulator: CallSimulator
) -> tuple[Cnvs, pl.DataFrame]:
    """Return the regions (artefacts, protective, shared causal, then trait-specific causal) and their effects."""
    shared_count, first_causal = options.shared_region_count, options.artefacts + options.protective_cores
    specific_count = options.cores - shared_count
    regions = simulator.draw_separated(first_causal + options.causal_region_count, options.core_length)
    rows: list[tuple[object, ...]] = [("artefact", None, region, None) for region in range(options.artefacts)]
    for index, name in enumerate(trait_names):
        odds_ratio, shift = options.odds_ratio, options.effect_size
        causal_effect, protective_effect = (odds_ratio, 1 / odds_ratio) if index < options.traits else (shift, -shift)
        first_specific = shared_count + specific_count * index
        causal = [*range(shared_count), *range(first_specific, first_specific + specific_count)]
        rows += [("protective", name, region, protective_effect) for region in range(options.artefacts, first_causal)]
        rows += [("causal", name, first_causal + region, causal_effect) for region in causal]
    schema = {"kind": pl.String, "trait": pl.String, "region": pl.Int64, "effect": pl.Float64}
    effects = pl.DataFrame(rows, schema, orient="row")
    return regions if options.pair_gap is None else regions.arrange_in_pairs(first_causal, options.pair_gap), effects


def _iterate_effects(
    effects: pl.DataFrame, genotypes: list[tuple[Ints, Ints]], options: CohortSimulationOptions
) -> Iterator[tuple[Ints, Ints | int, float]]:
    """Yield the samples, their genotypes and the effect of each term of one trait's liability."""
    is_paired = (pl.col("kind") == "causal") & (options.causal_model == "two-hit")
    for region, effect in effects.filter(~is_paired).select("region", "effect").iter_rows():
        yield *genotypes[region], effect
    for (first, effect), (second, _) in batched(effects.filter(is_paired)["region", "effect"].rows(), 2, strict=True):
        yield np.intersect1d(genotypes[first][0], genotypes[second][0]), 1, effect


def _generate_names(stem: str, count: int) -> list[str]:
    return [stem] if count == 1 else [f"{stem}_{number + 1}" for number in range(count)]


def _draw_neutral_calls(
    options: CohortSimulationOptions, ancestry: Floats, simulator: CallSimulator
) -> list[pl.DataFrame]:
    """Return private, hot-spot and common calls. Carriers of every tenth hot spot depend on `ancestry`."""
    rng, sample_count = simulator.rng, options.people
    call_count = round(sample_count * options.calls_per_person)
    recurrent_count = round(call_count * options.recurrent_fraction)
    private = simulator.draw_uniform(call_count - recurrent_count, options.call_length)

    hot_spot_weights = rng.lognormal(0, 1, options.hot_spots)
    hot_spot = rng.choice(options.hot_spots, recurrent_count, p=hot_spot_weights / hot_spot_weights.sum())
    carriers = rng.integers(0, sample_count, recurrent_count)
    is_confounded = hot_spot % 10 == 0
    sample_weights = np.exp(options.confounding * ancestry)
    carriers[is_confounded] = rng.choice(sample_count, is_confounded.sum(), p=sample_weights / sample_weights.sum())
    recurrent = simulator.jitter_breakpoints(simulator.draw_uniform(options.hot_spots, options.call_length)[hot_spot])

    common = simulator.draw_uniform(options.common_cnvs, options.call_length)
    return [
        simulator.create_calls(rng.integers(0, sample_count, len(private)), private),
        simulator.create_calls(carriers, recurrent),
        _draw_jittered_calls(common, np.arange(sample_count), rng.uniform(0.05, 0.5, len(common)), simulator),
    ]


def _draw_planted_calls(
    options: CohortSimulationOptions, regions: Cnvs, batch: Ints, simulator: CallSimulator
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return calls that cover the protective and causal regions, and artefact calls in the first batch."""
    rng, artefacts, with_effect = simulator.rng, regions[: options.artefacts], regions[options.artefacts :]
    frequencies = np.full(len(with_effect), min(1.0, options.core_carriers / options.people))
    region, carriers = _draw_carriers(np.arange(options.people), frequencies, rng)
    cnvs = with_effect[region]
    if options.region_model != "carrier":
        cnvs = replace(cnvs, duplication=(rng.random(len(cnvs)) < 0.5) & (options.causal_model != "homozygous"))
    return (
        simulator.create_calls(carriers, simulator.add_flanks(cnvs)),
        _draw_jittered_calls(artefacts, np.flatnonzero(batch == 0), rng.uniform(0.02, 0.1, len(artefacts)), simulator),
    )


def _draw_jittered_calls(cnvs: Cnvs, candidates: Ints, frequencies: Floats, simulator: CallSimulator) -> pl.DataFrame:
    cnv_index, carriers = _draw_carriers(candidates, frequencies, simulator.rng)
    return simulator.create_calls(carriers, simulator.jitter_breakpoints(cnvs[cnv_index]))


def _draw_carriers(candidates: Ints, frequencies: Floats, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Return (CNV index, sample index) pairs. Each candidate sample carries CNV j with probability frequencies[j]."""
    counts = rng.binomial(len(candidates), frequencies)
    carriers = [rng.choice(candidates, count, replace=False) for count in counts]
    return np.repeat(np.arange(len(counts)), counts), np.concatenate([candidates[:0], *carriers])


def _find_genotypes(calls: pl.DataFrame, regions: Cnvs, models: list[str]) -> list[tuple[Ints, Ints]]:
    """Return each region's carriers and their genotypes under its model, from planted and neutral calls alike."""
    partitions, results = calls.partition_by("chrom", as_dict=True), []
    for (chrom, start, end, is_duplication), model in zip(regions.to_frame().iter_rows(), models, strict=True):
        rows = partitions.get((chrom,), calls.clear()).filter(pl.col("start") < end, pl.col("end") > start)
        carriers, indices = np.unique(rows["sample_index"].to_numpy(), return_inverse=True)
        gain, loss = np.zeros((2, len(carriers)), np.int64)
        np.maximum.at(gain, indices, rows["copy_change"].to_numpy())
        np.maximum.at(loss, indices, -rows["copy_change"].to_numpy())
        genotypes = {
            "carrier": np.sign(gain if is_duplication else loss),
            "mirror": np.sign(gain) - np.sign(loss),
            "any": np.sign(gain + loss),
            "dosage": gain - loss,
            "homozygous": loss // 2,
        }[model]
        results.append((carriers[genotypes != 0], genotypes[genotypes != 0]))
    return results


def _draw_background_liability(
    options: CohortSimulationOptions, covariates: _Covariates, rng: np.random.Generator
) -> Floats:
    """Return the part of the liability that all traits share, which makes them correlated."""
    batch_effects = np.linspace(_BATCH_EFFECT, -_BATCH_EFFECT, options.batches)
    return (
        _AGE_EFFECT * (covariates.age - 55) / 9
        + _SEX_EFFECT * (covariates.sex == MALE)
        + options.confounding * covariates.components[0]
        + batch_effects[covariates.batch]
        + _SHARED_LIABILITY_SD * rng.normal(size=options.people)
    )


def _draw_case_status(log_odds: Floats, case_fraction: float, rng: np.random.Generator) -> Ints:
    intercept = brentq(lambda shift: expit(log_odds + shift).mean() - case_fraction, -100, 100, xtol=1e-4)
    return np.asarray(rng.random(len(log_odds)) < expit(log_odds + intercept), np.int8)


def _build_sample_table(options: CohortSimulationOptions, covariates: _Covariates) -> pl.DataFrame:
    number = pl.int_range(1, options.people + 1, eager=True).cast(pl.String)
    columns = {
        "sample_id": "sim" + number.str.zfill(len(str(options.people))),
        "sex": pl.Series(covariates.sex).replace_strict({MALE: "male", FEMALE: "female"}),
        "age": pl.Series(covariates.age),
    }
    if options.batches > 1:
        columns["batch"] = "batch" + pl.Series(covariates.batch + 1).cast(pl.String)
    components = covariates.components[: options.principal_components]
    return pl.DataFrame(columns | {f"pc{index + 1}": pl.Series(row) for index, row in enumerate(components)})


def _drop_duplicates(calls: pl.DataFrame) -> pl.DataFrame:
    """Drop repeats from a sample drawn twice for one hot spot. The calls are sorted, so only ties are compared."""
    key = pl.col("sample_index", "start")
    ties_previous = pl.all_horizontal(key == key.shift()).fill_null(False)
    tied = calls.with_row_index().filter(ties_previous | ties_previous.shift(-1, fill_value=False))
    duplicates = tied.filter(~pl.struct(*calls.columns).is_first_distinct())["index"]
    return calls.filter(~pl.int_range(pl.len(), dtype=pl.UInt32).is_in(duplicates.implode()))


def _build_call_table(calls: pl.DataFrame, sample_ids: pl.Series, sex: Ints, build: Build) -> pl.DataFrame:
    carrier_sex = pl.lit(pl.Series(sex).gather(calls["sample_index"]))
    expected = get_expected_copy_number(build, pl.col("chrom"), pl.col("start"), pl.col("end"), carrier_sex)
    calls = calls.with_columns(copy_number=(expected + pl.col("copy_change").cast(pl.Int32)).clip(0))
    sample_id = sample_ids.gather(calls["sample_index"])
    return calls.select(sample_id, CHROM_AS_NAME, "start", "end", TYPE, "copy_number", "probes")
