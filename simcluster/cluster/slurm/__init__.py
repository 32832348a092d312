"""A Slurm site as its own files describe it."""
