"""The plugin `fast`. Unlike the others it knows the hosts' layers, and so it lives beside their adapters."""
