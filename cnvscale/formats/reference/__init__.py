"""Read reference data: genes, gene sets, ontologies, regions and chain files."""
