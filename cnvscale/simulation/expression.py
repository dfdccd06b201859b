"""IHI-BMLLR's simulation: a small network learns the disease from causal CNVs, and its hidden units are the genes."""

import numpy as np
import polars as pl

from cnvscale.arrays import Floats
from cnvscale.errors import InputError

_CAUSAL_CNV_COUNT, _CAUSAL_GENE_COUNT, _MIN_ACCURACY = 100, 10, 0.95


def simulate_expression(sample_count: int, cnv_count: int, gene_count: int, seed: int) -> dict[str, pl.DataFrame]:
    """Return the tables `cnv` and `expression` (features by samples), `samples` and `truth`.

    The paper does not specify how its labels depend on the CNVs. Here the cases are the half of the samples with the
    largest random weighted sum of the causal CNVs.
    """
    from sklearn.neural_network import MLPClassifier

    rng = np.random.default_rng(seed)
    cnvs = rng.integers(-2, 3, (cnv_count, sample_count), np.int8)
    causal = cnvs[:_CAUSAL_CNV_COUNT].T.astype(float)
    is_case = (causal @ rng.normal(size=_CAUSAL_CNV_COUNT)).argsort().argsort() >= sample_count / 2
    network = MLPClassifier((_CAUSAL_GENE_COUNT,), "tanh", learning_rate_init=0.01, random_state=seed % 2**32)
    for _ in range(1000):
        if network.partial_fit(causal, is_case, classes=[False, True]).score(causal, is_case) > _MIN_ACCURACY:
            break
    else:
        raise InputError(f"The network did not reach an accuracy of {_MIN_ACCURACY} with --seed {seed}. Use another.")
    hidden = np.tanh(causal @ network.coefs_[0] + network.intercepts_[0]).T
    genes = rng.normal(size=(gene_count, sample_count))
    genes[:_CAUSAL_GENE_COUNT] = (hidden - hidden.mean(axis=1, keepdims=True)) / hidden.std(axis=1, keepdims=True)
    genes += rng.normal(size=genes.shape)

    sample_ids = [f"sim{number + 1}" for number in range(sample_count)]

    def to_table(kind: str, values: Floats) -> pl.DataFrame:
        names = pl.Series(kind, [f"{kind}{number + 1}" for number in range(len(values))])
        return pl.DataFrame(values, sample_ids, orient="row").insert_column(0, names)

    cnv, expression = to_table("cnv", cnvs), to_table("gene", genes.round(3))
    causal_names = pl.concat([cnv["cnv"][:_CAUSAL_CNV_COUNT], expression["gene"][:_CAUSAL_GENE_COUNT]])
    samples = pl.DataFrame({"sample_id": sample_ids, "disease": is_case.astype(np.int8)})
    return {"cnv": cnv, "expression": expression, "samples": samples, "truth": causal_names.to_frame("causal_feature")}
