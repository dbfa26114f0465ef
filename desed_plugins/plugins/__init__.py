"""The built-in plugins: thin classes over `ops`, loaded by entry point like anyone's."""
