"""The training loop: an Adam step, then the group lasso's proximal step (the paper's equations 11 to 15)."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from cnvscale.arrays import Floats, Ints
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.methods.cnvdeep.network import Network, StandardizedMatrix
from cnvscale.methods.cnvdeep.problem import Problem, deduplicate_rows
from cnvscale.methods.cuda import use_reproducible_kernels
from cnvscale.methods.workers import Weights, WorkerGroup

_BETA_1, _BETA_2 = 0.5, 0.9
"""Adam's decay rates. They are low because full-batch gradients have no sampling noise to average out."""
_UPPER_LEARNING_RATE = 1e-3
_CHECKPOINT_INTERVAL, _GAIN_INTERVAL = 50, 5
"""In epochs. The second divides the first, so that a resumed fit starts with a new gain."""


@dataclass(frozen=True)
class TrainingJob:
    """The inputs of `train_network`. An epoch is one full-batch step."""

    problem: Problem
    initial_weights: Weights
    penalty: Floats | float
    """Lambda, for all variants or for each, in units of `problem.gradient_sd`."""
    epochs: int


class GroupAdam:
    """Proximal Adam with one second moment per row, so that each group has a single step size for its threshold."""

    def __init__(self, weights: Tensor, learning_rates: Tensor) -> None:
        self.weights, self.learning_rates = weights, learning_rates
        self.state = {"mean": torch.zeros_like(weights), "square": torch.zeros_like(learning_rates)}

    @torch.no_grad()
    def apply_step(self, step_number: int, penalty: Tensor, min_gradient_norm: Tensor) -> None:
        """Update the weights. `step_number` starts at 1, and `min_gradient_norm` bounds the step size."""
        gradient = self.weights.grad
        assert gradient is not None
        mean = self.state["mean"].lerp_(gradient, 1 - _BETA_1) / (1 - _BETA_1**step_number)
        square = self.state["square"].lerp_(gradient.square().sum(1), 1 - _BETA_2) / (1 - _BETA_2**step_number)
        step_size = self.learning_rates / torch.maximum(square.sqrt(), min_gradient_norm)
        updated = self.weights - step_size[:, None] * mean
        # Block soft thresholding: for each row, the w that minimizes |w - updated|^2 / 2 + step_size * penalty * |w|.
        shrinkage = (1 - step_size * penalty / updated.norm(dim=1).clamp(min=1e-30)).clamp(min=0)
        self.weights.copy_(updated * shrinkage[:, None])


class _UpperAdam:
    """Adam for the layers above the first. `torch.optim.Adam` would import the compiler, which takes 2 s."""

    def __init__(self, parameters: list[Tensor], epsilon: float) -> None:
        self.parameters, self.epsilon = parameters, epsilon
        self.state = {name: [torch.zeros_like(tensor) for tensor in parameters] for name in ("mean", "square")}
        self.state["step"] = [tensor.new_zeros(()) for tensor in parameters]

    @torch.no_grad()
    def apply_step(self) -> None:
        """Update the parameters from their gradients."""
        gradients, state = [cast(Tensor, tensor.grad) for tensor in self.parameters], self.state
        settings: dict[str, Any] = {"lr": _UPPER_LEARNING_RATE, "beta1": 0.9, "beta2": 0.999, "eps": self.epsilon}
        settings |= {"weight_decay": 0, "amsgrad": False, "maximize": False, "fused": True}
        adam(self.parameters, gradients, state["mean"], state["square"], [], state["step"], **settings)


def train_network(job: TrainingJob, workers: WorkerGroup) -> Weights:
    """Minimize the mean logistic loss plus the group lasso, resuming from any checkpoint. Return weights on the CPU."""
    with use_reproducible_kernels(workers.device):
        return _run_epochs(job, workers)


