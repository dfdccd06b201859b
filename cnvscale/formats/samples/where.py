"""Parse `--where` with DuckDB, check it against the sample columns, and evaluate it with no access to files."""

import json
import logging
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import duckdb
import polars as pl

from cnvscale.arrays import Mask
from cnvscale.association.sample_columns import ColumnNames
from cnvscale.errors import InputError, format_suggestion, format_values
from cnvscale.formats.samples.values import decode_sex
from cnvscale.formats.tabular.delimited import LINE
from cnvscale.formats.tabular.values import FILE

log = logging.getLogger(__name__)

type _Node = dict[str, Any]
"""An expression in DuckDB's syntax tree."""

_CONFIG: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "threads": 1,
}
_SELECT = "select "
_QUOTED_OR_SPACE = re.compile(r"""('[^']*'|"[^"]*")|(?:\s|--[^\n]*|/\*.*?\*/)+""", re.DOTALL)
_EQUALITIES = {
    f"COMPARE_{name}" for name in ("EQUAL", "NOTEQUAL", "IN", "NOT_IN", "DISTINCT_FROM", "NOT_DISTINCT_FROM")
}
_LOGICAL_OPERATORS = {"CONJUNCTION_AND", "CONJUNCTION_OR", "OPERATOR_NOT"}
_NULL_TESTS = {"OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL"}
_DATE, _ISO_DATE = r"^\d{1,4}([-/. ]\w{1,9}[-/. ]|[A-Za-z]{3})\d{1,4}\b", r"^\d{4}-\d\d-\d\d"
_EXAMPLE = "as in \"age >= 50 and sex = 'female'\""
_NOT_BOOLEAN = f"Each condition of --where must be true or false. Write a comparison, {_EXAMPLE}."
_QUOTING = """Put text in 'single quotes', and a column name with spaces or punctuation in "double quotes"."""


class SampleCondition:
    """One Boolean SQL expression whose value for a sample depends only on that sample's columns."""

    def __init__(self, text: str, column_names: Sequence[str]) -> None:
        """Parse `text`, and resolve the names in it among `column_names`."""
        self._text = _QUOTED_OR_SPACE.sub(lambda match: match[1] or " ", text).strip()
        with _open_connection() as connection:
            self._tree = _parse_expression(connection, self._text)
            self._root: _Node = self._tree["statements"][0]["node"]["select_list"][0]
            self._nodes = list(_iterate_nodes(self._root))
            _validate_nodes(connection, self._nodes)
        choices = ColumnNames(column_names)
        for node in _find_nodes(self._root, "COLUMN_REF"):
            node["column_names"] = [_resolve_column(".".join(node["column_names"]), choices)]
        self.columns = _list_columns(self._root)
        """The columns that the expression reads."""
        if not all(map(_list_columns, _iterate_predicates(self._root))):  # SQL takes `age = 50 or 60` as true.
            raise InputError(f"--where has a condition with no sample column. {_QUOTING}")

    def redact_values(self, id_columns: Collection[str], contains_id: Callable[[str], bool]) -> str:
        """Return the text without comments, and with `?` for each value that is or may be a sample ID."""
        spans = set()
        for predicate in _iterate_predicates(self._root):
            has_id_column = any(name in id_columns for name in _list_columns(predicate))
            for node in _find_nodes(predicate, "CONSTANT"):
                if has_id_column or contains_id(node["literal"].get("text", "")):
                    spans.add((node["query_location"], node["query_location_length"]))
        text = bytearray((_SELECT + self._text).encode())
        for start, length in sorted(spans, reverse=True):
            text[start : start + length] = b"?" * bool(length)  # The parser's own constants have no extent.
        return re.sub(r"\?( ?, ?\?)+", "?", text.decode().removeprefix(_SELECT))

    def evaluate_samples(self, table: pl.DataFrame, id_columns: Collection[str]) -> Mask:
        """Return the mask of the rows for which the expression is true, and so not null."""
        columns = table.with_columns(pl.selectors.float().fill_nan(None)).to_dict()  # In SQL, NaN exceeds any number.
        for node in _iterate_predicates(self._root):  # SQL would take the codes 1 and 2 both as true.
            if node["class"] == "COLUMN_REF" and columns[node["column_names"][0]].dtype != pl.Boolean:
                raise InputError(_NOT_BOOLEAN)
        for node in self._nodes:
            _check_operands(node, columns, id_columns)
        with _open_connection() as connection:
            connection.register("samples", pl.DataFrame(columns).to_arrow())
            [(statement,)] = connection.execute("select json_deserialize_sql(?)", [json.dumps(self._tree)]).fetchall()
            expression = statement[len(_SELECT) :]
            connection.execute(f"select 1 from samples where {expression} limit 0").fetchall()  # Rejects aggregates.
            values = connection.sql(f"select {expression} from samples").pl().to_series()
        if values.dtype != pl.Boolean:
            raise InputError(_NOT_BOOLEAN)
        return values.fill_null(False).to_numpy()


