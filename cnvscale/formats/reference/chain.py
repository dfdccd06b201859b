"""Read UCSC chain files, as used by `liftOver`."""

from pathlib import Path

import polars as pl

from cnvscale.errors import InputError
from cnvscale.formats.tabular import text
from cnvscale.genome.builds import BUILDS, Build
from cnvscale.genome.chromosomes import get_chromosome_index
from cnvscale.genome.liftover import Chains

_BLOCK_SCHEMA = {
    "chrom": pl.Int8,
    **dict.fromkeys(("start", "end", "chain", "aligned_before"), pl.Int64),
    "new_chrom": pl.Int8,
    "new_start": pl.Int64,
    "flipped": pl.Boolean,
}


def read_chains(path: Path) -> Chains:
    """Read the aligned blocks of a chain file, and identify both builds from the chromosome lengths.

    A chain is a header line, then `length source_gap target_gap` for each block, and only `length` for the last.
    """
    blocks, in_chain = [], False
    lengths: tuple[dict[int | None, int], dict[int | None, int]] = ({}, {})
    for line_number, line in text.iterate_lines(path):
        if not (fields := line.split()) or fields[0].startswith("#"):
            continue
        try:
            if not in_chain:
                _, _, name, size, _, first, last, new_name, new_size, strand, new_first, *_ = fields
                chrom, new_chrom = get_chromosome_index(name), get_chromosome_index(new_name)
                lengths[0][chrom], lengths[1][new_chrom] = int(size), int(new_size)
                start, end, new_start = int(first), int(last), int(new_first)
                chain_id, aligned_bases, in_chain = line_number, 0, True
                continue
            length, gap, new_gap = map(int, fields if len(fields) > 1 else [*fields, "0", "0"])
        except ValueError:
            raise InputError(f"{path}, line {line_number:,}: {line[:80]!r} is not a chain header or block.") from None
        blocks.append((chrom, start, start + length, chain_id, aligned_bases, new_chrom, new_start, strand == "-"))
        start, new_start, aligned_bases = start + length + gap, new_start + length + new_gap, aligned_bases + length
        in_chain = len(fields) > 1 or start != end
    if in_chain or not blocks:
        raise InputError(f"{path} ends inside a chain, and may be cut off. Download it again.")

    table = pl.DataFrame(blocks, _BLOCK_SCHEMA, orient="row").drop_nulls("chrom").sort("chrom", "start")
    source, target = (_identify_build(build_lengths, path) for build_lengths in lengths)
    if table.select((pl.col("start") < pl.col("end").shift().over("chrom")).any()).item():
        raise InputError(f"{path} maps some bases to several positions. Use a liftOver file (*.over.chain).")
    return Chains(source, target, table)


def _identify_build(lengths: dict[int | None, int], path: Path) -> Build:
    """Return the build with these chromosome lengths. The key None stands for any other contig."""
    primary_lengths = {chrom: length for chrom, length in lengths.items() if chrom is not None}
    for build in BUILDS:
        if primary_lengths and all(build.lengths[chrom] == length for chrom, length in primary_lengths.items()):
            return build
    raise InputError(f"The chromosome lengths in {path} do not match NCBI36, GRCh37 or GRCh38.")
