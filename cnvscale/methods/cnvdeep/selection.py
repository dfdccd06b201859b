"""Stability selection of loci over complementary half-samples, with lambda calibrated on permuted labels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Self

import numpy as np

from cnvscale.arrays import Floats, Ints, Mask
from cnvscale.association.resampling.labels import PermutationGroups
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.methods.cnvdeep.fitting import TrainingJob, train_network, transfer_weights
from cnvscale.methods.cnvdeep.labels import Labels
from cnvscale.methods.cnvdeep.network import Network, create_weights
from cnvscale.methods.cnvdeep.problem import Problem
from cnvscale.methods.cnvdeep.transfer import PriorWeighting, ScoreSummary
from cnvscale.methods.cnvdeep.working_sets import find_peaks, iterate_leads
from cnvscale.methods.workers import Weights, WorkerGroup
from cnvscale.stats.splits import assign_group_folds

PERMUTATION_COUNT, _FITTED_RANKS = 59, slice(1, 4)
"""The second to fourth by maximum z are fitted. Null labels exceed the second with probability 2/60, the error rate."""
_EPOCHS = 20
_FIRST_STAGE_FRACTION = 0.8
"""The first stage's lambda, as a fraction of the second's."""
_CANDIDATE_FRACTION = 0.7
"""A stable locus is selected in both halves of some pair, so its z in all training samples is at least about the
maximum z of the permutations. No half is fitted on variants below this fraction of that maximum."""
_PENALTY_RATIO = 1.04
_MIN_GPU_TERM_COUNT = 1_000_000
"""With fewer terms in XW, a core finishes an epoch in about the time that a GPU takes to launch its kernels."""

SelectionTask = tuple[int, int, float]
"""An index into `Selector.candidate_sets`, an index into `Selector.halves`, and lambda."""


@dataclass(frozen=True)
class Locus:
    """A set of variants that share most of their carriers."""

    lead_variant: int
    """The most often selected one."""
    variant_indices: Ints
    """Those that are selected at least a quarter as often as the lead."""
    stability: float
    """The fraction of half-samples that select any member."""


@dataclass(frozen=True)
class Candidates:
    """Observed or permuted labels, and the variants that could be stable for them."""

    labels: Labels
    variant_indices: Ints
    """For each column of `matrix`, its index in the genome-wide matrix."""
    matrix: GenotypeMatrix
    blocks: Ints
    """A code for each variant's chromosome and CNV type."""

    @classmethod
    def from_matrix(cls, genome: GenotypeMatrix, blocks: Ints, labels: Labels, min_z: float) -> Self:
        """Keep the variants that may be selected and have a z of at least `min_z`."""
        mask = (labels.compute_scores(genome).z >= min_z) & (labels.z_weights > 0)
        return cls(labels.select_variants(mask), np.flatnonzero(mask), genome.select_variants(mask), blocks[mask])

    def find_stable_loci(self, selections: Sequence[Ints], min_stability: float) -> list[Locus]:
        """Return the loci that at least `min_stability` of the halves select, given each half's selected candidates.

        Halves select different members of a set of correlated variants, so selections are counted per locus.
        """
        is_selected = np.zeros((len(selections), len(self.variant_indices)), np.bool_)
        for half, selection in zip(is_selected, selections, strict=True):
            half[selection] = True
        mask = is_selected.any(axis=0)
        matrix = self.matrix.select_variants(mask).select_samples(self.labels.is_training)
        is_selected, indices, loci = is_selected[:, mask], self.variant_indices[mask], []
        counts = is_selected.sum(axis=0)
        for lead, members in iterate_leads(matrix, self.blocks[mask], counts):
            if (stability := float(is_selected[:, members].any(axis=1).mean())) >= min_stability:
                loci.append(Locus(int(indices[lead]), indices[members & (4 * counts >= counts[lead])], stability))
        return sorted(loci, key=attrgetter("lead_variant"))


