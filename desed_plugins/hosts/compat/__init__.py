"""Shims that let the hosts run on current libraries. None changes what a host computes."""
