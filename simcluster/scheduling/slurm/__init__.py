"""Slurm's scheduler and its multifactor priority. docs/slurm.md states the rules."""
