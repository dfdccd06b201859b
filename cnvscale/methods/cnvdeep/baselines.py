"""The models that the paper compares CNVDeep with.

Each is fitted on the training samples of `labels`, and returns log odds for all samples. Tuning fits the training
samples in `inner_mask` and validates on the other training samples.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from cnvscale.arrays import Floats, Ints, Mask
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.methods.cnvdeep.labels import Labels
from cnvscale.methods.cnvdeep.working_sets import iterate_leads

_MAX_FEATURE_COUNT, _MAX_SUBSAMPLE_SIZE = 300, 20_000


def _build_features(genome: GenotypeMatrix, blocks: Ints, labels: Labels) -> Floats:
    """Return a dense matrix of the offset and the variants with the largest z, one for each correlated set."""
    z_scores = labels.compute_scores(genome).z
    is_candidate = np.zeros(len(z_scores), np.bool_)
    is_candidate[np.argsort(-z_scores)[: 30 * _MAX_FEATURE_COUNT]] = True
    is_candidate &= z_scores > 0
    matrix = genome.select_variants(is_candidate)
    leads = islice(iterate_leads(matrix, blocks[is_candidate], z_scores[is_candidate]), _MAX_FEATURE_COUNT)
    return np.column_stack([labels.offset.astype(np.float32), *(matrix.get_carriers(lead) for lead, _ in leads)])


def fit_paper_baselines(
    genome: GenotypeMatrix, blocks: Ints, labels: Labels, inner_mask: Mask, seed: int
) -> Iterator[tuple[str, Floats]]:
    """Yield (model name, log odds) for a random forest, gradient boosting and selection by permutation importance."""
    from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
    from sklearn.inspection import permutation_importance
    from sklearn.linear_model import LogisticRegression

    features, is_case, is_training = _build_features(genome, blocks, labels), labels.is_case, labels.is_training

    def fit_model(model: RandomForestClassifier, inputs: Floats = features) -> Floats:
        p = model.fit(inputs[is_training], is_case[is_training]).predict_proba(inputs)[:, 1].clip(1e-6, 1 - 1e-6)
        return np.log(p / (1 - p))

    settings = {"min_samples_leaf": 10, "random_state": seed % 2**32}
    forest = RandomForestClassifier(100, max_samples=min(int(is_training.sum()), _MAX_SUBSAMPLE_SIZE), **settings)
    yield "random forest", fit_model(forest)
    yield "gradient boosting", fit_model(HistGradientBoostingClassifier(**settings))

    # Permutation importance only ranks features, so a classifier is refitted on those with positive importance.
    is_inner, is_validation = is_training & inner_mask, is_training & ~inner_mask
    model = LogisticRegression(max_iter=1000).fit(features[is_inner], is_case[is_inner])
    settings = {"random_state": seed % 2**32, "max_samples": min(int(is_validation.sum()), _MAX_SUBSAMPLE_SIZE)}
    importances = permutation_importance(
        model, features[is_validation], is_case[is_validation], scoring="neg_log_loss", n_repeats=3, **settings
    )
    is_important = importances.importances_mean > 0
    is_important[0] = True  # The offset is in every model.
    yield "permutation importance", fit_model(model, features[:, is_important])
