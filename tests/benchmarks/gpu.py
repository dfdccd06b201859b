"""Time both networks on CUDA and on the CPU, and check that CUDA's results repeat exactly and agree with the CPU's.

It generates its data, so it requires only torch, NumPy and Numba.
"""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import torch

from cnvscale.genotypes.matrix import GenotypeMatrix, Runs
from cnvscale.methods.bistream import network as cnn
from cnvscale.methods.bistream.augmentation import Augmentation
from cnvscale.methods.bistream.maps import MapLayout
from cnvscale.methods.bistream.profiles import GAIN, Profile
from cnvscale.methods.cnvdeep import fitting, selection
from cnvscale.methods.cnvdeep.labels import Labels
from cnvscale.methods.cnvdeep.network import Network, get_layer_sizes
from cnvscale.methods.cnvdeep.problem import Problem
from cnvscale.methods.workers import WorkerGroup, select_device

CAUSAL_REGION_COUNT, VARIANT_COUNT = 20, 64_000
GPU_RUN_COUNT = 3


class Case(NamedTuple):
    name: str
    run: Callable[[str], np.ndarray]
    """A function of the device."""
    tolerance: float
    """The maximum of |GPU - CPU| / |CPU|, in the Euclidean norm."""


def simulate_genome(sample_count, call_count, rng):
    """Simulate one long chromosome on a grid, with half of the calls at hot spots and causal odds ratios of 5."""
    hot_spots = rng.integers(0, 60_000, 3000)
    start = np.concatenate([rng.integers(0, 60_000, call_count // 2), rng.choice(hot_spots, call_count // 2)])
    start = np.append(start, np.repeat(61_000 + 100 * np.arange(CAUSAL_REGION_COUNT), 200))
    keys = np.sort(rng.integers(0, sample_count, len(start)) * VARIANT_COUNT + start)
    sample_index, start = np.divmod(keys[np.diff(keys, prepend=-6) > 5], VARIANT_COUNT)  # No two calls overlap.
    runs = Runs(sample_index, start, start + rng.integers(2, 6, len(start)))
    matrix = GenotypeMatrix.from_runs(sample_count, VARIANT_COUNT, runs)
    log_odds = np.log(5) * np.bincount(sample_index[start >= 61_000], minlength=sample_count)
    is_case = rng.random(sample_count) < 1 / (1 + np.exp(-log_odds))
    labels = Labels(is_case, np.zeros(sample_count), np.ones(sample_count, bool))
    return matrix.select_variants(matrix.carrier_counts >= 10), labels


def generate_cnvdeep_cases(sample_count, call_count):
    """Yield the cases for pre-training and for stability selection."""
    rng = np.random.default_rng(2027)
    matrix, labels = simulate_genome(sample_count, call_count, rng)
    problem = Problem.from_matrix(matrix, labels.compute_scores(matrix).z > 0, labels)
    variant_count = len(problem.variant_indices)
    initial_weights = Network.create_random(variant_count, get_layer_sizes(variant_count), rng).state_dict()

    def pretrain_network(device):
        job = fitting.TrainingJob(problem, initial_weights, 4.0, 20)
        return fitting.train_network(job, WorkerGroup(device))["first"].numpy()

    candidates = selection.Candidates.from_matrix(matrix, np.zeros(matrix.variant_count, int), labels, 2.5)
    halves = selection.draw_complementary_halves(np.arange(sample_count), 10, (0, 0))

    def count_selections(device):
        selector = selection.Selector([candidates], halves, initial_weights, False, 1, device)
        selections = [selector.select_variants((0, half, 3.5)) for half in range(len(halves))]
        return np.bincount(np.concatenate(selections), minlength=len(candidates.variant_indices))

    prefix = f"CNVDeep, {sample_count:,} samples"
    yield Case(f"{prefix}: 20 epochs on {variant_count:,} regions (first layer)", pretrain_network, 0.005)
    yield Case(f"{prefix}: 20 halves (selection counts)", count_selections, 0.01)


def generate_screen_cases():
    """Yield the cases for training with both map sizes, and for prediction."""
    rng, is_case = np.random.default_rng(2027), np.arange(756) % 6 == 0
    values = rng.normal(size=(756, 2, 5458)).astype(np.float32)
    values[is_case, 0] += 1.5
    compact, paper = (MapLayout.from_genes(np.arange(5458) // 17, is_paper_size) for is_paper_size in (False, True))

    def train_screen(layout, sample_count, epochs, device):
        job = cnn.TrainingJob(values[:sample_count], is_case[:sample_count], layout, cnn.BOTH_STREAMS, epochs, 0)
        return cnn.train_network(job, WorkerGroup(device))

    baf = rng.binomial(2, 0.2, (64, 5458)) / 2 + rng.normal(0, 0.03, (64, 5458))
    pairs = zip(rng.normal(0, 0.16, baf.shape).astype(np.float32), baf.astype(np.float32), strict=True)
    controls = [Profile(ratios, 0, 0.016, row, np.ones(5458, np.float32), 0.024, 0.04) for ratios, row in pairs]
    augmentation = Augmentation(controls, controls, GAIN, 0.48)  # A case without a trisomy is replaced by a mosaic.
    tracks, labels = augmentation.draw_examples(378, cnn.BOTH_STREAMS, rng)

    def train_with_augmentation(device):
        job = cnn.TrainingJob(tracks, labels, compact, cnn.BOTH_STREAMS, 6, 0, augmentation)
        network = cnn.Network(compact).initialize_weights(cnn.train_network(job, WorkerGroup(device)), device)
        return network.predict_probabilities(tracks)

    def predict_arrays(layout, weights, sample_count, device):
        return cnn.Network(layout).initialize_weights(weights, device).predict_probabilities(values[-sample_count:])

    def train_and_predict(layout, sample_count, epochs, device):
        return predict_arrays(layout, train_screen(layout, sample_count, epochs, device), sample_count, device)

    # Each device has its own random generator, so only a fit without dropout, as with mosaics, can agree closely.
    yield Case("Screen: 378 arrays, 6 epochs (probabilities)", partial(train_and_predict, compact, 378, 6), 0.05)
    yield Case("Screen with simulated mosaics: 378 arrays, 6 epochs (probabilities)", train_with_augmentation, 0.15)
    yield Case("Screen, 642 x 642: 32 arrays, 1 epoch (probabilities)", partial(train_and_predict, paper, 32, 1), 0.5)
    with patch.object(cnn, "_apply_dropout", lambda values, _: values):
        name = "Screen without dropout: 64 arrays, 1 epoch (probabilities)"
        yield Case(name, partial(train_and_predict, compact, 64, 1), 0.005)
    predict = partial(predict_arrays, compact, train_screen(compact, 64, 1, "cpu"), 756)
    yield Case("Screen: prediction of 756 arrays (probabilities)", predict, 1e-5)


def generate_cases():
    yield from generate_cnvdeep_cases(132_000, 200_000)
    yield from generate_cnvdeep_cases(500_000, 5_000_000)
    yield from generate_screen_cases()


def time_case(case, device):
    """Return the result and the elapsed seconds. The result is on the CPU, so the GPU has finished."""
    start_time = time.perf_counter()
    return case.run(device), time.perf_counter() - start_time


def run_concurrently(case):
    """Return the results of two threads that share the GPU, for a caller that has enabled TF32 and autotuning."""
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    previous = cudnn.benchmark, matmul.allow_tf32
    cudnn.benchmark = matmul.allow_tf32 = True
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(case.run, ["cuda"] * 2))
    assert (cudnn.benchmark, cudnn.deterministic, cudnn.allow_tf32, matmul.allow_tf32) == (True, False, True, True)
    cudnn.benchmark, matmul.allow_tf32 = previous
    return results


def main():
    if select_device("auto") == "cpu":
        print("\nSkipped the GPU benchmark: there is no usable GPU.")
        return
    print(f"\n{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    print("| Run (what is compared) | One core | GPU | Ratio | Relative difference | GPU runs are identical |")
    print("|---|---|---|---|---|---|")
    for case in generate_cnvdeep_cases(5000, 20_000):
        case.run("cpu")  # Compiles the Numba kernels.
    failed_names = []
    for case in generate_cases():
        concurrent_results = run_concurrently(case)  # This is also the warm-up.
        gpu_results, gpu_times = zip(*(time_case(case, "cuda") for _ in range(GPU_RUN_COUNT)), strict=True)
        (cpu_result, cpu_seconds), gpu_seconds = time_case(case, "cpu"), np.median(gpu_times)
        difference = np.linalg.norm(gpu_results[0] - cpu_result) / np.linalg.norm(cpu_result)
        is_identical = all(np.array_equal(result, gpu_results[0]) for result in (*gpu_results, *concurrent_results))
        timings = f"{cpu_seconds:.2f} s | {gpu_seconds:.2f} s | {cpu_seconds / gpu_seconds:.1f}"
        print(f"| {case.name} | {timings} | {difference:.1g} | {'yes' if is_identical else 'no'} |", flush=True)
        if not (is_identical and difference <= case.tolerance):
            failed_names.append(case.name)
    assert not failed_names, f"CUDA's results do not repeat, or exceed the tolerance: {failed_names}"
