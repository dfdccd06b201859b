"""State a run's models and its rule for carriers in the methods text."""

from cnvscale.store.manifest import Run

_MODELS = {
    "del": "deletions",
    "dup": "duplications",
    "homozygous": "homozygous deletions (HOMDEL: no copy left)",
    "any": "CNVs of either type (ANY)",
    "mirror": "mirror genotypes (MIRROR: deletion -1, duplication +1)",
    "dosage": "dosages (DOSAGE: copies less those expected)",
}


def describe_models(run: Run) -> str:
    """Return the clause that names the models of a scan."""
    *others, last = (_MODELS[name] for name in run.options.get("models", ("del", "dup")))
    text = f"{', '.join(others)} and {last} were tested separately" if others else f"{last} were tested"
    return text[0].upper() + text[1:]


def describe_carriers(run: Run) -> str:
    """Return a sentence on what a carrier's calls had to cover, or an empty string if any overlap sufficed."""
    overlap, fraction = run.options.get("gene_overlap"), run.options.get("min_overlap")
    if overlap == "whole":
        return "A carrier's calls covered the whole gene."
    if fraction:
        target = "a gene's exonic bases" if overlap == "exon" else "the gene, window or region"
        return f"A carrier's calls covered at least {100 * fraction:g}% of {target}."
    return "A carrier's calls overlapped an exon of the gene." if overlap == "exon" else ""
