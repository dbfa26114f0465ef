"""What the report and the preview share of writing a page."""

import base64
from typing import Any

import jinja2


def template(package: str, name: str, **options: Any) -> jinja2.Template:
    """From the package's `templates`. HTML is escaped, and the filter `base64` embeds a file's bytes."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        autoescape=name.endswith(".html"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        **options,
    )
    templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return templates.get_template(f"{name}.jinja")
