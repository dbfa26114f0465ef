"""Packages for the DCASE challenge, built from finished runs and checked against its rules."""
