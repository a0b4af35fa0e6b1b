"""Renders the report. Every value is escaped, and the page's script treats words only as text."""

import json
from collections.abc import Mapping
from functools import cache
from importlib import resources
from typing import Any

import jinja2

import wordkiln
from wordkiln.errors import InputError
from wordkiln.evaluation.api import Vectors, open_record, read_suite, version_of
from wordkiln.evaluation.suite import Suite
from wordkiln.registry.loading import load_from
from wordkiln.report import charts
from wordkiln.report.content import Earlier, Origin, describe
from wordkiln.storage.location import Address, Location
from wordkiln.vectors.embeddings import Embeddings
from wordkiln.vectors.word_vectors import AnyVectors, WordVectors

_MARK = b"wordkiln</title>"
_ITEMS_SHOWN = 20  # of a setting that is a list


def render(
    title: str,
    vectors: AnyVectors,
    metrics: Mapping[str, Any],
    suite: Suite,
    origin: Origin | None,
    earlier: Earlier | None,
) -> str:
    content = describe(vectors, metrics, suite, origin, earlier)
    sizes = {"width": charts.WIDTH, "height": charts.HEIGHT, "curve_height": charts.CURVE_HEIGHT}
    return _template().render(content | sizes, title=title, release=wordkiln.__version__)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["count"] = "{:,}".format
    environment.filters["score"] = lambda value: "–" if value is None else f"{value:.3f}"
    environment.filters["setting"] = _setting
    source = resources.files("wordkiln.report").joinpath("template.html").read_text("utf-8")
    return environment.from_string(source)


def _setting(value: object) -> str:
    rest = len(value) - _ITEMS_SHOWN if isinstance(value, list) else 0
    if isinstance(value, list) and rest > 0:
        return f"{_setting(value[:_ITEMS_SHOWN])} and {rest:,} more"
    return json.dumps(value, ensure_ascii=False)


def write_report(
    vectors: Vectors, file: Address, *, against: Vectors | None = None, **settings: Any
) -> None:
    """Write the HTML report on any vectors. Each version already has its own.

    Args:
        against: Earlier vectors to compare with.
        settings: As for `wordkiln.evaluate`. Without them, a version shows its stored scores.
    """
    suite, earlier, target = read_suite(vectors, **settings), None, Location.parse(file)
    if target.exists() and not (target.is_file() and _MARK in target.read_bytes()):
        raise InputError(f"{target} exists, and is not a report", "choose another name")
    title, own, metrics, origin = _open(vectors, suite)
    if against is not None:
        earlier = Earlier(*_open(against, suite)[:3])
    target.write_text(render(title, own, metrics, suite, origin, earlier))


def _open(vectors: Vectors, suite: Suite) -> tuple[str, WordVectors, dict[str, Any], Origin | None]:
    if (version := version_of(vectors)) is None:
        own = open_record(vectors)
        title = "vectors" if isinstance(vectors, Embeddings) else Location.parse(vectors).name
        return title, own, suite.score(own), None
    own, lineage = load_from(version.folder), version.lineage
    lineage.stages["export"].seconds = version.manifest.seconds
    origin = Origin(version.settings, version.manifest.account, lineage)
    return version.folder.name, own, version.metrics | (suite.score(own) if suite else {}), origin
