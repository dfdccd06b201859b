"""A small disorder beside two large ones, for CNVDeep's pre-training."""

import polars as pl

import cnvscale


def simulate_small_disorder(seed, has_own_loci=False, **options):
    """Return the `calls`, `samples` and `truth` of the traits `small`, `large_1` and `large_2`.

    Each sample is ascertained for one disorder, and by default `small` has about 1,000 cases. The large ones have 26
    loci: 14 in common and 6 each. `small` has the 20 of `large_1` or, with `has_own_loci`, the 14 and 6 others.
    """
    settings = {"people": 100_000, "cores": 20, "core_carriers": 250, "shared_fraction": 0.7, "case_fraction": 0.08}
    tables, index = cnvscale.simulate(traits=3, seed=seed, **settings | options), pl.int_range(pl.len()) % 16
    sources = {"small": "disease_3" if has_own_loci else "disease_1", "large_1": "disease_1", "large_2": "disease_2"}
    masks = {"small": index < 2, "large_1": index.is_between(2, 8), "large_2": index > 8}
    traits = {name: pl.when(masks[name]).then(source) for name, source in sources.items()}
    truth = (tables["truth"].filter(trait=source).with_columns(trait=pl.lit(name)) for name, source in sources.items())
    return tables | {
        "samples": tables["samples"].select(pl.exclude("^disease.*$"), **traits),
        "truth": pl.concat(truth),
    }
