"""XHMM's .xcnv: 1-based and inclusive. Q_SOME is the confidence that some of the interval is a CNV."""

from cnvscale.formats.calls.base import define_table_format

FORMAT = define_table_format(
    "xhmm",
    required={"sample_id": "SAMPLE", "type": "CNV", "locus": "INTERVAL", "probes": "NUM_TARG"},
    optional={"quality": "Q_SOME"},
)
