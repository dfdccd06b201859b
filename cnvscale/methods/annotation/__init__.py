"""Functional annotation of loci. Interval frames have `chrom` as an index, and half-open `start` and `end`."""
