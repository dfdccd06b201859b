"""QuantiSNP's .cnv: 1-based and inclusive, with the log Bayes factor as the quality."""

from cnvscale.formats.calls.base import define_table_format

FORMAT = define_table_format(
    "quantisnp",
    required={
        "sample_id": "Sample Name",
        "chrom": "Chromosome",
        "start": "Start Position (bp)",
        "end": "End Position (bp)",
        "copy_number": "Copy Number",
    },
    optional={"probes": "No. Probes", "quality": "Max. Log BF"},
)
