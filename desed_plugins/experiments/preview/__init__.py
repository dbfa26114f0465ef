"""`desed-plugins preview`: what a set of plugins does to a few clips, as a page to see and hear."""
