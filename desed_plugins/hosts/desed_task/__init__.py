"""The adapter for Lightning modules of DESED_task's shape, and the repairs of its scripts."""
