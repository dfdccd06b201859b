"""Stateful property tests: a cohort's tables do not depend on the history that led to its inputs."""

import re
import shutil
from pathlib import Path
from tempfile import mkdtemp
from unittest.mock import patch

import polars as pl
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import cnvscale
from cnvscale import InputError
from cnvscale.pipeline.study import runner
from cnvscale.store.snapshot import Snapshot
from tests.support.cohorts import create_calls, get_stored_calls, ingest_cohort, read_directory, to_one_based
from tests.support.studies import assert_same_tables, copy_inputs, find_files_with_id

SAMPLE_IDS = [f"sample{index:02d}" for index in range(12)]
INDICES = st.integers(0, 100)


def generate_calls(sample_ids, types):
    """Return a strategy with few distinct values, so that calls often repeat or overlap. Types on X depend on sex."""
    call = st.builds(
        lambda sample_id, chrom, start, length, cnv_type: (sample_id, chrom, start + 1, start + length, cnv_type),
        st.sampled_from(sample_ids),
        st.sampled_from(["1", "2", "X"]),
        st.sampled_from([9_000_000, 9_005_000, 9_010_000]),
        st.sampled_from([5000, 8000]),
        st.sampled_from(types),
    )
    return st.lists(call, min_size=1, max_size=6)


STUDY_CALLS = generate_calls(SAMPLE_IDS[:8], ["DEL", "DUP", "CN1", "CN2", "CN3"])


