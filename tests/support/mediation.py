"""Simulated inputs of `paths` from a logistic model with known direct and mediated effects."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import optimize, special, stats

from tests.support.cohorts import create_samples


def create_matrix(kind, values):
    names = pl.Series(kind, [f"{kind}{index}" for index in range(len(values))])
    return pl.DataFrame(values, [f"p{index}" for index in range(values.shape[1])], orient="row").insert_column(0, names)


def get_rows(names):
    """Return the row index of each name from `create_matrix`."""
    return names.str.extract(r"(\d+)").cast(int).to_numpy()


@dataclass(frozen=True)
class PathTruth:
    slopes: np.ndarray
    """The effect of each CNV on each gene, with shape (genes, CNVs)."""
    gene_effects: np.ndarray
    direct_effects: np.ndarray

    @property
    def is_causal(self):
        return self.direct_effects + self.gene_effects @ self.slopes != 0

    def evaluate_paths(self, results):
        """Return `paths` with each row's true effects, its `kind`, and whether its intervals cover them."""
        gene, cnv = (get_rows(results.paths[kind]) for kind in ("gene", "cnv"))
        unselected_effects = self.gene_effects.copy()
        unselected_effects[get_rows(results.gene_edges["gene"])] = 0
        kinds = np.where(self.slopes[gene, cnv] == 0, "no CNV-gene link", "planted")
        paths = results.paths.with_columns(
            kind=pl.Series(np.where(self.gene_effects[gene] == 0, "no gene-trait link", kinds), dtype=pl.String),
            true_indirect=self.slopes[gene, cnv] * self.gene_effects[gene],
            true_direct=(self.direct_effects + unselected_effects @ self.slopes)[cnv],
        )
        return paths.with_columns(
            pl.col(f"true_{name}").is_between(f"{name}_lower", f"{name}_upper").alias(f"covers_{name}")
            for name in ("indirect", "direct")
        )


@dataclass(frozen=True)
class PathDesign:
    """The mean magnitudes of the effects are per standard deviation of a CNV, and per residual one of a gene."""

    sample_count: int = 600
    cnv_count: int = 400
    gene_count: int = 60
    mediated_count: int = 10
    """CNVs that act on one of the first five genes, which have `gene_effect`."""
    direct_count: int = 10
    """CNVs that act on the trait through no measured gene."""
    eqtl_count: int = 0
    """CNVs with a strong effect on a gene that has no effect on the trait."""
    pleiotropic: bool = False
    """Whether the CNVs that act on the first five genes have a direct effect too."""
    slope: float = 0.3
    gene_effect: float = 0.6
    direct_effect: float = 0.25
    carrier_frequency: float | None = None
    """That of 0/1 CNVs. By default they have five levels."""
    neighbor_correlation: float = 0
    """The autocorrelation of the latent normal variables of adjacent CNVs."""
    stratum_count: int = 0
    """With strata, they and the covariate `age` shift the CNVs, the genes and the trait."""
    prevalence: float | None = None
    """With a prevalence, half of the samples are drawn from the cases. Otherwise the sample is random."""

    def simulate_inputs(self, seed):
        """Return the keyword arguments of `paths`, and the `PathTruth`."""
        rng = np.random.default_rng(seed)
        size = self.sample_count if self.prevalence is None else int(0.6 * self.sample_count / self.prevalence)
        stratum, age = rng.permutation(size) % max(self.stratum_count, 1), rng.normal(size=size)

        def draw_confounding(row_count):
            if not self.stratum_count:
                return np.zeros((row_count, 1))
            shifts = rng.normal(size=(row_count, self.stratum_count))[:, stratum]
            return 0.4 * (shifts + rng.normal(size=(row_count, 1)) * age)

        latent = rng.standard_normal((self.cnv_count, size), np.float32)
        for row in range(1, self.cnv_count if self.neighbor_correlation else 0):
            latent[row] = (
                self.neighbor_correlation * latent[row - 1] + (1 - self.neighbor_correlation**2) ** 0.5 * latent[row]
            )
        latent += draw_confounding(self.cnv_count)
        if self.carrier_frequency is None:
            cnvs, cnv_deviation = latent.round().clip(-2, 2), 1
        else:
            cnvs = (latent > stats.norm.isf(self.carrier_frequency)).astype(np.float32)
            cnv_deviation = stats.bernoulli.std(self.carrier_frequency)
        truth = self._draw_effects(rng, cnv_deviation)
        genes = truth.slopes @ cnvs + rng.normal(size=(self.gene_count, size)) + draw_confounding(self.gene_count)
        log_odds = truth.gene_effects @ genes + truth.direct_effects @ cnvs + 2 * draw_confounding(1)[0]
        intercept = optimize.brentq(lambda x: special.expit(log_odds + x).mean() - (self.prevalence or 0.5), -50, 50)
        is_case, selected = rng.random(size) < special.expit(log_odds + intercept), np.arange(size)
        if self.prevalence is not None:
            selected = np.concatenate([selected[mask][: self.sample_count // 2] for mask in (is_case, ~is_case)])
        columns = {"disease": is_case.astype(int)} | ({"batch": stratum, "age": age} if self.stratum_count else {})
        inputs = {
            "cnv": create_matrix("cnv", cnvs[:, selected]),
            "expression": create_matrix("gene", genes[:, selected]),
            "samples": create_samples(len(selected), **{name: values[selected] for name, values in columns.items()}),
            "trait": "disease",
        }
        return inputs | ({"strata": "batch", "covariates": "age"} if self.stratum_count else {}), truth

    def _draw_effects(self, rng, cnv_deviation):
        def draw_magnitudes(count):
            return rng.choice([-1, 1], count) * rng.uniform(0.5, 1.5, count)

        counts = np.cumsum([self.mediated_count, self.direct_count, self.eqtl_count])
        mediated, direct, eqtls, _ = np.split(rng.permutation(self.cnv_count), counts)
        slopes = np.zeros((self.gene_count, self.cnv_count))
        gene_effects, direct_effects = np.zeros(self.gene_count), np.zeros(self.cnv_count)
        slopes[np.arange(len(mediated)) % 5, mediated] = self.slope * draw_magnitudes(len(mediated))
        slopes[5 + np.arange(len(eqtls)) % (self.gene_count - 5), eqtls] = draw_magnitudes(len(eqtls))
        gene_effects[:5] = self.gene_effect * draw_magnitudes(5)
        direct = np.append(direct, mediated) if self.pleiotropic else direct
        direct_effects[direct] = self.direct_effect * draw_magnitudes(len(direct))
        return PathTruth(slopes / cnv_deviation, gene_effects, direct_effects / cnv_deviation)
