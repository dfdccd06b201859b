"""The genotype matrix of samples by variants, stored as runs and never built."""
