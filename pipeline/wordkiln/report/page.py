"""Renders the report. Every value is escaped, and the page's scripts treat words only as text."""

import json
import re
from functools import cache

import jinja2
from markupsafe import Markup

from wordkiln.release import __version__
from wordkiln.report.content import describe
from wordkiln.report.subject import Report
from wordkiln.vectors.versions.gate_results import show_number

_ITEMS_SHOWN = 20  # of a setting that is a list


def render(report: Report) -> str:
    return _template().render(describe(report), release=__version__)


@cache
def _template() -> jinja2.Template:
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
        "number": show_number,
        "score": lambda value: "–" if value is None else _with_minus(f"{value:z.3f}"),
        "signed": lambda value: "–" if value is None else _with_minus(f"{value:+z.3f}"),
        "setting": _setting,
    }
    return environment.get_template("page.html")


def _breakable(text: str) -> Markup:
    """Lets a line end between the parts of a path or a dotted name, and so not inside one."""
    return Markup("<wbr>").join(re.split(r"(?<=[/_.])(?=[^\W\d])|(?<=/)", text))


def _with_minus(number: str) -> str:
    return number.replace("-", "−")


def _setting(value: object) -> str:
    rest = len(value) - _ITEMS_SHOWN if isinstance(value, list) else 0
    if isinstance(value, list) and rest > 0:
        return f"{_setting(value[:_ITEMS_SHOWN])} and {rest:,} more"
    return json.dumps(value, ensure_ascii=False)
