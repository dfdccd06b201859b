"""Run shards that write their own result partitions, so that the driver only plans and commits."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from cnvscale.errors import InputError
from cnvscale.runtime.checkpoints import Checkpoints, Members, active_checkpoints, decode_result, encode_result
from cnvscale.runtime.shards import Runtime
from cnvscale.store.checksums import compute_checksum
from cnvscale.store.manifest import Part
from cnvscale.store.parts import PartLease, encode_part, write_encoded_part
from cnvscale.store.results import SUMMARY_TABLES, ResultStore, conform_results
from cnvscale.tables import Table, Tables

_PART_SUFFIX = ".part"

type _Job = tuple[Callable[[Any, Any], Tables], Any, PartLease, str, set[str]]


@dataclass(frozen=True)
class _ShardOutput:
    parts: list[Part]
    tables: Tables
    """The rows that the driver needs."""
    unwritten: dict[int, bytes]
    """By index in `parts`, the content of the parts that the worker could not write."""


def write_shard_partitions[Shared, Item](
    runtime: Runtime,
    results: ResultStore,
    shard: Callable[[Shared, Any], Tables],
    shared: Shared,
    items: Sequence[Item],
    label: str,
    *,
    returned: Collection[Table] = (),
    load_item: Callable[[Item], object] = lambda item: item,
    resumable: bool = False,
) -> list[Tables]:
    """Run `shard(shared, load_item(item))` for each item, and add its tables to `results` in the order of `items`.

    Each worker writes one partition per table, whose rows must have their `trait` column. A worker with no access
    to the store sends the encoded partition to the driver. `traits` and `qc` rows are collected in the driver.

    Return, for each item, its tables that are in `returned`, which are not written. If `resumable`, a killed
    `cnvscale run` resumes after the finished shards, provided that `items` are the same.
    """
    directory, returned_tables = results.writer.directory, []
    driver_tables = {table.name: table for table in (*SUMMARY_TABLES, *returned)}
    # A shard that has passed the lease check must end before the rollback lists the files.
    with results.writer.lease_parts(len(items)) as lease, runtime.cancel_on_error():
        job = shard, shared, lease, results.analysis, set(driver_tables)

        def compute_outputs(tasks: Sequence[tuple[int, Item]]) -> Iterator[_ShardOutput]:
            loaded_tasks = ((index, load_item(item)) for index, item in tasks)  # Only those in flight are in memory.
            for output in runtime.map_shards(_write_partitions, job, loaded_tasks, label, len(tasks)):
                for index, content in output.unwritten.items():
                    output.parts[index] = write_encoded_part(directory, output.parts[index], content)
                yield _ShardOutput(output.parts, output.tables, {})

        tasks = list(enumerate(items))
        if checkpoints := active_checkpoints.get() if resumable else None:
            encode, decode = partial(_save_output, checkpoints), partial(_load_output, checkpoints, driver_tables)
            outputs = checkpoints.resume_shards(label, tasks, compute_outputs, encode, decode)
        else:
            outputs = compute_outputs(tasks)
        for index, output in enumerate(outputs):
            for part in output.parts:
                path = lease.get_part_path(part.table_name, index)
                if checkpoints and part.path != path:  # An earlier run wrote it.
                    directory.copy_file(_get_checkpoint_path(checkpoints, part), path)
                results.add_part(part.replace_fields(path=path))
            results.write_partitions({table: rows for table, rows in output.tables.items() if table not in returned})
            returned_tables.append({table: rows for table, rows in output.tables.items() if table in returned})
    return returned_tables


def _write_partitions(job: _Job, task: tuple[int, Any]) -> _ShardOutput:
    (shard, shared, lease, analysis, driver_table_names), (index, item) = job, task
    output = _ShardOutput([], {}, {})
    for table, rows in shard(shared, item).items():
        if table.name in driver_table_names:
            output.tables[table] = rows
            continue
        path = lease.get_part_path(table.name, index)
        part, content = encode_part(table, conform_results(table, rows, analysis), path)
        try:
            part = lease.write_part(part, content)
        except OSError, InputError:  # No shared file system or no credentials. The driver reports any other cause.
            output.unwritten[len(output.parts)] = content
        output.parts.append(part)
    return output


def _get_checkpoint_path(checkpoints: Checkpoints, part: Part) -> str:
    return f"{checkpoints.prefix}/{part.path}"


def _save_output(checkpoints: Checkpoints, output: _ShardOutput) -> Members:
    """Link the parts into the checkpoint, where they outlast the transaction's rollback."""
    members = encode_result(output.tables)
    for part in output.parts:
        checkpoints.directory.copy_file(part.path, _get_checkpoint_path(checkpoints, part))
        members[part.table_name + _PART_SUFFIX] = part.model_dump_json().encode()
    return members


def _load_output(checkpoints: Checkpoints, tables: dict[str, Table], members: Members) -> _ShardOutput:
    parts = [Part.model_validate_json(members.pop(name)) for name in list(members) if name.endswith(_PART_SUFFIX)]
    for part in parts:
        if compute_checksum(checkpoints.directory.read_file(_get_checkpoint_path(checkpoints, part))) != part.checksum:
            raise ValueError(f"The checkpoint of {part.path} does not match its checksum.")
    return _ShardOutput(parts, decode_result(members, tables), {})
