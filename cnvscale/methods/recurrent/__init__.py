"""Known recurrent CNVs: their definitions, and their carriers."""
