"""The top of the report, which is written again when a version's state changes."""

import re
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, ValidationError

from wordkiln.report.templating import templates

_HEADINGS = {
    "current": "Published",
    "earlier": "Replaced by a later version",
    "refused": "Refused",
    "withdrawn": "Withdrawn by a rollback",
    "unpublished": "Not published",
}
_TOP = re.compile(
    r'<title>.*?</title>.*?id="header">(?P<header>.*?)</script>\s*</header>', re.DOTALL
)


class Verdict(BaseModel):
    """What stays true of a version when it is published, replaced or withdrawn."""

    sentence: str
    is_doubtful: bool
    is_checked: bool = False
    fails_rules: Literal["its own", "later ones"] | None = None

    def heading(self, state: str | None) -> str:
        if state is None:
            return "Comparison"
        if state == "current" and self.fails_rules:
            is_later = self.fails_rules == "later ones"
            return f"Published, {'but it fails the latest rules' if is_later else 'by a rollback'}"
        return _HEADINGS[state]

    def tone(self, state: str | None) -> Literal["good", "doubt", "bad", "plain"]:
        if state in ("refused", "withdrawn"):
            return "bad"
        if self.is_doubtful or self.fails_rules:
            return "doubt"
        return "good" if self.is_checked and state == "current" else "plain"


class Header(BaseModel):
    """The top of the page. The page stores this, so that it can be written for another state."""

    name: str
    kind: str | None
    version: str | None
    earlier: str | None
    status_command: str | None
    release: str
    verdict: Verdict | None
    holds_texts: bool


def restated(page: str, state: str) -> str | None:
    """Return a version's page with another state. None if another release wrote it."""
    if not (top := _TOP.search(page)):
        return None
    try:
        header = Header.model_validate_json(top["header"])
    except ValidationError:
        return None
    return page[: top.start()] + render_header(header, state) + page[top.end() :]


def render_header(header: Header, state: str | None) -> str:
    template = templates().get_template("header.html")
    return template.render(header=header, state=state, now=datetime.now(UTC))
