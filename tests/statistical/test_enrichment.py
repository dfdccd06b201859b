"""The type I error rate of the gene set enrichment tests."""

import numpy as np
import polars as pl

from cnvscale.formats.reference.gene_sets import read_gene_sets
from cnvscale.formats.reference.genes import read_genes
from cnvscale.genome.builds import get_build
from cnvscale.methods.annotation.enrichment import Background, PlacementTest
from cnvscale.methods.annotation.gene_sets import match_gene_sets


def test_placement_test_is_calibrated_for_long_genes(public_data):
    directory, build = public_data / "reference", get_build("GRCh37")
    genes = read_genes([directory / "genes/ensembl_grch37.tsv.gz"], build, ["protein_coding"])
    sets = read_gene_sets([directory / "gene-sets/enrGMT_AGP_demo.gmt"]).filter(gene_set="FMR1_Targets_Darnell")
    membership = match_gene_sets(sets, genes["aliases"], "are missing")[1].T.tocsr().astype(np.float32)
    membership = membership.multiply((genes["end"] - genes["start"] > 100_000).to_numpy()[:, None]).tocsr()
    background = Background(genes, gaps=genes.select("chrom", "start", "end").clear())
    rng, lengths, hypergeometric_p, matched_p = np.random.default_rng(1), np.array(build.lengths[:23]), [], []
    for replicate in range(100):
        chrom = rng.choice(23, 150, p=lengths / lengths.sum())
        start = rng.integers(lengths[chrom] - 50_000)
        loci = pl.DataFrame({"chrom": chrom, "start": start, "end": start + 50_000})
        test = PlacementTest(background, loci, membership, (0, replicate))
        hypergeometric_p.append(test.compute_hypergeometric_statistics()["p"].item())
        matched_p.append((1 + test.count_exceedances(range(99)).item()) / 100)
    assert np.mean(np.array(hypergeometric_p) <= 0.05) > 0.5
    assert np.mean(np.array(matched_p) <= 0.05) <= 0.12
    assert 0.3 < np.median(matched_p) < 0.7
