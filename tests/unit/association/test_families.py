"""Families, clusters and block-diagonal algebra, against dense arrays."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csgraph

from cnvscale.association.clusters import KIND_COUNT, MAX_UNIT_SIZE
from cnvscale.association.families import Families
from cnvscale.association.models.mixed_fit import MixedFit
from cnvscale.stats.components import label_components
from cnvscale.stats.variance_components import Spectrum
from tests.support.dense import from_dense, generate_dense_matrices, to_dense

SEEDS = st.integers(0, 2**32)


def draw_families(sample_count, seed):
    """Return families of random sizes and shapes, and R. It can have negative eigenvalues."""
    rng = np.random.default_rng(seed)
    first, second = np.nonzero(np.triu(rng.random((sample_count, sample_count)) < 1.5 / sample_count))
    kinship = rng.choice([0.06, 0.125, 0.25, 0.5], len(first))
    dense = np.eye(sample_count)
    dense[first, second] = dense[second, first] = 2 * kinship
    return Families.from_pairs(sample_count, first.astype(np.int32), second.astype(np.int32), kinship), dense


@given(st.integers(1, 60), SEEDS)
def test_components_match_scipy_and_respect_the_size_limit(sample_count, seed):
    families, dense = draw_families(sample_count, seed)
    labels, expected = label_components(sample_count, *families.pairs, 60), csgraph.connected_components(dense)[1]
    assert ((labels == labels[:, None]) == (expected == expected[:, None])).all()
    assert np.bincount(label_components(sample_count, *families.pairs, 3)).max() <= 3


@pytest.mark.parametrize(("family_count", "expected_sizes"), [(3, {12}), (1100, {11})])
def test_large_sibship_is_one_unit_while_its_clusters_fit_in_memory(family_count, expected_sizes):
    first, second = (indices + 12 * np.arange(family_count)[:, None] for indices in np.triu_indices(12, 1))
    families = Families.from_pairs(12 * family_count, first.ravel(), second.ravel(), np.full(first.size, 0.25))
    assert {members.shape[1] for members in families.clusters.units} == expected_sizes


@given(st.integers(1, 60), SEEDS, st.floats(0, 0.95))
def test_precision_inverts_the_nearest_valid_covariance(sample_count, seed, heritability):
    families, dense = draw_families(sample_count, seed)
    is_selected = np.random.default_rng(seed).random(sample_count) < 0.8
    eigenvalues, vectors = np.linalg.eigh(dense[is_selected][:, is_selected])
    expected = vectors / (1 + heritability * (eigenvalues.clip(0) - 1)) @ vectors.T
    precision = Spectrum.from_relationships(families.relationships, is_selected).compute_precision(heritability)
    assert precision.multiply_values(np.eye(sample_count))[is_selected][:, is_selected] == pytest.approx(
        expected, abs=1e-5
    )


@given(generate_dense_matrices(), SEEDS)
def test_swept_variance_is_the_quadratic_form(genotypes, seed):
    families, dense = draw_families(len(genotypes), seed)
    loadings = np.random.default_rng(seed).normal(size=(len(genotypes), 2)).astype(np.float32)
    fit = MixedFit(
        0.5, families.relationships, families.relationships, loadings, has_stratum_terms=True, mean_precision=1
    )
    expected = np.einsum("ij,ik,kj->j", genotypes, dense - loadings @ loadings.T, genotypes)
    assert fit.compute_quadratic_forms(from_dense(genotypes))[1] == pytest.approx(expected, abs=1e-4)


@given(generate_dense_matrices(), SEEDS)
def test_clusters_partition_the_carriers_by_unit(genotypes, seed):
    families, dense = draw_families(len(genotypes), seed)
    clusters = families.clusters
    members = np.array([clusters.sum_members(row) for row in np.eye(len(genotypes))])
    grouped = to_dense(clusters.group_carriers(from_dense(genotypes)))
    assert (members @ grouped == genotypes).all()
    assert (members.sum(axis=0) == clusters.shapes // KIND_COUNT + 1).all()
    assert members.sum(axis=0).max() <= MAX_UNIT_SIZE
    expected = np.einsum("ij,ik,kj->j", members, dense, members)
    assert clusters.sum_pairs(families.relationships.get_entries) == pytest.approx(expected)
    for carriers, column in zip(genotypes.T, grouped.T, strict=True):
        indices = clusters.find_clusters(np.flatnonzero(carriers))
        assert list(np.unique(indices)) == list(np.flatnonzero(column))
        assert members[np.flatnonzero(carriers), indices].all()
