"""What the hosts' checkpoints hold beyond tensors and plain values. Loading stays weights-only."""

from typing import Any

import numpy as np

# Lightning 1.2, which the 2021 recipe had, keys its callbacks' states by their classes.
OLD_CALLBACKS = ("model_checkpoint.ModelCheckpoint", "early_stopping.EarlyStopping")


def harmless_types() -> list[Any]:
    """For `torch.serialization.safe_globals`. Learning rates and metrics may be NumPy numbers."""
    scalar = np.float64(0).__reduce__()[0]
    inert = [(type(name, (), {}), f"pytorch_lightning.callbacks.{name}") for name in OLD_CALLBACKS]
    return [scalar, (scalar, "numpy.core.multiarray.scalar"), np.dtype, np.dtypes.Float64DType, *inert]
