"""Human genome builds: chromosomes, intervals, overlaps, liftover and expected copy numbers."""
