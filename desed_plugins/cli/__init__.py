"""Argument parsing and printing. Commands import their work when called, so that `--help` is quick."""
