"""The terminal."""

from rich.console import Console

# Names come from users and from other packages, so nothing is read as markup.
console = Console(markup=False, emoji=False, highlight=False)
