"""Read ontologies in OBO format, such as GO and HPO."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cnvscale.errors import InputError
from cnvscale.formats.tabular import text
from cnvscale.formats.tabular.reader import TableReader
from cnvscale.store.files.sources import Source

_USED_LINE = re.compile(r"\[|(id:|name:|alt_id:|replaced_by:|is_a:|relationship: part_of )\s*\S")


@dataclass
class Ontology:
    """The terms of one or more ontologies, keyed by term ID."""

    names: dict[str, str] = field(default_factory=dict)
    parents: dict[str, list[str]] = field(default_factory=dict)
    """The targets of each term's `is_a` and `part_of` edges."""
    replacements: dict[str, str] = field(default_factory=dict)
    """The current ID of each obsolete term (`replaced_by`) and each alternative ID (`alt_id`)."""
    _ancestors: dict[str, frozenset[str]] = field(default_factory=dict)

    def get_ancestors(self, term: str) -> frozenset[str]:
        """Return `term` and all its ancestors. A gene that is annotated with `term` belongs to each of them."""
        if term not in self._ancestors:
            self._ancestors[term] = frozenset([term])  # Terminates the recursion if the graph has a cycle.
            self._ancestors[term] = self._ancestors[term].union(*map(self.get_ancestors, self.parents.get(term, ())))
        return self._ancestors[term]


def read_ontologies(sources: Sequence[Source]) -> Ontology:
    """Read OBO files into one ontology. Obsolete terms are kept, because old annotations still use them."""
    ontology = Ontology()
    for source in sources:
        for tags in _read_terms(TableReader(source).path):
            term, part_of = tags["id"], (value.split()[-1] for value in tags.get("relationship", ()))
            ontology.parents.setdefault(term, []).extend(dict.fromkeys([*tags.get("is_a", ()), *part_of]))
            ontology.replacements |= dict.fromkeys(tags.get("alt_id", ()), term)
            if "replaced_by" in tags:
                ontology.replacements[term] = tags["replaced_by"][-1]
            if tags.get("name"):
                ontology.names[term] = tags["name"]
    return ontology


def _read_terms(path: Path) -> list[dict[str, Any]]:
    """Return the tags of each [Term] stanza. Building obonet's graph of them would add a quarter to the time."""
    from obonet.read import get_sections

    # Only the used tags are parsed, which is several times faster. obonet needs single spaces, and blank lines
    # between stanzas only. Without a header it logs a warning through the root logger.
    lines = (" ".join(line.split()) for _, line in text.iterate_lines(path) if _USED_LINE.match(line))
    content = "\n".join(["ontology: input", *lines]).replace("\n[", "\n\n[")
    try:
        if (terms := get_sections(iter(content.split("\n")))[1]) and all("id" in tags for tags in terms):
            return terms
        cause = "a [Term] stanza has no id" if terms else "it has no [Term] stanza"
    except ValueError as error:
        cause = " ".join(str(error).split())[:200]
    raise InputError(f"{path} is not a valid OBO file: {cause}. Pass a file such as hp.obo to --ontologies.")
