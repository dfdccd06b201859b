"""Serialization of a trained screen as tables."""

from dataclasses import fields

import polars as pl

from cnvscale.genome.chromosomes import CHROMOSOMES
from cnvscale.methods.bistream.alleles import GenotypeClusters
from cnvscale.methods.bistream.calibration import Calibration, NoiseModel
from cnvscale.methods.bistream.maps import MapLayout
from cnvscale.methods.bistream.model import ScreenModel
from cnvscale.methods.bistream.signals import DosageClassifier, Scaling
from cnvscale.pipeline.saved_networks import decode_weights, encode_weights, read_model_table
from cnvscale.store.snapshot import Snapshot
from cnvscale.tables import SCREEN_MODEL, SCREEN_PROBES, SCREEN_WEIGHTS, Table, Tables

_CLUSTER_COLUMNS = ("cluster_aa", "cluster_ab", "cluster_bb", "baf_weight", "b_frequency")


def encode_screen(model: ScreenModel) -> Tables:
    """Return the `screen_model`, `screen_probes` and `screen_weights` tables."""
    layout, calibration = model.layout, model.calibration
    scaling, clusters = calibration.scaling, calibration.clusters
    settings: dict[str, object] = {
        "chrom": CHROMOSOMES[model.chrom],
        "channels": model.channels,
        "transform": model.transform,
    }
    settings |= {
        **vars(calibration.dosage_classifier),
        **vars(calibration.noise_model),
        "response": calibration.response,
    }
    settings["height"], settings["width"] = layout.shape
    settings["spread_a"], settings["spread_b"] = scaling.standard_deviation
    probes = model.probes.with_columns(row=layout.row, column=layout.column, normal_dosage=scaling.normal_dosage)
    probes = probes.with_columns(centre_a=scaling.center[0], centre_b=scaling.center[1])
    probes = pl.concat([probes, model.other_probes], how="diagonal")
    cluster_columns = zip(_CLUSTER_COLUMNS, [*clusters.centers, clusters.weights, clusters.b_frequency], strict=True)
    padded = (
        pl.Series(name, values).extend_constant(None, probes.height - len(values)) for name, values in cluster_columns
    )
    return {
        SCREEN_MODEL: SCREEN_MODEL.build_frame([settings]).fill_nan(None),
        SCREEN_PROBES: probes.with_columns(padded),
        SCREEN_WEIGHTS: encode_weights(model.weights),
    }


def _read_declared_columns(results: Snapshot, table: Table) -> pl.DataFrame:
    rows = table.conform_frame(read_model_table(results, table, "screen train"))
    return rows.with_columns(pl.col(each.name).fill_null(each.default) for each in table.columns if each.default)


def load_screen(results: Snapshot) -> ScreenModel:
    """Read the model from the tables that `encode_screen` returns. A null parameter becomes NaN."""
    settings, all_probes = (_read_declared_columns(results, table) for table in (SCREEN_MODEL, SCREEN_PROBES))
    settings = settings.with_columns(pl.col(pl.Float64).fill_null(float("nan")))
    probes, center = all_probes.drop_nulls("row"), ("centre_a", "centre_b")
    standard_deviation = settings["spread_a", "spread_b"].to_numpy()[0]
    clusters = all_probes.drop_nulls("position").select(_CLUSTER_COLUMNS).to_numpy().T
    calibration = Calibration(
        Scaling(probes.select(center).to_numpy().T, standard_deviation, probes["normal_dosage"].to_numpy()),
        DosageClassifier(settings[0, "threshold"], settings[0, "direction"]),
        GenotypeClusters(clusters[:3], *clusters[3:]),
        NoiseModel(*(settings[0, field.name] for field in fields(NoiseModel))),
        settings[0, "response"],
    )
    return ScreenModel(
        settings[0, "trait"],
        CHROMOSOMES.index(settings[0, "chrom"]),
        settings[0, "channels"],
        settings[0, "transform"],
        probes.select("probe", "position", "gene"),
        all_probes.filter(pl.col("row").is_null()).select("probe", "position"),
        MapLayout(probes["row"].to_numpy(), probes["column"].to_numpy(), (settings[0, "height"], settings[0, "width"])),
        calibration,
        decode_weights(results[SCREEN_WEIGHTS.name]),
    )
