"""Training methods for sound event detection, as plugins for unmodified baselines."""

__version__ = "0.1.0"
