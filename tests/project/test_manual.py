"""The links of the manual lead somewhere, and every page can be reached from the README."""

import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
PAGES = [*sorted((ROOT / "docs").rglob("*.md")), ROOT / "CHANGELOG.md"]


def prose_of(page: Path) -> str:
    """The page without its code blocks, where `#` starts a comment and not a heading."""
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", page.read_text(encoding="utf-8"))


def anchors_of(page: Path) -> set[str]:
    """The anchors that GitHub gives to the headings. A repeated heading gets a number."""
    anchors, seen = set(), Counter()
    for heading in re.findall(r"(?m)^#{1,6} +(.*\S)", prose_of(page)):
        slug = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        anchors.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
        seen[slug] += 1
    return anchors


def links_of(page: Path) -> list[tuple[Path, str]]:
    """The file and the anchor of each relative link or image."""
    text = re.sub(r"`[^`\n]*`", "", prose_of(page))
    addresses = map(urlsplit, re.findall(r"\]\(([^)\s]+)", text))
    return [
        ((page.parent / unquote(each.path)).resolve() if each.path else page, each.fragment)
        for each in addresses
        if not each.scheme
    ]


def broken_links_of(page: Path) -> list[tuple[Path, str]]:
    return [
        (file, anchor)
        for file, anchor in links_of(page)
        if not file.exists() or (anchor and anchor not in anchors_of(file))
    ]


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_and_anchor_resolves(page):
    assert broken_links_of(page) == []


def test_the_readme_or_the_index_links_to_every_page():
    indexes = [README, *(page for page in PAGES if page.name in ("README.md", "index.md"))]
    linked = {file for index in indexes for file, _ in links_of(index)}
    assert PAGES
    assert [page for page in PAGES if page not in linked] == []


def test_a_missing_file_and_a_missing_anchor_are_noticed(tmp_path):
    page = tmp_path.resolve() / "page.md"
    page.write_text(
        "# The `a.b` file\n"
        "```sh\n# comment\n```\n"
        "[good](#the-ab-file) [good](page.md#the-ab-file) `[code](code.md)`\n"
        "![bad](gone.png) [bad](page.md#comment)\n"
    )
    assert broken_links_of(page) == [(page.with_name("gone.png"), ""), (page, "comment")]
