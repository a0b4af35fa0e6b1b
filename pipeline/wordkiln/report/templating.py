"""Sets up the templates. Every value is escaped, and the scripts treat words only as text."""

import json
import re
from functools import cache

import jinja2
from markupsafe import Markup

from wordkiln.vectors.versions.gate_results import show_number

_ITEMS_SHOWN = 20  # of a setting that is a list


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("wordkiln.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    environment.filters |= {
        "breakable": _breakable,
        "count": "{:,}".format,
        "percent": _percent,
        "number": show_number,
        "score": lambda value: "–" if value is None else _with_minus(f"{value:z.3f}"),
        "signed": lambda value: "–" if value is None else _with_minus(f"{value:+z.3f}"),
        "setting": _setting,
    }
    return environment


def _breakable(text: str) -> Markup:
    """Lets a line end between the parts of a path or a dotted name, and so not inside one."""
    return Markup("<wbr>").join(re.split(r"(?<=[/_.])(?=[^\W\d])|(?<=/)", text))


def _percent(share: float) -> str:
    return "<0.01%" if 0 < share < 0.00005 else f"{share:.2%}"


def _with_minus(number: str) -> str:
    return number.replace("-", "−")


def _setting(value: object) -> str:
    if value is None:
        return "unset"
    rest = len(value) - _ITEMS_SHOWN if isinstance(value, list) else 0
    if isinstance(value, list) and rest > 0:
        return f"{_setting(value[:_ITEMS_SHOWN])} and {rest:,} more"
    return json.dumps(value, ensure_ascii=False)
