"""The plugins inside a script's own training step, for both families of host."""