@contextmanager
def _open_connection() -> Iterator[duckdb.DuckDBPyConnection]:
    try:
        with duckdb.connect(config=_CONFIG) as connection:
            yield connection
    except (duckdb.Error, pl.exceptions.PolarsError, RecursionError) as error:
        raise InputError(f"--where cannot be evaluated. {str(error).splitlines()[0]}") from None


def _parse_expression(connection: duckdb.DuckDBPyConnection, text: str) -> _Node:
    def parse_query(expression: str) -> Any:
        query = (_SELECT + expression).encode(errors="replace").decode()
        return json.loads(connection.execute("select json_serialize_sql(?)", [query]).fetchall()[0][0])

    tree, template = parse_query(text), parse_query("1")["statements"][0]["node"]
    problem = tree["error_message"].splitlines()[0] if tree["error"] else "it has other clauses or statements"
    if not tree["error"] and len(tree["statements"]) == 1:
        query = tree["statements"][0]["node"]
        expressions = query.get("select_list", [])
        if (
            len(expressions) == 1
            and not expressions[0].get("alias")
            and query == template | {"select_list": expressions}
        ):
            return dict(tree)
    raise InputError(f"--where must be one SQL condition, {_EXAMPLE}: {problem}. {_QUOTING}")


def _validate_nodes(connection: duckdb.DuckDBPyConnection, nodes: Sequence[_Node]) -> None:
    for node in nodes:
        if node["class"] in ("SUBQUERY", "STAR", "WINDOW", "PARAMETER", "POSITIONAL_REFERENCE"):
            raise InputError("--where cannot have a subquery, a window, a parameter or `*`. For a list, use --keep.")
        if node["class"] in ("COMPARISON", "BETWEEN") or node["type"] in _EQUALITIES:
            # Without quotes, the column 250.2 is a number and 31-0.0 is a subtraction.
            if not _list_columns(node):
                raise InputError(f"--where has a comparison with no sample column. {_QUOTING}")
            if "DISTINCT" not in node["type"] and any(map(_is_null, _list_children(node))):
                raise InputError("--where has a comparison with null, which is never true. Write `is null`.")
    if names := [node["function_name"] for node in nodes if node["class"] == "FUNCTION" and not node["is_operator"]]:
        query = (
            "select function_name from duckdb_functions() where function_name in ? "
            "group by function_name having bool_and(stability != 'CONSISTENT')"
        )
        for (name,) in connection.execute(query, [[name.lower() for name in names]]).fetchall():
            raise InputError(f"--where cannot call {name}(), whose value changes between runs. Use --keep.")


def _resolve_column(name: str, choices: ColumnNames) -> str:
    if column := "sample_id" if name.lower() in ("sample_id", "iid") else choices.find_column(name):
        return column
    names = {column.lower(): column for column in ("sample_id", *choices.names)}
    raise InputError(
        f"--where names {name!r}, which is not a sample column.{format_suggestion(name.lower(), names)} "
        f"There are {format_values(names.values(), 12)}. {_QUOTING}"
    )


