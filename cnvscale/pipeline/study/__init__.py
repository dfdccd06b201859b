"""Keep a study's cohort and results consistent with its files."""
