"""IHI-BMLLR: paths from a CNV through a gene's expression to a disease. Matrices have shape (features, samples)."""
