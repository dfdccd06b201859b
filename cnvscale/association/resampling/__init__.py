"""Family-wise p-values from resampled traits."""
