"""Quality control of samples and calls. No filter depends on a trait."""
