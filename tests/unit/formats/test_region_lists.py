"""Lists of regions that are written as text, as papers publish them."""

import pytest

from cnvscale.formats.reference.regions import read_typed_regions
from cnvscale.formats.tabular.reader import TableReader
from cnvscale.genome.builds import get_build


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "tip del (ABC1)\t3p26\tchr3:0-900\nsecond dup\t4q21 \tchr4:101-200\n",
            [(2, 0, 900, "tip del (ABC1)", "DEL"), (3, 100, 200, "second dup", "DUP")],
        ),
        ("chr3:11-900\tfirst\tDUP\n", [(2, 10, 900, "first", "DUP")]),
        ("chr3:11-900\nchr4:1-5\n", [(2, 10, 900, None, None), (3, 0, 5, None, None)]),
        ("chr3:1,001-2,000\n", [(2, 1000, 2000, None, None)]),
    ],
)
def test_a_list_without_a_header_is_one_based(tmp_path, text, expected):
    (path := tmp_path / "list.txt").write_text(text)
    assert read_typed_regions(TableReader(path), get_build("GRCh37")).rows() == expected
