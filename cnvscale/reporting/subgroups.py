"""State a run's subgroup in the methods text."""

from collections.abc import Sequence

_CLAUSES = {
    "--where": "satisfy the condition {}",
    "--keep": "are in an inclusion list",
    "--remove": "are not in an exclusion list",
}


def describe_subgroup(steps: Sequence[str]) -> str:
    """Return a sentence and a space for the names of a run's QC steps, or an empty string if it has no subgroup."""
    parts = (step.partition(" ") for step in steps)
    clauses = [_CLAUSES[flag].format(f"\u201c{text}\u201d") for flag, _, text in parts if flag in _CLAUSES]
    return f"Before QC, the analysis was restricted to samples that {', and '.join(clauses)}. " if clauses else ""
