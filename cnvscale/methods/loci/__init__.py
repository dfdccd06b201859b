"""Independent loci from a scan: stepwise fine-mapping and PeakCNV."""
