"""CNVkit's .cns: 0-based and half-open, one sample per file. The `cn` column exists only after `cnvkit.py call`."""

from cnvscale.formats.calls.base import define_table_format

FORMAT = define_table_format(
    "cnvkit",
    required={"chrom": "chromosome", "start": "start", "end": "end", "genes": "gene", "log2": "log2"},
    optional={"sample_id": "sample", "copy_number": "cn", "probes": "probes"},
    zero_based=True,
)