@dataclass(frozen=True)
class LabelPermuter:
    """Reproducible permutations of case status and offset within groups."""

    genome: GenotypeMatrix
    labels: Labels
    groups: PermutationGroups
    entropy: tuple[int, int]
    is_prior: Mask
    """Per variant: whether pre-training selected it, and it has a training carrier."""

    def _permute_labels(self, permutation_index: int) -> Labels:
        rng, source = np.random.default_rng([*self.entropy, 2, permutation_index]), np.arange(self.genome.sample_count)
        for members in np.split(self.groups.members, self.groups.bounds[1:-1]):
            source[members] = rng.permutation(members)
        return replace(self.labels, is_case=self.labels.is_case[source], offset=self.labels.offset[source])

    def summarize_scores(self, permutation_index: int) -> ScoreSummary:
        """Summarize the scores of one permutation."""
        return ScoreSummary.from_scores(
            self._permute_labels(permutation_index).compute_scores(self.genome).z, self.is_prior
        )

    def build_candidate_sets(
        self, z_scores: Floats, summaries: list[ScoreSummary], blocks: Ints, is_supported: Mask, keep_all: bool
    ) -> list[Candidates]:
        """Return the candidates for the observed labels, then for the permutations that set lambda.

        `z_scores` are those of the observed labels, and `summaries` those of the permutations. One rule weights the
        variants in `is_prior` for all labels. Only the observed labels are restricted to the variants in
        `is_supported`, so lambda does not depend on it.
        """
        compute_weight = PriorWeighting.from_permutations(summaries).compute_weight
        max_z = [max(summary.max_z, summary.prior_max_z * compute_weight(summary)) for summary in summaries]
        indices = np.argsort(max_z)[::-1][_FITTED_RANKS]
        min_z = -np.inf if keep_all else _CANDIDATE_FRACTION * max_z[indices[0]]

        def build_candidates(labels: Labels, summary: ScoreSummary) -> Candidates:
            z_weights = labels.z_weights * np.where(self.is_prior, compute_weight(summary), 1)
            return Candidates.from_matrix(self.genome, blocks, replace(labels, z_weights=z_weights), min_z)

        observed = replace(self.labels, z_weights=is_supported * self.labels.z_weights)
        permuted = (build_candidates(self._permute_labels(index), summaries[index]) for index in indices)
        return [build_candidates(observed, ScoreSummary.from_scores(z_scores, self.is_prior)), *permuted]


def draw_complementary_halves(family: Ints, pair_count: int, entropy: tuple[int, int]) -> Mask:
    """Return masks of shape (2 * pair_count, samples). Rows 2i and 2i + 1 partition the families."""
    splits = (assign_group_folds(family, 2, np.random.default_rng([*entropy, 1, pair])) for pair in range(pair_count))
    return np.array([folds == fold for folds in splits for fold in (0, 1)])


