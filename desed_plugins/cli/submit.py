"""The `submit` command."""


def submit() -> None:
    raise NotImplementedError
