"""Everything that knows somebody else's training script."""
