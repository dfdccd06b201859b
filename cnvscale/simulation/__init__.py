"""Simulated data with known ground truth, for demos, tests and benchmarks."""
