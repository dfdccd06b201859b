"""The command line: parsing, output, exit statuses and lazy imports."""

import subprocess
import sys

import pytest

from cnvscale.cli.parser import build_parser
from tests.support.cohorts import read_directory

CALLS = "sample,chr,start,end,type\na,1,1001,9000,DEL\n"
SAMPLES = "sample,disease,note\na,1,=1+1\nb,0,-2\n"
INGEST = ("ingest", "cohort", "--calls", "calls.csv", "--samples", "samples.csv", "--build", "hg19")


@pytest.fixture(autouse=True)
def _input_files(write_file):
    write_file("calls.csv", CALLS)
    write_file("samples.csv", SAMPLES)


def test_ingest_scan_query_and_info(run_cli):
    assert run_cli(*INGEST).status == 0
    scan = run_cli("scan", "cohort", "--trait", "disease", "--out", "results", "--permutations", 19, "--one-sided")
    assert "chr1:1,001-9,000" in scan.out
    assert "results/tables/segments/" in scan.err
    assert run_cli("query", "results", "select chrom, p from segments").out == "chrom\tp\n1\t0.5\n"
    assert "GRCh37" in run_cli("info", "cohort").out
    assert "Fisher's exact" in run_cli("info", "results").out


def test_piped_output_escapes_spreadsheet_formulas(run_cli):
    run_cli(*INGEST)
    assert run_cli("query", "cohort", "select note from samples").out == "note\n'=1+1\n-2\n"


@pytest.mark.parametrize(
    ("calls", "extra_arguments", "message"),
    [
        (CALLS, ["--calls", "absent.csv"], "There is no file"),
        ("sample,chr,start,type\na,1,5,DEL\n", [], "lacks a header with columns for chrom, start and end"),
        (CALLS + "b,1,9000,1001,DEL\n", [], "calls.csv, line 3: the end 1,001 is not after the start 9,000"),
        (CALLS + "b,19,1,63000000,DEL\n", [], "would fit NCBI36"),
        (CALLS + "zed,1,1001,9000,DEL\n", [], "not in the sample table: 'zed'"),
        (CALLS, ["--build", "hg38"], "The cohort is on GRCh37"),
        (CALLS, ["--build", "mm10"], "Unknown genome build"),
        (CALLS, ["--threads", "many"], "--threads cannot be 'many'"),
    ],
)
def test_invalid_input_prints_one_error_and_leaves_the_store_unchanged(
    run_cli, write_file, tmp_path, calls, extra_arguments, message
):
    run_cli(*INGEST)
    before = read_directory(tmp_path / "cohort")
    write_file("calls.csv", calls)
    outcome = run_cli(*INGEST, *extra_arguments)
    assert (outcome.status, outcome.err.count("\n")) == (1, 1)
    assert message in outcome.err
    assert read_directory(tmp_path / "cohort") == before


def test_demo_recovers_the_simulated_signals_and_reports_every_method(run_cli, tmp_path):
    assert run_cli("demo", "demo").out.count("9.999e-05") >= 4
    page = (tmp_path / "demo/report.html").read_text()
    for title in ("Loci", "clusters", "CNVDeep", "Enrichment and phenotypes", "through genes", "Trisomy screen"):
        assert "<img" in page.split(f"{title}</h2>")[1].split("<h2")[0]
    sets = run_cli(
        "query", "demo/simulated-results", "select distinct gene_set from enrichment where fdr_matched < 0.05"
    )
    assert sets.out == "gene_set\nplanted set\n"
    assert run_cli("report", "demo/simulated-results", "--out", "public.html", "--min-count", 21).status == 0
    assert run_cli("export", "demo/simulated-results", "--out", "tables").status == 0


def parse_options(command_line):
    values = vars(build_parser().parse_args(command_line.split()))
    return values.pop("options_model").from_keywords(**values)


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("scan c --out r --trait a,b --trait c --by-sex", {"trait": ("a", "b", "c"), "by_sex": True}),
        ("scan --out r --trait a --strata x --strata y", {"cohort": None, "strata": ("x", "y")}),
        ("scan c --out r --trait a --no-pass-only --name 12", {"pass_only": False, "name": "12"}),
        ("burden c --out r --trait a --gene-sets s --no-adjust-burden", {"adjust_burden": False}),
        ("ingest c --calls a --loss-log2 -0.3 --type del", {"loss_log2": -0.3, "type": "DEL"}),
        ("ingest c --assign a=1,b=2 --assign c=3", {"assign": {"a": "1", "b": "2", "c": "3"}}),
        ("withdraw c --id a --id b", {"id": ("a", "b")}),
    ],
)
def test_parses_repeated_flags_comma_lists_and_negative_numbers(command_line, expected):
    options = parse_options(command_line)
    assert {name: getattr(options, name) for name in expected} == expected


def test_file_options_accept_a_shell_expanded_glob():
    assert [path.name for path in parse_options("ingest c --calls a b --calls d").calls] == ["a", "b", "d"]
    assert [path.name for path in parse_options("withdraw c --results a b").results] == ["a", "b"]


@pytest.mark.parametrize("command_line", ["ingest", "simulate", "scan c --trait a", "score r c", "screen", "info c -x"])
def test_usage_errors_exit_with_status_2(command_line):
    """An output path is required, because a temporary store would be deleted on exit."""
    with pytest.raises(SystemExit, match="2"):
        parse_options(command_line)


def test_simulate_does_not_overwrite_user_files(run_cli, write_file, tmp_path):
    path = write_file("data/calls.tsv", "user data")
    assert "was not simulated" in run_cli("simulate", "data", "--people", 100).err
    assert path.read_text() == "user data"


def list_loaded_modules(code):
    """Return the modules that a new interpreter has loaded after running `code`."""
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()
    )


def test_threads_option_limits_polars(run_cli):
    """Polars reads its limit on import, so nothing may import it before the options are validated."""
    code = f"import cnvscale.cli; assert cnvscale.cli.main({[*INGEST, '--threads', '7']}) == 0"
    assert "polars" in list_loaded_modules(f"{code}; import polars; assert polars.thread_pool_size() == 7")


def test_networks_load_with_torch_numpy_and_numba_alone():
    loaded = list_loaded_modules("import cnvscale.methods.cnvdeep.selection, cnvscale.methods.bistream.network")
    assert "torch" in loaded
    assert not loaded & {"polars", "pydantic", "ray", "pyarrow", "sklearn"}


def test_heavy_libraries_load_only_when_needed():
    heavy = {"numba", "polars", "numpy", "ray", "duckdb", "torch"}
    assert not list_loaded_modules("import cnvscale.cli; cnvscale.cli.build_parser()") & heavy
    assert list_loaded_modules("import cnvscale.commands.ingest") & heavy == {"polars", "numpy"}
    assert list_loaded_modules("import cnvscale.commands.scan") & heavy == {"polars", "numpy", "numba"}


def test_exits_silently_after_torch_was_used():
    script = "import torch, cnvscale.cli; torch.optim.Adam([torch.zeros(1)]); cnvscale.cli.main(['--version'])"
    assert subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stderr == ""
