"""Distributions, estimators and data splits that do not depend on genotypes."""
