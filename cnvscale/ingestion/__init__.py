"""Add calls and samples to a cohort, and withdraw samples from it."""
