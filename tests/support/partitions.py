"""A minimal analysis for the tests of `write_shard_partitions`."""

import os
import signal
import time

import polars as pl

from cnvscale import InputError
from cnvscale.options.study import DiffOptions
from cnvscale.pipeline.partitions import write_shard_partitions
from cnvscale.store.files import directories
from cnvscale.store.results import open_result_store
from cnvscale.tables import LOCI, SEGMENTS, TRAITS

OPTIONS = DiffOptions(results=None)
"""Options for the provenance. Any command would do."""
BLOCKS = [("a", "b"), ("c",), ("d", "e"), ("f",)]
EXPECTED_ROWS = [("test", trait, start) for block in BLOCKS for trait in block for start in (0, 1)]


def compute_block(fault, traits):
    """Return two segments, a locus and a summary per trait, after calling `fault(traits)`."""
    if fault:
        fault(traits)
    summary = pl.DataFrame({"trait": traits})
    return {SEGMENTS: summary.join(pl.DataFrame({"start": [0, 1]}), how="cross"), LOCI: summary, TRAITS: summary}


def write_blocks(runtime, out, fault=None, blocks=BLOCKS, **keywords):
    """Write and commit the blocks, and return the snapshot."""
    with open_result_store(out, "test", None) as results:
        write_shard_partitions(runtime, results, compute_block, fault, blocks, "Testing", **keywords)
        return results.commit_partitions(OPTIONS, [])


def assert_complete(results):
    """Assert that the rows are in the order of `BLOCKS`, and that the store holds no other file."""
    assert results.segments.select("analysis", "trait", "start").rows() == EXPECTED_ROWS
    assert results.traits["trait"].to_list() == list("abcdef")
    assert results.directory.list_paths("tables") == sorted(part.path for part in results.manifest.iterate_parts())
    assert not results.directory.list_paths("work")


def fail_first_block(traits):
    """Fail the first block after the second has finished and while the third is running."""
    time.sleep(dict(zip(BLOCKS, (0.5, 0, 1.5, 0), strict=True))[traits])
    if traits == BLOCKS[0]:
        raise InputError("The first block failed.")


def kill_worker_once(marker, traits):
    """In a Ray worker, die once while publishing the second part of the second block."""
    if traits == BLOCKS[1] and not marker.exists():
        marker.touch()
        link = os.link

        def link_or_die(source, destination):
            if "/loci/" in str(destination):
                os.kill(os.getpid(), signal.SIGKILL)
            link(source, destination)

        os.link = link_or_die


def hide_store(_):
    """In a Ray worker, resolve every local store to a missing directory, as a node without the mount would."""
    from cnvscale.store import parts

    parts.open_directory = lambda root, template: directories.open_directory(root / "unmounted", template)