@dataclass(frozen=True)
class Selector:
    """The inputs that the fits of all half-samples share."""

    candidate_sets: Sequence[Candidates]
    """For the observed labels, then for permuted labels."""
    halves: Mask
    """Shape (halves, samples)."""
    pretrained_weights: Weights | None
    """The initial layers above the first. If None, they are random."""
    is_first_stage_unpenalized: bool
    exponent: float
    device: str

    def select_variants(self, task: SelectionTask) -> Ints:
        """Fit the two-stage adaptive group lasso on one half. Return the candidates with a non-zero weight."""
        candidates, penalty, is_unpenalized = self.candidate_sets[task[0]], task[2], self.is_first_stage_unpenalized
        labels = candidates.labels.select_samples(self.halves[task[1]])
        z_scores, penalty_factors = labels.compute_scores(candidates.matrix)
        min_z = 0 if is_unpenalized else penalty  # Below it, the second stage's penalty exceeds the gradient.
        if z_scores.max(initial=0) <= min_z:
            return np.empty(0, np.int64)
        first_penalty = _FIRST_STAGE_FRACTION * min_z
        variant_mask = z_scores > first_penalty
        if not is_unpenalized:
            variant_mask &= find_peaks(candidates.matrix, z_scores)
        problem = Problem.from_matrix(candidates.matrix, variant_mask, labels)
        z_scores, penalty_factors = z_scores[variant_mask], penalty_factors[variant_mask]
        weights = self.pretrained_weights or create_weights(len(z_scores), task[1])
        term_count = len(problem.matrix.events) * weights["first"].shape[1]
        workers = WorkerGroup(self.device if term_count >= _MIN_GPU_TERM_COUNT else "cpu")
        # The first layer is reset: if it was pre-trained on the other half's labels too, it would leak their noise.
        weights = transfer_weights(weights, np.empty(0, np.int64), problem.variant_indices)
        weights = train_network(TrainingJob(problem, weights, first_penalty * penalty_factors, _EPOCHS), workers)

        # Effects are in standard errors. Correlated variants split one effect, so by default each gets their sum,
        # which by the lasso's optimality condition is z - lambda.
        norms = (weights["first"].norm(dim=1) * Network.from_weights(weights).compute_gain()).numpy()
        effects = norms * problem.sample_count * problem.gradient_sd
        effects = effects if is_unpenalized else (z_scores - first_penalty) * (effects > 0)
        # An isolated variant with z = lambda has the effect `penalty - first_penalty`, so its penalty stays lambda.
        adaptive_penalty = penalty * ((penalty - first_penalty) / np.maximum(effects, 1e-6)) ** self.exponent
        weights = train_network(TrainingJob(problem, weights, adaptive_penalty * penalty_factors, _EPOCHS), workers)
        return problem.variant_indices[weights["first"].any(dim=1).numpy() & (z_scores > min_z)]

    def compute_max_penalty(self, candidates: Candidates, min_stability: float) -> float:
        """Return the lambda from which too few halves have a larger z at any one site for a locus to be stable."""
        matrix, counts = candidates.matrix, candidates.matrix.carrier_counts
        # A site ends between two variants that share at most half of the rarer one's carriers.
        sites = np.cumsum(np.diff(matrix.offsets[:-1]) >= np.maximum(counts, np.append(0, counts[:-1])))
        max_z = np.zeros((len(self.halves), sites.max(initial=0) + 1))
        for row, half in zip(max_z, self.halves, strict=True):
            np.maximum.at(row, sites, candidates.labels.select_samples(half).compute_scores(matrix).z)
        is_enough = np.arange(1, len(max_z) + 1) / len(max_z) >= min_stability
        return float(np.sort(max_z, axis=0)[::-1][is_enough].max())


@dataclass(frozen=True)
class PathPoint:
    """The result of stability selection at one lambda."""

    penalty: float
    loci: list[Locus]
    permuted_count: int
    """The number of stable loci under the first fitted permutation that has any."""


def search_penalty(
    selector: Selector, min_stability: float, run_tasks: Callable[[list[SelectionTask]], Iterator[Ints]]
) -> tuple[PathPoint, list[PathPoint]]:
    """Find the smallest lambda down to which permuted labels have no stable locus.

    `run_tasks` maps `selector.select_variants` over tasks. Return the selected point, and all evaluated points by
    ascending lambda.
    """
    sets = selector.candidate_sets
    bounds = {index: selector.compute_max_penalty(sets[index], min_stability) for index in range(1, len(sets))}

    def find_loci(index: int, penalty: float) -> list[Locus]:
        selections = list(run_tasks([(index, half, penalty) for half in range(len(selector.halves))]))
        return sets[index].find_stable_loci(selections, min_stability)

    def evaluate_step(step: int) -> PathPoint:
        penalty = max(*bounds.values(), 1) * _PENALTY_RATIO**step
        indices = [index for index in bounds if selector.is_first_stage_unpenalized or bounds[index] > penalty]
        counts = (len(find_loci(index, penalty)) for index in sorted(indices, key=lambda index: -bounds[index]))
        return PathPoint(penalty, find_loci(0, penalty), next(filter(None, counts), 0))

    path, step = {0: evaluate_step(0)}, 0
    while path[step].permuted_count:
        step += 1
        path[step] = evaluate_step(step)
    while step - 1 not in path and path[step].penalty > 1:
        path[step - 1] = evaluate_step(step - 1)
        step -= not path[step - 1].permuted_count
    return path[step], [path[index] for index in sorted(path)]