def create_sample(index):
    return {"sample_id": f"sample{index:02d}", "sex": "MF"[index % 2], "a": index % 3 % 2, "b": index // 6 % 2}


def try_run_study(directory):
    """Return the results, or the message of the `InputError`."""
    with patch.object(runner, "update_report", lambda results, _: results):
        try:
            return cnvscale.run(directory / "study.toml", threads=1)
        except InputError as error:
            return str(error)


class TemporaryDirectoryMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory = Path(mkdtemp()) / "study"
        self.directory.mkdir()
        self.withdrawn_ids = set()

    def teardown(self):
        shutil.rmtree(self.directory.parent)

    def read_files(self):
        return {path: content for path, content in read_directory(self.directory).items() if content is not None}


class StudyMachine(TemporaryDirectoryMachine):
    """Edits files, and after each `run` compares both stores with a first run on a copy of the files."""

    def __init__(self):
        super().__init__()
        self.samples = [create_sample(index) | {"batch": index % 2} for index in range(12)]
        self.files, self.archived, self.retracted = {}, {}, []
        self.padding = {}
        self.correction, self.correction_policy, self.file_count = None, "", 0
        self.scans, self.is_corrected = [("scan", "a")], False

    def add_file(self, rows):
        self.file_count += 1
        self.files[f"{self.file_count}.tsv"] = rows
        # An exact copy of an archived file is a rename, which the reference run with both files would count twice.
        self.padding[f"{self.file_count}.tsv"] = "\n" * self.file_count * bool(self.archived)

    def select_file(self, index):
        return sorted(self.files)[index % len(self.files)]

    @initialize(rows=STUDY_CALLS)
    def add_first_file(self, rows):
        self.add_file([*rows, (SAMPLE_IDS[0], "3", 1, 5000, "DEL")])
        self.run_study()

    @rule(rows=STUDY_CALLS)
    def ingest_file(self, rows):
        self.add_file(rows)

    @precondition(lambda self: self.files)
    @rule(index=INDICES)
    def repeat_file(self, index):
        self.add_file(self.files[self.select_file(index)])

    @precondition(lambda self: self.files)
    @rule(index=INDICES)
    def split_file(self, index):
        rows = self.files.pop(self.select_file(index))
        for half in filter(None, (rows[::2], rows[1::2])):
            self.add_file(half)

    @precondition(lambda self: self.files)
    @rule(index=INDICES, rows=STUDY_CALLS, is_declared=st.booleans())
    def correct_file(self, index, rows, is_declared):
        name = self.select_file(index)
        self.files[name] = self.files[name][1:] + rows[:1]
        self.is_corrected = is_declared

    @precondition(lambda self: len(self.files) > 1)
    @rule(index=INDICES, is_declared=st.booleans())
    def retract_file(self, index, is_declared):
        del self.files[name := self.select_file(index)]
        self.retracted += [name] * is_declared

    @precondition(lambda self: self.files)
    @rule(index=INDICES)
    def archive_file(self, index):
        if self.compare_with_first_run():
            name = self.select_file(index)
            self.archived[name] = self.files.pop(name)

    @rule(rows=STUDY_CALLS, policy=st.sampled_from(["", "replace = true", "append = true"]))
    def set_correction_table(self, rows, policy):
        self.correction, self.correction_policy = rows, policy

    @rule(index=INDICES)
    def withdraw_sample(self, index):
        self.withdrawn_ids.add(f"sample{1 + index % 14:02d}")

    @rule(index=INDICES, is_added=st.booleans())
    def add_or_remove_sample(self, index, is_added):
        sample = create_sample(7 + index % 9)
        self.samples = [row for row in self.samples if row["sample_id"] != sample["sample_id"]]
        self.samples += [dict.fromkeys(self.samples[0]) | sample] * is_added

    @rule(column=st.sampled_from(["batch", "age"]))
    def add_or_remove_column(self, column):
        is_present = column in self.samples[0]
        for index, row in enumerate(self.samples):
            row.pop(column) if is_present else row.update({column: index % 2})

    @rule(index=INDICES, sex=st.sampled_from(["M", "F", None]))
    def correct_sex(self, index, sex):
        sample = self.samples[index % len(self.samples)]
        if not self.archived:  # An archived batch cannot be parsed again, so X would become unassayed instead.
            sample["sex"] = sex

    @rule(scans=st.lists(st.tuples(st.sampled_from(["scan", "other"]), st.sampled_from("ab")), max_size=3, unique=True))
    def edit_scans(self, scans):
        self.scans = scans

    def write_inputs(self, directory, files):
        shutil.rmtree(directory / "calls", ignore_errors=True)
        (directory / "calls").mkdir()
        for name, rows in files.items():
            (directory / "calls" / name).write_text(
                to_one_based(create_calls(*rows)).write_csv(separator="\t") + self.padding[name]
            )
        pl.DataFrame(self.samples).write_csv(directory / "samples.tsv", separator="\t")
        (directory / "withdrawn.txt").write_text("\n".join(sorted(self.withdrawn_ids)))
        lines = ['cohort = "cohort"', 'results = "results"', 'withdrawn = "withdrawn.txt"']
        lines += [f"retracted = {[f'calls/{name}' for name in self.retracted]}"]
        lines += [f"archived = {[f'calls/{name}' for name in self.archived] + ['calls'] * (not files)}"]
        lines += ['corrected = "."'] * self.is_corrected
        lines += ["[[ingest]]", 'calls = "calls/*.tsv"', 'samples = "samples.tsv"', 'build = "hg19"']
        if self.correction:
            to_one_based(create_calls(*self.correction)).write_csv(directory / "correction.tsv", separator="\t")
            lines += ["[[ingest]]", 'calls = "correction.tsv"', 'build = "hg19"', self.correction_policy]
        for name, trait in self.scans:
            lines += ["[[scan]]", f'name = "{name}"', f'trait = "{trait}"', "permutations = 0"]
        (directory / "study.toml").write_text("\n".join(lines))

    @rule()
    def run_study(self):
        self.compare_with_first_run()

    def compare_with_first_run(self):
        """Return whether the run succeeded."""
        self.write_inputs(self.directory, self.files)
        first = copy_inputs(self.directory)
        self.write_inputs(first, self.files | self.archived)
        before = self.read_files()
        expected, results = try_run_study(first), try_run_study(self.directory)
        if isinstance(results, str):
            # An analysis can fail on a valid cohort, as when it has no calls. A first run then fails identically.
            is_analysis_error = results == expected and (first / "cohort").exists()
            assert is_analysis_error or self.read_files() == before
            assert isinstance(expected, str) or re.search("`(archived|retracted|corrected)`", results)
            return False
        assert_same_tables(results, expected)
        assert_same_tables(Snapshot.open(self.directory / "cohort"), Snapshot.open(first / "cohort"))
        for sample_id in self.withdrawn_ids:
            assert not find_files_with_id(sample_id, self.directory / "cohort", self.directory / "results")
        return True

    def teardown(self):
        try:
            if self.file_count:
                self.run_study()
        finally:
            super().teardown()


class IngestMachine(TemporaryDirectoryMachine):
    """Runs `ingest` and `withdraw` without a study, and compares the cohort with a reference model: a set of calls."""

    def __init__(self):
        super().__init__()
        self.calls, self.history = set(), []
        self.samples = pl.DataFrame([create_sample(index) for index in range(12)])
        self.cohort = self.directory / "cohort"

    @initialize()
    def create_cohort(self):
        self.calls = {(SAMPLE_IDS[0], "3", 1, 5000, "DEL")}
        ingest_cohort(create_calls(*self.calls), self.samples, self.cohort)

    @rule(
        rows=generate_calls(SAMPLE_IDS[1:6], ["DEL", "DUP"]),
        policy=st.sampled_from([None, "replace", "append"]),
        listed_count=st.sampled_from([0, 4, 11]),
        chromosomes=st.sampled_from([None, "1", "2,X"]),
    )
    def ingest_calls(self, rows, policy, listed_count, chromosomes):
        self.history.append((rows, listed_count, chromosomes))
        scope = chromosomes.split(",") if chromosomes else ["1", "2", "X"]
        incoming = {row for row in rows if row[0] not in self.withdrawn_ids and row[1] in scope}
        covered = {row[0] for row in rows} | set(SAMPLE_IDS[1:][:listed_count])
        kept = {row for row in self.calls if not (policy == "replace" and row[0] in covered and row[1] in scope)}
        has_conflict = policy is None and any(
            (new[:2], new[4]) == (old[:2], old[4]) and new[2] <= old[3] and old[2] <= new[3]
            for new in incoming - kept
            for old in kept
        )
        path = self.directory.parent / "calls.tsv"
        to_one_based(create_calls(*rows)).write_csv(path, separator="\t")
        options = ({policy: True} if policy else {}) | ({"chromosomes": chromosomes} if chromosomes else {})
        before = self.read_files()
        try:
            ingest_cohort(path, self.samples[1:][:listed_count] if listed_count else (), self.cohort, **options)
        except InputError:
            assert has_conflict
            assert self.read_files() == before
        else:
            assert not has_conflict
            self.calls = kept | incoming

    @precondition(lambda self: self.history)
    @rule(index=INDICES, policy=st.sampled_from([None, "replace"]))
    def repeat_ingest(self, index, policy):
        rows, listed_count, chromosomes = self.history[index % len(self.history)]
        self.ingest_calls(rows, policy, listed_count, chromosomes)

    @rule(sample_id=st.sampled_from(SAMPLE_IDS[1:]))
    def withdraw_sample(self, sample_id):
        cnvscale.withdraw(self.cohort, id=sample_id)
        self.withdrawn_ids.add(sample_id)
        self.calls = {row for row in self.calls if row[0] != sample_id}
        assert not find_files_with_id(sample_id, self.cohort)

    @invariant()
    def compare_with_first_ingest(self):
        remaining = self.samples.filter(~pl.col("sample_id").is_in(self.withdrawn_ids))
        actual, expected = Snapshot.open(self.cohort), ingest_cohort(create_calls(*self.calls), remaining)
        assert get_stored_calls(actual) == get_stored_calls(expected)
        assert actual.samples.equals(expected.samples)
        totals = dict(actual.intake.group_by("outcome").agg(pl.sum("rows")).iter_rows())
        assert totals["stored"] - totals.get("replaced", 0) - totals.get("erased on withdrawal", 0) == len(self.calls)


TestStudyHistories = StudyMachine.TestCase
TestStudyHistories.settings = settings(max_examples=20, stateful_step_count=14)
TestIngestHistories = IngestMachine.TestCase
TestIngestHistories.settings = settings(max_examples=15, stateful_step_count=10)
