"""Measures Backedge against CPython and Numba. See `python -m benchmarks --help`."""
