"""CNVDeep's first layer, optimizer and training loop, against dense references."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn.linear_model import LogisticRegression

from cnvscale.methods.cnvdeep import selection
from cnvscale.methods.cnvdeep.fitting import GroupAdam, TrainingJob, train_network
from cnvscale.methods.cnvdeep.gpu_matrix import GpuMatrix
from cnvscale.methods.cnvdeep.labels import Labels
from cnvscale.methods.cnvdeep.network import Network, StandardizedMatrix, get_layer_sizes
from cnvscale.methods.workers import WorkerGroup
from tests.support.dense import from_dense, generate_dense_matrices
from tests.support.networks import make_small_problem


@pytest.mark.parametrize("is_on_cpu", [True, False], ids=["CPU path", "GPU path"])
@settings(max_examples=30)
@given(dense=generate_dense_matrices())
def test_first_layer_and_gradient_equal_a_dense_linear_layer(dense, is_on_cpu):
    dense = dense[:, dense.std(axis=0) > 0]
    dense = np.column_stack([np.arange(len(dense) + 1) == 0, np.vstack([dense, dense[:1]])]).astype(int)
    inputs = StandardizedMatrix(from_dense(dense), dense.mean(axis=0), torch.device("cpu"))
    if not is_on_cpu:
        inputs.matrix = GpuMatrix(inputs.matrix, torch.device("cpu"))
    linear = torch.nn.Linear(dense.shape[1], 5, bias=False)
    weights = linear.weight.detach().T.clone().requires_grad_()
    actual = inputs.multiply_weights(weights)
    expected = linear(torch.tensor((dense - dense.mean(axis=0)) / dense.std(axis=0), dtype=torch.float32))
    for output in (actual, expected):
        output.sin().sum().backward()
    assert_allclose(actual.detach(), expected.detach(), atol=1e-4)
    assert_allclose(weights.grad, linear.weight.grad.T, atol=1e-3)


@pytest.mark.parametrize("scale", [0, 1e-30, 1, 1e30])
def test_gpu_products_are_accurate_and_independent_of_the_order_of_terms(monkeypatch, scale):
    monkeypatch.setattr("cnvscale.methods.cnvdeep.gpu_matrix._CHUNK_RUN_COUNT", 100)
    rng = np.random.default_rng(0)
    dense, order = (rng.random((200, 200)) < 0.3).astype(int), rng.permutation(200)
    values = torch.tensor(scale * rng.normal(1, size=(200, 3)))
    matrix, shuffled_rows, shuffled_columns = (
        GpuMatrix(from_dense(array), torch.device("cpu")) for array in (dense, dense[order], dense[:, order])
    )
    assert_allclose(matrix.sum_over_variants(values), dense @ values.numpy(), rtol=1e-12)
    assert_allclose(matrix.sum_over_samples(values), dense.T @ values.numpy(), rtol=1e-12)
    values = values.float()
    assert torch.equal(matrix.sum_over_variants(values), shuffled_columns.sum_over_variants(values[order]))
    assert torch.equal(matrix.sum_over_samples(values), shuffled_rows.sum_over_samples(values[order]))


@settings(max_examples=15)
@given(st.integers(0, 1000))
def test_proximal_step_minimizes_its_objective_with_per_group_step_sizes(seed):
    rng = np.random.default_rng(seed)
    initial, gradient = rng.normal(size=(2, 4, 3))
    learning_rates, penalty = rng.uniform(0.1, 2, (2, 4))
    weights = torch.tensor(initial, requires_grad=True)
    weights.grad = torch.tensor(gradient)
    GroupAdam(weights, torch.tensor(learning_rates)).apply_step(1, torch.tensor(penalty), torch.tensor(0.0))

    def compute_objective(w, updated, step_size, penalty):
        return penalty * np.linalg.norm(w) + ((w - updated) ** 2).sum() / (2 * step_size)

    for group in range(4):
        step_size = learning_rates[group] / np.linalg.norm(gradient[group])
        updated = initial[group] - step_size * gradient[group]
        arguments, tolerances = (updated, step_size, penalty[group]), {"xatol": 1e-8, "fatol": 1e-12}
        expected = optimize.minimize(compute_objective, updated, arguments, "Nelder-Mead", options=tolerances)
        assert_allclose(weights[group].detach(), expected.x, atol=1e-3)


def test_training_without_hidden_layers_solves_the_lasso():
    data = make_small_problem()
    weights = train_network(TrainingJob(data.problem, Network(30, (1,)).state_dict(), 1.5, 400), WorkerGroup())
    alpha = 1.5 * data.problem.gradient_sd * 3000
    model = LogisticRegression(l1_ratio=1, alpha=alpha, solver="saga", tol=1e-8, max_iter=5000)
    model.fit((data.dense - data.dense.mean(axis=0)) / data.dense.std(axis=0), data.is_case)
    assert 0 < np.count_nonzero(model.coef_) < 30
    assert_allclose(weights["first"][:, 0], model.coef_[0], atol=2e-3)


def test_small_half_sample_is_fitted_on_the_cpu(monkeypatch):
    data, devices = make_small_problem(), []
    labels = Labels(data.is_case, np.zeros(3000), np.ones(3000, bool))
    candidates = selection.Candidates.from_matrix(from_dense(data.dense), np.zeros(30, int), labels, 0)
    selector = selection.Selector(
        [candidates], labels.is_training[None], Network(30, (1,)).state_dict(), False, 1, "cuda"
    )
    monkeypatch.setattr(selection, "WorkerGroup", lambda device: devices.append(device) or WorkerGroup())
    selector.select_variants((0, 0, 2))
    monkeypatch.setattr(selection, "_MIN_GPU_TERM_COUNT", 1)
    selector.select_variants((0, 0, 2))
    assert devices == ["cpu", "cuda"]


def test_layer_sizes_are_bounded_square_roots():
    assert [get_layer_sizes(count) for count in (1, 256, 10**6)] == [(2, 2), (16, 4), (64, 8)]
