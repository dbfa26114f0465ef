"""Whole runs, put together from a host and plugins."""