def _check_operands(node: _Node, columns: Mapping[str, pl.Series], id_columns: Collection[str]) -> None:
    """Raise for a comparison of text that no sample can match, and rewrite a sex as it is stored."""
    operands, is_equality = _list_children(node), node["type"] in _EQUALITIES
    if node.get("function_name") == "contains" and operands and operands[0].get("function_name") == "list_value":
        operands, is_equality = [*operands[1:], *_list_children(operands[0])], True  # `x in ['a', 'b']`
    references = [columns[operand["column_names"][0]] for operand in operands if operand["class"] == "COLUMN_REF"]
    texts = [column for column in references if column.dtype == pl.String]
    if not is_equality:
        if node["type"] not in _NULL_TESTS and any(column.name == "sex" for column in references):
            raise InputError("--where can test sex only for equality or null, as in sex = 'female'.")
        if texts and node["class"] in ("COMPARISON", "BETWEEN"):
            constants = [each["literal"].get("text", "") for each in operands if each["class"] == "CONSTANT"]
            _check_date_order(pl.concat([pl.Series(constants, dtype=pl.String), *texts]), texts[0].name)
    elif len(texts) == len(operands) == 2 and not texts[0].is_in(texts[1].drop_nulls().implode()).any():
        examples = (f"{column.name!r} has {format_values(column.drop_nulls().unique().sort(), 3)}" for column in texts)
        raise InputError(f"--where compares columns with no value in common: {', and '.join(examples)}.")
    elif len(texts) == len(references) == 1:
        column = texts[0]
        literals = [each["literal"] for each in operands if each["class"] == "CONSTANT" and not _is_null(each)]
        for literal in literals:  # A number is matched as written, where SQL would cast the column and merge 07 and 7.
            literal |= {
                "kind": "STRING",
                "text": _spell_sex(literal["text"]) if column.name == "sex" else literal["text"],
            }
        if literals:
            _check_values([literal["text"] for literal in literals], column, is_id=column.name in id_columns)


def _check_date_order(values: pl.Series, name: str) -> None:
    """Raise for dates whose order as text is not their order in time."""
    if len(dates := values.filter(values.str.contains(_DATE) & ~values.str.contains(_ISO_DATE))):
        raise InputError(
            f"--where compares {name!r} as text, which misorders dates such as {dates[0]!r}. Write dates as "
            f"2024-12-31, or convert the column, as in strptime({name}, '%d/%m/%Y') > '2024-12-31'."
        )


def _spell_sex(text: str) -> str:
    # The cohort does not record which numbers its sample tables used.
    with suppress(InputError):
        if text.isalpha() and (
            sex := decode_sex(pl.DataFrame({"sex": [text], FILE: "", LINE: 0}), None, from_plink=True)[0]
        ):
            return str(sex)
    raise InputError(f"--where compares sex with {text!r}, but sex is 'male', 'female' or null. Write sex = 'female'.")


def _check_values(values: list[str], column: pl.Series, is_id: bool) -> None:
    levels, requested = column.drop_nulls().unique().sort(), pl.Series(values)
    unknown = requested.filter(~requested.is_in(levels.implode()))
    if unknown.is_empty() or column.name == "sex":
        return
    if is_id:  # The sample may have withdrawn, which must neither stop a study nor appear in its log.
        log.warning("--where has %s values of %s that no sample has.", f"{len(unknown):,}", column.name)
        return
    problem = f"--where compares {column.name!r} with {format_values(unknown)}, which no sample has."
    respelled = levels.filter(levels.str.to_lowercase().is_in(unknown.str.to_lowercase().implode()))
    if len(respelled) or len(unknown) == len(values):
        hint = (
            f" Did you mean {respelled[0]!r}?" if len(respelled) else format_suggestion(unknown[0], levels.head(1000))
        )
        raise InputError(f"{problem}{hint} Its values are {format_values(levels, 12) or 'all missing'}.")
    log.warning("%s", problem)


def _is_null(node: _Node) -> bool:
    return bool(node["class"] == "CONSTANT" and node["literal"]["kind"] == "NULL_LITERAL")


def _list_children(value: object) -> list[_Node]:
    """Return the nearest expressions that are nested in `value`."""
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    nested = ([item] if isinstance(item, dict) and "class" in item else _list_children(item) for item in members)
    return [child for children in nested for child in children]


def _iterate_nodes(node: _Node) -> Iterator[_Node]:
    yield node
    for child in _list_children(node):
        yield from _iterate_nodes(child)


def _find_nodes(root: _Node, node_class: str) -> list[_Node]:
    return [node for node in _iterate_nodes(root) if node["class"] == node_class]


def _list_columns(root: _Node) -> list[str]:
    return list(dict.fromkeys(node["column_names"][0] for node in _find_nodes(root, "COLUMN_REF")))


def _iterate_predicates(node: _Node) -> Iterator[_Node]:
    """Yield the expressions that `and`, `or` and `not` combine."""
    if node["type"] not in _LOGICAL_OPERATORS:
        yield node
        return
    for child in _list_children(node):
        yield from _iterate_predicates(child)
