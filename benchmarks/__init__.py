"""Timings beside the alternatives. `python -m benchmarks --help` lists the sections."""
