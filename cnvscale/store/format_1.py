"""Parse a manifest of store format 1, which has no checksums and one run for each analysis."""

from typing import Any

from cnvscale.store.manifest import Manifest, Run


def parse_format_1_manifest(fields: dict[str, Any]) -> Manifest:
    """Convert the manifest's fields. The parts are unchanged until `upgrade_results` rewrites them."""
    runs, outdated_counts = [], range(fields.get("withdrawals_applied", 0))
    for name, run in fields.get("provenance", {}).items():
        keys = {"id": f"{name} {run['finished']}", "command": name.removesuffix(" regions"), "analysis": name}
        is_outdated = any(source.get("withdrawals") in outdated_counts for source in run["inputs"])
        flags = {"counts_withdrawn_samples": is_outdated, "study": "" if run.get("key") else None}
        runs.append(Run.model_validate(run | keys | flags))
    runs.sort(key=lambda run: run.finished)
    run_ids = {table: run.id for run in runs for table in run.tables}  # The latest run replaced the whole table.
    has_withdrawals = bool(fields.get("withdrawn"))
    manifest = Manifest.model_validate(fields | {"runs": runs, "has_format_1_withdrawals": has_withdrawals})
    return manifest.map_parts(lambda part: part.replace_fields(run_id=run_ids.get(part.table_name)))
