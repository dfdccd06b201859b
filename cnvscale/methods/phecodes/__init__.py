"""Case and control status from diagnosis records, by a map of ICD codes to phecodes."""
