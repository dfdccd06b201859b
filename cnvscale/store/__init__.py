"""Cohort and results stores: immutable Parquet parts, and numbered manifests that list the current ones."""
