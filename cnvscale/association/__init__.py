"""Association tests: a genotype matrix and a block of traits give scores, p-values and effects."""
