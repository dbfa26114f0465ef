"""From frame scores to events, and from events to PSDS and F1."""
