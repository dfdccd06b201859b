"""The bi-stream CNN, which screens SNP-array intensities for a trisomy. Research use only."""