def _run_epochs(job: TrainingJob, workers: WorkerGroup) -> Weights:
    problem, device, shard = job.problem, workers.device, slice(workers.rank, None, workers.world_size)
    network = Network.from_weights(job.initial_weights).to(device)
    matrix, shard_rows = problem.get_shard(workers.rank, workers.world_size)
    inputs, row_indices = StandardizedMatrix(matrix, problem.frequency, device), torch.tensor(shard_rows, device=device)
    observations = problem.is_case[shard], problem.offset[shard], problem.sample_counts[shard] / problem.sample_count
    variant_values = job.penalty, problem.sum_correlated(np.ones(matrix.variant_count)), problem.compute_gradient_sds()
    is_case, offset, sample_weights, penalty, redundancy, gradient_sds = (
        torch.tensor(values, dtype=torch.float32, device=device) for values in (*observations, *variant_values)
    )
    # The step is two standard errors of a weight, divided among the variants that are correlated with it.
    learning_rates = 2 / (problem.sample_count * gradient_sds) / redundancy / network.compute_gain()
    group_adam = GroupAdam(network.first, learning_rates)
    upper_parameters: list[Tensor] = [parameter for parameter in network.parameters() if parameter is not network.first]
    # A bias's gradient is often only rounding error, which Adam's default epsilon would amplify to full steps.
    upper_adam = _UpperAdam(upper_parameters, float(problem.gradient_sd) / 1000)
    if checkpoint := workers.load_checkpoint():
        network.load_state_dict(checkpoint["network"])
        upper_adam.state = {name: [tensor.to(device) for tensor in state] for name, state in checkpoint["adam"].items()}
        group_adam.state = {name: tensor.to(device) for name, tensor in checkpoint["group_adam"].items()}

    for epoch in range(checkpoint["epoch"] + 1 if checkpoint else 1, job.epochs + 1):
        network.zero_grad()
        log_odds = network(inputs)[row_indices]
        # This is the logistic loss's gradient. Its value is never needed, and would cost as much again.
        log_odds.backward((log_odds.detach() + offset).sigmoid_().sub_(is_case).mul_(sample_weights))
        workers.all_reduce([parameter.grad for parameter in network.parameters() if parameter.grad is not None])
        # The upper layers could grow to evade a penalty on the first, so the penalty scales with their gain.
        if epoch % _GAIN_INTERVAL == 1:
            gain = network.compute_gain()
        group_adam.apply_step(epoch, penalty * (problem.gradient_sd * gain), gradient_sds * (2 * gain))
        upper_adam.apply_step()
        if epoch % _CHECKPOINT_INTERVAL == 0 and epoch < job.epochs:
            state = {"network": network.state_dict(), "group_adam": group_adam.state, "adam": upper_adam.state}
            workers.save_checkpoint({"epoch": epoch, **state})
    return {name: tensor.cpu() for name, tensor in network.state_dict().items()}


def transfer_weights(weights: Weights, source_variants: Ints, target_variants: Ints) -> Weights:
    """Reindex the first layer from one sorted set of variants to another. New variants and the intercept start at 0."""
    first = weights["first"].new_zeros(len(target_variants), weights["first"].shape[1])
    _, source, target = np.intersect1d(source_variants, target_variants, assume_unique=True, return_indices=True)
    first[target] = weights["first"][source]
    return weights | {"first": first, "intercept": torch.zeros(())}


@torch.no_grad()
def predict_log_odds(weights: Weights, frequency: Floats, matrix: GenotypeMatrix) -> Floats:
    """Return each sample's log odds without the offset. `frequency` holds the carrier rates in training."""

    def predict_rows(rows: GenotypeMatrix) -> Floats:
        return np.array(
            Network.from_weights(weights)(StandardizedMatrix(rows, frequency, torch.device("cpu"))).numpy(), float
        )

    if matrix.missing is not None:
        return predict_rows(matrix)
    distinct, carriers, row_indices = deduplicate_rows(matrix, np.ones(matrix.sample_count, np.bool_))
    row_log_odds = predict_rows(distinct)
    log_odds = np.full(matrix.sample_count, float(row_log_odds[0]))
    log_odds[carriers] = row_log_odds[row_indices]
    return log_odds
