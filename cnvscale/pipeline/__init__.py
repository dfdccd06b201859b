"""Load cohorts, shard analyses and commit their results."""
