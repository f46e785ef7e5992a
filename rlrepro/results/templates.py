"""Self-contained pages, from the templates in each `assets` folder."""

from typing import Any


def render_page(template: str, **values: Any) -> bytes:
    """`template` is a path below this package. Whatever it is given is escaped."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader("rlrepro.results", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=StrictUndefined,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates.get_template(template).render(values).encode(errors="replace")
