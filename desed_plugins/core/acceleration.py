"""Plugins that change how the networks compute, and not what."""

from desed_plugins.core.plugin import Plugin


class Accelerator(Plugin):
    """Its `setup` is called for a test as well, and must put what it changes into `host.patches`."""

    @property
    def binds_checkpoint(self) -> bool:
        """Whether its options change the results by more than rounding, so that resuming needs them."""
        return False
