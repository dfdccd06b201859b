"""Read files that have a row or a column for each sample."""
