"""The generated files match the declarations in the code."""

from tests.support.generated import ROOT, generate_files


def test_generated_files_are_current():
    expected = generate_files()
    assert set((ROOT / "schemas").rglob("*.json")) <= set(expected)
    stale = [path.name for path, content in expected.items() if not path.exists() or path.read_text() != content]
    assert not stale, "run `make generate`"
