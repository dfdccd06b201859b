"""Readers for input files: tables, calls, samples and reference data."""
