"""The arrangement of the tests. import-linter checks that of the source."""

import re
from pathlib import Path


def test_no_test_module_imports_another():
    modules = list(Path(__file__).parents[1].rglob("*.py"))
    imports = re.compile(r"^\s*(from|import) tests\b.*\btest_\w+", re.MULTILINE)
    assert Path(__file__) in modules
    assert [path.name for path in modules if imports.search(path.read_text())] == []
