"""The network. Its first layer is the genotype matrix product XW, whose gradient is X'V."""

import math
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from cnvscale.arrays import Floats
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.methods.cnvdeep.gpu_matrix import GpuMatrix

_MAX_LAYER_SIZE = 64
"""Bounds the first layer, so that the weights for a biobank's variants fit in memory."""


def get_layer_sizes(variant_count: int) -> tuple[int, int]:
    """Return the hidden layer sizes: the square root of `variant_count`, within 2 to 64, and its square root."""
    first = min(_MAX_LAYER_SIZE, max(2, round(math.sqrt(variant_count))))
    return first, max(2, round(math.sqrt(first)))


class _GenotypeProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, weights: Tensor, matrix: GenotypeMatrix | GpuMatrix) -> Tensor:
        context.matrix = matrix
        if isinstance(matrix, GpuMatrix):
            return matrix.sum_over_variants(weights)
        return torch.from_numpy(matrix.sum_over_variants(weights.detach().numpy())).to(weights.dtype)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        if isinstance(context.matrix, GpuMatrix):
            return context.matrix.sum_over_samples(gradient), None
        return torch.from_numpy(context.matrix.sum_over_samples(gradient.numpy())).to(gradient.dtype), None


class StandardizedMatrix:
    """(X - frequency) / standard deviation. It is never built: both terms are folded into the weights and a bias."""

    def __init__(self, matrix: GenotypeMatrix, frequency: Floats, device: torch.device) -> None:
        self.matrix, self.missing = matrix if device.type == "cpu" else GpuMatrix(matrix, device), matrix.missing
        self.frequency = torch.tensor(frequency, dtype=torch.float32, device=device)
        self.standard_deviation = (self.frequency * (1 - self.frequency)).sqrt()

    def multiply_weights(self, weights: Tensor) -> Tensor:
        """Return the differentiable product with `weights` of shape (variants, units), as (samples, units)."""
        scaled = weights / self.standard_deviation[:, None]
        product = _GenotypeProduct.apply(scaled, self.matrix)
        if (missing := self.missing) is not None:  # Only in prediction. The mean genotype is imputed.
            product += torch.from_numpy(missing.sum_over_variants((self.frequency[:, None] * scaled).numpy()))
        return product - self.frequency.to(scaled.dtype) @ scaled


class Network(nn.Module):
    """A ReLU network whose output is log odds relative to the mean genotype, and so is 0 with no variants.

    `layer_sizes=(1,)` gives a linear model. The parameters' attribute names are the tensor names in saved models.
    """

    def __init__(self, variant_count: int, layer_sizes: tuple[int, ...]) -> None:
        super().__init__()
        self.first = nn.Parameter(torch.zeros(variant_count, layer_sizes[0]))
        shapes = list(pairwise((*layer_sizes, 1))) if len(layer_sizes) > 1 else []
        # Units start active, so that the gradient reaches the first layer from the first step.
        self.biases = nn.ParameterList(torch.ones(shape[0]) for shape in shapes)
        self.weights = nn.ParameterList(torch.zeros(shape) for shape in shapes)
        self.intercept = nn.Parameter(torch.zeros(()))

    @classmethod
    def create_random(cls, variant_count: int, layer_sizes: tuple[int, ...], rng: np.random.Generator) -> Self:
        """Create a network with a zero first layer, and random upper layers that are scaled to a gain of 1."""
        network = cls(variant_count, layer_sizes)
        with torch.no_grad():
            for weights in network.weights:
                weights.copy_(torch.tensor(rng.normal(0, len(weights) ** -0.5, weights.shape)))
            if network.weights:
                network.biases[1].sub_(network.biases[0] @ network.weights[0])
                network.weights[-1].div_(network.compute_gain())
        return network

    @classmethod
    def from_weights(cls, weights: dict[str, Tensor]) -> Self:
        """Create a network from a state dict, whose shapes give the layer sizes."""
        upper_sizes = (weights["weights.0"].shape[1],) if "weights.0" in weights else ()
        network = cls(len(weights["first"]), (weights["first"].shape[1], *upper_sizes))
        network.load_state_dict(weights)
        return network

    def _apply_upper_layers(self, hidden: Tensor) -> Tensor:
        for bias, weights in zip(self.biases, self.weights, strict=True):
            hidden = (hidden + bias).relu() @ weights
        return hidden[:, 0]

    def forward(self, inputs: StandardizedMatrix) -> Tensor:
        """Return the log odds of each row of `inputs`."""
        hidden = inputs.multiply_weights(self.first)
        log_odds = self._apply_upper_layers(hidden)
        return log_odds - self._apply_upper_layers(hidden.new_zeros(1, hidden.shape[1])) + self.intercept

    @torch.no_grad()
    def compute_gain(self) -> Tensor:
        """Return the norm of the output's gradient with respect to the first layer's output, at the mean genotype."""
        hidden = self.first.new_zeros(self.first.shape[1])
        jacobian = torch.eye(len(hidden), dtype=hidden.dtype, device=hidden.device)
        for bias, weights in zip(self.biases, self.weights, strict=True):
            hidden, jacobian = (hidden + bias).relu() @ weights, (jacobian * (hidden + bias > 0)) @ weights
        return jacobian.norm().clamp(min=1e-3)


def create_weights(variant_count: int, seed: int) -> dict[str, Tensor]:
    """Return the initial weights of a network that is sized for `variant_count` inputs."""
    return Network.create_random(
        variant_count, get_layer_sizes(variant_count), np.random.default_rng(seed)
    ).state_dict()
