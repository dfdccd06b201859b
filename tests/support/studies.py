"""A small study on disk, whose simulated cohort is added in ingest batches."""

import shutil
from pathlib import Path
from tempfile import mkdtemp

import polars as pl
from polars.testing import assert_frame_equal

import cnvscale
from tests.support.cohorts import to_one_based

STUDY = """
cohort = "cohort"
results = "results"
withdrawn = "withdrawn.txt"

[[ingest]]
calls = "batches/*.tsv"
samples = "samples.tsv"
build = "GRCh37"

[scan]
trait = "disease"
permutations = 600
"""


class Study:
    """A study file and its inputs in `directory`. `simulation` has options of `cnvscale.simulate`."""

    def __init__(self, directory, text=STUDY, **simulation):
        self.directory, self.path, self.added_batches = directory, directory / "study.toml", []
        self.cohort, self.results = directory / "cohort", directory / "results"
        tables = cnvscale.simulate(**{"people": 1500, "batches": 3} | simulation)
        self.calls, self.samples = tables["calls"], tables["samples"]
        self.batches = self.samples.partition_by("batch")
        self.calls_directory = directory / "batches"
        self.calls_directory.mkdir(parents=True)
        (directory / "withdrawn.txt").write_text("")
        self.path.write_text(text)

    def add_batch(self):
        """Write the next batch's call file, `<number>.tsv`, and the cumulative sample table."""
        batch = self.batches[len(self.added_batches)]
        self.added_batches.append(batch)
        calls = self.calls.join(batch, "sample_id", "semi")
        to_one_based(calls).write_csv(self.calls_directory / f"{len(self.added_batches)}.tsv", separator="\t")
        pl.concat(self.added_batches).write_csv(self.directory / "samples.tsv", separator="\t")
        return self

    def replace_text(self, old, new):
        """Replace `old`, which must occur in the study file, with `new`."""
        assert old in self.path.read_text()
        self.path.write_text(self.path.read_text().replace(old, new))

    def add_setting(self, line):
        """Prepend a top-level key to the study file."""
        self.path.write_text(f"{line}\n{self.path.read_text()}")

    def run(self):
        """Call `cnvscale.run` on the study file, and return the results."""
        return cnvscale.run(self.path)


def copy_inputs(directory):
    """Copy a study without its stores to a new sibling directory."""
    destination = Path(mkdtemp(dir=directory.parent))
    shutil.copytree(directory, destination, ignore=shutil.ignore_patterns("cohort", "results"), dirs_exist_ok=True)
    return destination


def assert_same_tables(actual, expected):
    """Compare two stores exactly, except for the row order of `calls`, which depends on the order of ingests."""
    assert set(actual) == set(expected)
    for name, rows in expected.items():
        assert_frame_equal(actual[name], rows, check_exact=True, check_row_order=name != "calls")


def find_files_with_id(sample_id, *directories):
    """Return the files that contain `sample_id` in their name, their raw bytes or their decoded Parquet rows."""

    def contains_id(path):
        content = path.read_bytes()
        if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
            content += pl.read_parquet(content).write_json().encode()
        return sample_id.encode() in content or sample_id in path.name

    paths = (path for directory in directories for path in directory.rglob("*"))
    return [path for path in paths if path.is_file() and contains_id(path)]
