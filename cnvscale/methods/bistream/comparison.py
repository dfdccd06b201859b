"""The paper's model comparison over repeated train/test splits, with the dosage classifier and the plain screen."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Ints, Mask
from cnvscale.methods.bistream.augmentation import Augmentation
from cnvscale.methods.bistream.calibration import Calibration
from cnvscale.methods.bistream.maps import MapLayout
from cnvscale.methods.bistream.network import BOTH_STREAMS, Network, TrainingJob, train_network
from cnvscale.methods.bistream.plain_screen import classify_imbalance
from cnvscale.methods.bistream.signals import Signals
from cnvscale.methods.workers import WorkerGroup
from cnvscale.stats.accuracy import estimate_ppv
from cnvscale.stats.splits import split_stratified_groups
from cnvscale.tables import SCREEN_METRICS, SCREEN_SPLITS, Tables

FOLD_COUNT = 4
"""One fold is held out, which gives the paper's 75/25 split."""
_NETWORK_STREAMS = {"bistream": BOTH_STREAMS, "single-stream A": (0,), "single-stream B": (1,)}
MODELS = (*_NETWORK_STREAMS, "svm", "random forest", "decision tree", "dosage", "plain")


@dataclass(frozen=True)
class Experiment:
    """The labeled samples and the settings that all models share."""

    signals: Signals
    is_lrr_baf: bool
    is_case: Mask
    family: Ints
    layout: MapLayout
    transform: str
    is_augmented: bool
    epochs: int
    seed: int
    device: str

    def _derive_seed(self, split_index: int) -> int:
        return int(np.random.SeedSequence([self.seed, split_index]).generate_state(1)[0])

    def _split_samples(self, split_index: int) -> tuple[Ints, Ints]:
        return split_stratified_groups(self.is_case, self.family, FOLD_COUNT, self._derive_seed(split_index))

    def calibrate_split(self, split_index: int) -> Calibration:
        """Return the calibration on a split's training samples, which all of its models share."""
        training, _ = self._split_samples(split_index)
        return Calibration.from_samples(self.signals[training], self.is_case[training], self.is_lrr_baf)

    def build_job(
        self, training: Ints, calibration: Calibration, streams: tuple[int, ...], split_index: int
    ) -> TrainingJob:
        """Return the job that trains a network on the samples with the indices `training`."""
        signals, is_case, augmentation = self.signals[training], self.is_case[training], None
        profiles = calibration.build_profiles(signals)
        if self.is_augmented and not np.isnan(calibration.response):
            controls, cases = (list(compress(profiles, is_member)) for is_member in (~is_case, is_case))
            augmentation = Augmentation(controls, cases, calibration.copy_change, calibration.response)
        values, seed = calibration.build_inputs(signals, profiles, self.transform), self._derive_seed(split_index)
        return TrainingJob(values, is_case, self.layout, streams, self.epochs, seed, augmentation)

    def evaluate_model(self, task: tuple[int, str, Calibration]) -> tuple[Ints, Mask]:
        """Train for a (split index, model name, calibration). Return the test samples' indices and predictions."""
        (split_index, model, calibration), workers = task, WorkerGroup(self.device)
        training, test = self._split_samples(split_index)
        profiles = calibration.build_profiles(signals := self.signals[test])
        if model == "dosage":
            return test, calibration.dosage_classifier.classify_samples(np.array([each.dosage for each in profiles]))
        if model == "plain":
            imbalances = [classify_imbalance(profile, calibration.response) for profile in profiles]
            return test, calibration.apply_plain_screen(profiles, imbalances)
        job = self.build_job(training, calibration, _NETWORK_STREAMS.get(model, ()), split_index)
        values = calibration.build_inputs(signals, profiles, self.transform)
        if model in _NETWORK_STREAMS:
            network = Network(self.layout, job.streams).initialize_weights(train_network(job, workers), workers.device)
            return test, network.predict_probabilities(values) > 0.5
        return test, _classify_with_sklearn(model, job, values)


def _classify_with_sklearn(model: str, job: TrainingJob, values: Floats) -> Mask:
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.svm import SVC
    from sklearn.tree import DecisionTreeClassifier

    classifier = {
        "svm": SVC(),
        "random forest": RandomForestClassifier(criterion="entropy", random_state=job.seed),
        "decision tree": DecisionTreeClassifier(random_state=job.seed),
    }[model]
    return classifier.fit(job.values.reshape(len(job.values), -1), job.is_case).predict(values.reshape(len(values), -1))


def summarize_predictions(
    predictions: dict[tuple[int, str], tuple[Ints, Mask]], is_case: Mask, prevalence: float
) -> Tables:
    """Return `screen_splits` and `screen_metrics`, given the result of `Experiment.evaluate_model` for each task."""
    counts = [
        (split_index + 1, model, *np.bincount(2 * is_case[test] + is_positive, minlength=4))
        for (split_index, model), (test, is_positive) in predictions.items()
    ]
    count_names = ["true_negatives", "false_positives", "false_negatives", "true_positives"]
    tn, fp, fn, tp = map(pl.col, count_names)
    rates = {
        "accuracy": (tp + tn) / (tp + tn + fp + fn),
        "precision": tp / (tp + fp),
        "recall": tp / (tp + fn),
        "f_score": 2 * tp / (2 * tp + fp + fn),
        "false_positive_rate": fp / (fp + tn),
        "false_negative_rate": fn / (fn + tp),
    }
    splits = pl.DataFrame(counts, ["split", "model", *count_names], orient="row").with_columns(**rates).fill_nan(None)
    means = splits.group_by("model", maintain_order=True).agg(
        pl.mean(*rates), pl.sum(*count_names), accuracy_sd=pl.std("accuracy"), prevalence=prevalence
    )
    # Splits test the same samples repeatedly, so the intervals count each tested sample once.
    tested_indices = np.unique(np.concatenate([test for test, _ in predictions.values()]))
    control_count, case_count = np.bincount(is_case[tested_indices], minlength=2).tolist()
    rows = [
        row | estimate_ppv(row["recall"] or 0, row["false_positive_rate"] or 0, case_count, control_count, prevalence)
        for row in means.iter_rows(named=True)
    ]
    return {SCREEN_SPLITS: splits, SCREEN_METRICS: SCREEN_METRICS.build_frame(rows)}
