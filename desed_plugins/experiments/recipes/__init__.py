"""The experiments of the papers: described in YAML, run, reported and checked."""
