"""Diagnosis records, phecode maps, and the tables that `map-phecodes` writes."""
