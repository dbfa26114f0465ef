"""The `preview` command."""


def preview() -> None:
    raise NotImplementedError
