"""Reading OBO files."""

import gzip

import pytest

from cnvscale import InputError
from cnvscale.formats.reference.ontology import read_ontologies

ONTOLOGY = """format-version: 1.2

[Term]
id: T:1
name: root

[Term]
id: T:2
name: child: the first
alt_id: T:20
is_a: T:1 {source="x"} ! root

[Term]
id: T:3
name: part
relationship: part_of T:2 ! child
relationship: regulates T:5
intersection_of: part_of T:6

[Term]
id: T:4
name: obsolete term
is_obsolete: true
replaced_by: T:3

[Typedef]
id: part_of
name: part of
"""


@pytest.mark.parametrize(
    ("filename", "content"),
    [
        ("plain.obo", ONTOLOGY),
        ("compressed.obo.gz", gzip.compress(ONTOLOGY.encode())),
        ("windows.obo", "\ufeff" + ONTOLOGY.replace("\n", "\r\n")),
        ("no_blank_lines.obo", ONTOLOGY.replace("\n\n", "\n")),
        ("double_spaced.obo", ONTOLOGY.replace("\n", " \n\n").replace(" ! ", "  ! ")),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_reads_names_ancestors_and_replacements(write_file, caplog, filename, content):
    ontology = read_ontologies([write_file(filename, content)])
    assert ontology.names == {"T:1": "root", "T:2": "child: the first", "T:3": "part", "T:4": "obsolete term"}
    assert ontology.get_ancestors("T:3") == {"T:1", "T:2", "T:3"}
    assert ontology.get_ancestors("unknown") == {"unknown"}
    assert ontology.replacements == {"T:20": "T:2", "T:4": "T:3"}
    assert not caplog.records


def test_follows_edges_across_files(write_file):
    extension = write_file("extension.obo", "[Term]\nid: U:1\nis_a: T:2\n")
    ontology = read_ontologies([write_file("base.obo", ONTOLOGY), extension])
    assert ontology.get_ancestors("U:1") == {"U:1", "T:2", "T:1"}
    assert ontology.names["T:2"] == "child: the first"


def test_terminates_on_a_cycle(write_file):
    path = write_file("cycle.obo", "[Term]\nid: A\nis_a: B\n\n[Term]\nid: B\nis_a: A\n")
    assert read_ontologies([path]).get_ancestors("A") == {"A", "B"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", r"no \[Term\] stanza"),
        ('{"graphs": []}', r"no \[Term\] stanza"),
        ("[Term]\nname: root\n", "stanza has no id"),
        ("[Term]\nid: T:1\n\n[Ter", r"\[Ter\b"),
        (gzip.compress(ONTOLOGY.encode())[:-20], "could not be read"),
    ],
    ids=["empty", "json", "no id", "truncated", "truncated gzip"],
)
def test_rejects_invalid_files(write_file, content, message):
    with pytest.raises(InputError, match=rf"invalid\.obo.* .*{message}"):
        read_ontologies([write_file("invalid.obo", content)])
