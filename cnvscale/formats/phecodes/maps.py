"""Read phecode maps and phecode definitions, in the layouts of phecodeX, phecode 1.2, PheTK and the PheWAS package."""

from collections.abc import Mapping, Sequence

import polars as pl

from cnvscale.errors import InputError, format_values
from cnvscale.formats.phecodes.codes import classify_codes, find_code_columns, iterate_code_rows, read_text_column
from cnvscale.formats.tabular.reader import Layout, TableReader
from cnvscale.formats.tabular.values import reject_rows
from cnvscale.methods.phecodes.matching import PhecodeMap, normalize_phecode
from cnvscale.options.ingest import TextOptions
from cnvscale.store.files.sources import Source

MAP_ROLES = ("phecode", "map_code", "map_vocabulary")
_ROLES = {
    "phecode": ("phecode", "phewascode", "phenotype"),
    "unrolled": ("phecodeunrolled",),
    "label": ("phecodestring", "phecodestr", "phewasstring", "description", "phenotype", "label"),
    "category": ("phecodecategory", "categorystring", "category", "group"),
    "sex": ("sex", "gender"),
    "male_only": ("maleonly",),
    "female_only": ("femaleonly",),
    "exclusion_range": ("excluderange", "phecodeexcluderange", "exclphecodes"),
    "rollup": ("rollup",),
}
_SEXES = {"male": "male", "m": "male", "female": "female", "f": "female", "both": "both"}
_TRUE = ["true", "t", "1"]
_EXCLUSION = r"[\w.]+|\d+(\.\d+)?\s*-\s*\d+(\.\d+)?"


def read_phecode_map(sources: Sequence[Source], options: TextOptions) -> PhecodeMap:
    """Combine the files of `--map`. The first that has a phecode's label, category or exclusion range gives it."""
    code_frames, definition_frames, spellings = [], [], dict[str, str]()
    for source in sources:
        codes, definitions = _read_file(TableReader(source, options.encoding), options.columns)
        # Published files disagree on leading and trailing zeros, as in 008.50 and 8.5.
        names = {name: spellings.get(normalize_phecode(name), name) for name in definitions["phecode"].unique().sort()}
        spellings |= {normalize_phecode(name): name for name in names.values()}
        definition_frames.append(definitions.with_columns(pl.col("phecode").replace(names)))
        code_frames += [] if codes is None else [codes.with_columns(pl.col("phecode").replace(names))]
    if not sum(map(len, code_frames)):
        raise InputError(
            "No file of --map has rows with both a phecode and an ICD code. "
            "Name the column of ICD codes with --columns map_code=NAME."
        )
    grouped = pl.concat(definition_frames).group_by("phecode")
    conflicts = grouped.agg(pl.col("sex").drop_nulls().n_unique()).filter(pl.col("sex") > 1)["phecode"]
    if len(conflicts):
        raise InputError(f"--map gives several sexes for {format_values(conflicts.sort())}. Keep one for each phecode.")
    definitions = grouped.agg(pl.all().drop_nulls().first()).with_columns(pl.col("sex").fill_null("both"))
    return PhecodeMap.from_frames(pl.concat(code_frames), definitions)


def _read_file(reader: TableReader, requested: Mapping[str, str]) -> tuple[pl.DataFrame | None, pl.DataFrame]:
    """Return a file's (vocabulary, key, phecode) rows if it has ICD codes, and its definitions of phecodes."""

    def find_columns(layout: Layout) -> dict[str, int]:
        columns = layout.resolve_roles(_ROLES, requested)
        return {role: index for role, index in columns.items() if role == "phecode" or index != columns.get("phecode")}

    if (layout := reader.find_header(lambda layout: "phecode" in find_columns(layout))) is None:
        problem = "needs a header with a column of phecodes. Name it with --columns phecode=NAME."
        raise reader.build_header_error(problem, requested)
    columns = find_columns(layout)
    rows = reader.read_columns(layout, columns)
    rows = rows.with_columns(read_text_column(rows, role) for role in _ROLES)
    definitions = _parse_definitions(rows.drop_nulls("phecode"), is_unrolled="unrolled" in columns)
    definitions = pl.concat([definitions, rows.select(phecode="unrolled").drop_nulls()], how="diagonal")
    if not (code_columns := find_code_columns(layout, requested.get("map_code"), requested.get("map_vocabulary"))):
        return None, definitions
    phecode_roles = [role for role in ("phecode", "unrolled") if role in columns]
    chunks = iterate_code_rows(reader, layout, code_columns | {role: columns[role] for role in phecode_roles})
    frames = [
        chunk.select("vocabulary", "code", phecode=read_text_column(chunk, role))
        for chunk in chunks
        for role in phecode_roles
    ]
    if not frames:
        raise InputError(f"{reader.label} has no rows. Remove it from --map.")
    codes = classify_codes(pl.concat(frames).drop_nulls("phecode"))
    if len(ambiguous := codes.filter(pl.col("vocabulary").is_null())["code"].unique(maintain_order=True)):
        raise InputError(
            f"{reader.label} does not say whether {format_values(ambiguous)} are ICD-9 or ICD-10 codes. "
            "Add a column `vocabulary_id`, or name it with --columns map_vocabulary=NAME."
        )
    return codes.select("vocabulary", "key", "phecode"), definitions


def _parse_definitions(rows: pl.DataFrame, *, is_unrolled: bool) -> pl.DataFrame:
    sex = pl.col("sex").str.to_lowercase()
    reject_rows(rows, ~sex.is_in(list(_SEXES)), lambda row: f"sex is {row['sex']!r}. Write Male, Female or Both.")
    reject_rows(
        rows,
        ~pl.col("exclusion_range").str.contains(rf"^(\s*({_EXCLUSION})\s*(,|$))*$"),
        lambda row: f"the exclusion range is {row['exclusion_range']!r}. Write it as in '249-250.99, 277.7'.",
    )
    is_male, is_female = (pl.col(name).str.to_lowercase().is_in(_TRUE) for name in ("male_only", "female_only"))
    flagged_sex = pl.when(is_male).then(pl.lit("male")).when(is_female).then(pl.lit("female"))
    return rows.select(
        "phecode",
        "label",
        "category",
        pl.coalesce(sex.replace(_SEXES), flagged_sex),
        "exclusion_range",
        rolls_up=pl.lit(False) if is_unrolled else pl.col("rollup").str.to_lowercase().is_in(_TRUE),
    )
