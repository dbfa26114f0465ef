"""Labelling audio with a checkpoint of any host, which need not be installed."""
