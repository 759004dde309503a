"""Comparisons with peers, ablations and speed. Not installed; see docs/benchmarks.md."""
