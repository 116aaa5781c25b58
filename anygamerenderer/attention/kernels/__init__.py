"""The dense attention kernels, and the trial that chooses among any set of kernels."""
