"""A trained screen: its predictions for new samples, and its filters and saliency."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Ints
from cnvscale.methods.bistream.calibration import Calibration, measure_contamination
from cnvscale.methods.bistream.maps import MapLayout
from cnvscale.methods.bistream.network import Network
from cnvscale.methods.bistream.plain_screen import classify_imbalance, estimate_mosaic_fraction, measure_baf_z
from cnvscale.methods.bistream.signals import QcLimits, Signals
from cnvscale.methods.workers import Weights, WorkerGroup
from cnvscale.tables import SCREEN_FILTERS, SCREEN_SALIENCY, Tables

INTENDED_USE = "research use only"
_FRACTION_COLUMNS = ("mosaic_fraction", "mosaic_fraction_lower", "mosaic_fraction_upper")


@dataclass(frozen=True)
class ScreenModel:
    """The bi-stream CNN, with the probes and the calibration that it was trained on."""

    trait: str
    chrom: int
    channels: str
    transform: str
    probes: pl.DataFrame
    """`probe`, `position` and `gene`, sorted by position."""
    other_probes: pl.DataFrame
    """`probe` and `position` on the other autosomes. Only the reference probes have a position, and they come first."""
    layout: MapLayout
    calibration: Calibration
    weights: Weights

    def build_manifest(self) -> pl.DataFrame:
        """Return `probe`, `chrom` and `position` for `read_intensities`. `other_probes` get any other autosome."""
        groups = (self.probes, self.chrom), (self.other_probes, int(self.chrom == 0))
        return pl.concat(
            rows.select("probe", chrom=pl.lit(chrom, pl.Int8), position="position") for rows, chrom in groups
        )

    def call_samples(self, batch: tuple[Floats, Floats, Ints, Floats], device: str, limits: QcLimits) -> pl.DataFrame:
        """Return `screen_calls` rows for a `batch` of the array arguments of `Signals.from_intensities`."""
        calibration, signals = self.calibration, Signals.from_intensities(*batch, self.channels == "lrr-baf")
        dosage, noise = calibration.scaling.measure_dosage(signals)
        lacks_baseline = np.isnan(batch[1]) & bool(len(self.other_probes))
        profiles, contamination = (
            calibration.build_profiles(signals),
            measure_contamination(signals, calibration.clusters),
        )
        imbalances = [classify_imbalance(profile, calibration.response) for profile in profiles]
        fractions = [estimate_mosaic_fraction(each, calibration.copy_change, calibration.response) for each in profiles]
        network = Network(self.layout).initialize_weights(self.weights, WorkerGroup(device).device)
        columns = {
            "probability": network.predict_probabilities(calibration.build_inputs(signals, profiles, self.transform)),
            "dosage": dosage,
            "is_dosage_positive": calibration.dosage_classifier.classify_samples(dosage),
            "split_alleles": signals.compute_split_allele_fraction(),
            "noise": noise,
            "reason": signals.get_no_call_reasons(noise, lacks_baseline, contamination, limits),
            "is_plain_positive": calibration.apply_plain_screen(profiles, imbalances),
            "baf_z": np.array([measure_baf_z(profile) for profile in profiles]),
            "imbalance": pl.Series(imbalances, dtype=pl.String),
            "contamination": contamination[0].clip(0),
            **dict(zip(_FRACTION_COLUMNS, np.transpose(fractions), strict=True)),
        }
        is_called, is_positive = pl.col("reason").is_null(), pl.col("probability") > 0.5
        has_fraction = is_positive | pl.col("is_plain_positive") | pl.col("imbalance").is_null()
        return pl.DataFrame(columns, nan_to_null=True).with_columns(
            pl.when(is_called).then(pl.col("probability", "imbalance")).name.keep(),
            pl.when(is_called & has_fraction).then(pl.col(_FRACTION_COLUMNS)).name.keep(),
            call=_format_call(is_positive),
            dosage_call=_format_call(pl.col("is_dosage_positive")),
            plain_call=_format_call(pl.col("is_plain_positive")),
        )

    def explain_network(self, case_values: Floats) -> Tables:
        """Return `screen_filters` and `screen_saliency`, averaged over the cases' inputs."""
        network, filters = Network(self.layout).initialize_weights(self.weights), []
        for stream, name in enumerate("AB"):
            maps, kernels = network.compute_feature_maps(case_values, stream), self.weights[f"first.{stream}.weight"]
            for number, (kernel, feature_map) in enumerate(zip(kernels, maps, strict=True), 1):
                values = {"weights": kernel.ravel().tolist(), "feature_map": feature_map.ravel().tolist()}
                filters.append({"stream": name, "filter": number, "width": maps.shape[2], **values})
        saliency = network.compute_saliency(case_values).mean(axis=0)
        gene = pl.coalesce("gene", pl.format("column {}", pl.col("column") + 1)).alias("gene")
        probes = self.probes.with_columns(saliency=saliency, column=self.layout.column)
        genes = probes.group_by(gene, maintain_order=True).agg(pl.mean("saliency"), pl.min("position"), probes=pl.len())
        return {SCREEN_FILTERS: SCREEN_FILTERS.build_frame(filters), SCREEN_SALIENCY: genes}


def _format_call(is_positive: pl.Expr) -> pl.Expr:
    call = pl.when(is_positive).then(pl.lit("positive")).otherwise(pl.lit("negative"))
    return pl.when(pl.col("reason").is_null()).then(call).otherwise(pl.lit("no call"))
