"""Combine the score statistics of several cohorts, without their samples."""
