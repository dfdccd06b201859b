"""The variation of the screen's accuracy between training seeds, on both simulators and both map layouts.

It passes arrays, not tables, so it runs with only torch, NumPy and Numba, and on a GPU if there is one.
"""

from functools import cache
from itertools import compress, product

import numpy as np

from cnvscale.methods.bistream.augmentation import Augmentation
from cnvscale.methods.bistream.calibration import Calibration
from cnvscale.methods.bistream.maps import MapLayout
from cnvscale.methods.bistream.network import BOTH_STREAMS, Network, TrainingJob, train_network
from cnvscale.methods.bistream.plain_screen import classify_imbalance
from cnvscale.methods.workers import WorkerGroup, select_device
from cnvscale.simulation.trisomy import simulate_arrays
from tests.support.arrays import NEW_BATCH, Batch, simulate_batch

SEED, EPOCH_COUNT, PROBE_COUNT = 24_000, 6, 5458
SIMULATORS = ("`simulate`", "With artifacts")
TEST_SETS = {"15% trisomy": (200, 0.15), "Full trisomy": (50, 1), "Normal": (600, 0)}
"""The sample count and the fraction of trisomic cells."""


def simulate_signals(simulator, counts, fraction, seed, is_new_batch):
    """Return the signals of `counts` (controls, cases), in that order."""
    if simulator == SIMULATORS[1]:
        return simulate_batch(np.repeat([0, fraction], counts), seed, **NEW_BATCH if is_new_batch else {}).to_signals()
    sample_count = max(6 * counts[1], round(1.2 * counts[0]))
    arrays = simulate_arrays(sample_count, fraction, *(0.24, 0.2) if is_new_batch else (0.18, 0), seed)
    indices = np.append(np.flatnonzero(~arrays.is_case)[: counts[0]], np.flatnonzero(arrays.is_case)[: counts[1]])
    return Batch(
        arrays.lrr[indices].astype(np.float32), arrays.baf[indices].astype(np.float32), PROBE_COUNT
    ).to_signals()


@cache
def prepare_inputs(simulator, data_seed):
    """Return the training inputs, their labels, the augmentation, and each test set's inputs and plain calls."""
    signals, is_case = simulate_signals(simulator, (315, 63), 1, data_seed, False), np.arange(378) >= 315
    calibration, test_sets = Calibration.from_samples(signals, is_case, is_lrr_baf=True), {}
    profiles = calibration.build_profiles(signals)
    controls, cases = (list(compress(profiles, is_member)) for is_member in (~is_case, is_case))
    augmentation = Augmentation(controls, cases, calibration.copy_change, calibration.response)
    values = calibration.build_inputs(signals, profiles, "imbalance")
    for seed, (name, (count, fraction)) in enumerate(TEST_SETS.items(), data_seed + 1):
        signals = simulate_signals(simulator, (0, count) if fraction else (count, 0), fraction, seed, True)
        profiles = calibration.build_profiles(signals)
        imbalances = [classify_imbalance(profile, calibration.response) for profile in profiles]
        inputs = calibration.build_inputs(signals, profiles, "imbalance")
        test_sets[name] = inputs, calibration.apply_plain_screen(profiles, imbalances)
    return values, is_case, augmentation, test_sets


def evaluate_seed(simulator, has_genes, index, device):
    """Return the positive rates of (network, plain screen) for each of `TEST_SETS`. Four runs share their data."""
    values, is_case, augmentation, test_sets = prepare_inputs(simulator, SEED + 10 * (index // 4))
    layout = MapLayout.from_genes(has_genes * simulate_arrays(1, 0, 0.18, 0, 0).gene_indices, is_paper_size=False)
    job = TrainingJob(values, is_case, layout, BOTH_STREAMS, EPOCH_COUNT, SEED + index, augmentation)
    network = Network(layout).initialize_weights(train_network(job, WorkerGroup(device)), device)
    return [
        ((network.predict_probabilities(inputs) > 0.5).mean(), plain.mean()) for inputs, plain in test_sets.values()
    ]


def format_row(simulator, has_genes, rates):
    """Return a table row, given the result of `evaluate_seed` for each seed."""
    (mosaic, plain), (full, _), (normal, _) = np.transpose(rates, (1, 2, 0))
    values = mosaic.min(), np.median(mosaic), np.median(plain), full.min(), normal.max()
    return f"| {simulator} | {'yes' if has_genes else 'no'} | {' | '.join(f'{value:.1%}' for value in values)} |"


def main(seed_count=8):
    device = select_device("auto")
    print("\n| Simulator | `--genes` | 15%: minimum | Median | Plain screen | Full: minimum | Normal: maximum |")
    print("|---|---|---|---|---|---|---|")
    for simulator, has_genes in product(SIMULATORS, (False, True)):
        rates = [evaluate_seed(simulator, has_genes, index, device) for index in range(seed_count)]
        print(format_row(simulator, has_genes, rates), flush=True)
