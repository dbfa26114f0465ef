"""Pure, batched tensor functions. None waits for the device or draws from a global random stream."""
