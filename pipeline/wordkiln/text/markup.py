"""Strips HTML and XML markup from lines of text.

Stored versions split new text with these rules, so a changed rule needs a new value of the setting.
"""

import html
import re
from collections.abc import Sequence
from string import ascii_letters
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wordkiln.text.arrow import as_arrow, as_strings, split_lines

_Replacements = Sequence[tuple[str, str]]  # Arrow's patterns take linear time, whatever the text

_NO_TEXT = (
    (r"(?i)<!--.*?-->|<script\b.*?</script>|<style\b.*?</style>", " "),
    (r"(?i)<!\[CDATA\[|\]\]>|<!doctype\s[^<>]*>|<\?xml[^<>]*>", " "),
)
_INLINE = "b|em|i|mark|strong|sub|u|wbr"  # these may stand inside a word, as in <b>H</b>ello
_NAME = r"[A-Za-z][\w:-]*"
# An attribute may hold `>` in quotes, and WikiExtractor leaves stray quotes in titles.
_ATTRIBUTES = r"""(?:(?:"[^"<]*"|'[^'<]*'|[^<>"'])*|[^<>]*)"""
# Without `name=`, as in `a<b and c>d`, it is no tag.
_TAG_END = rf"(?:\s+(?:\w+\s+)?[\w:-]+={_ATTRIBUTES})?\s*/?>"
_ANY_TAG: _Replacements = (
    *_NO_TEXT,
    (rf"(?i)</?(?:{_INLINE}){_TAG_END}", ""),
    (rf"</?{_NAME}{_TAG_END}", " "),
)

# A bare name in brackets may be a type, as in List<Object>, or a token, as <unk> and <s> are. So it
# counts as a tag only if it is one of these, in one case.
_ELEMENTS = (
    "a|abbr|article|aside|big|blockquote|body|br|button|caption|center|cite|code|dd|del|details|div"
    "|dl|dt|figcaption|figure|font|footer|form|h[1-6]|head|header|hr|html|iframe|img|input|ins|kbd"
    "|label|li|link|main|meta|nav|noscript|ol|option|p|pre|section|select|small|span|strike|summary"
    "|sup|table|tbody|td|tfoot|th|thead|title|tr|tt|ul"
)
_LONG_IN_CAPITALS = "|".join(
    name.upper() for name in f"{_INLINE}|{_ELEMENTS}".split("|") if name[1:]
)
_QUOTED_FIRST = r"""(?:\w+\s+)?[\w:-]+=(?:"[^"<]*"|'[^'<]*')"""
_HTML_TAG: _Replacements = (
    *_NO_TEXT,
    (rf"</?(?:{_INLINE})(?:\s+[\w:-]+={_ATTRIBUTES})?/?>|</[BIU]>", ""),
    (rf"<(?:{_ELEMENTS}|{_LONG_IN_CAPITALS})>", " "),
    (r"\B<[ABIPU]>", " "),  # but not Pair<A>
    (rf"<(?i:{_INLINE}|{_ELEMENTS})\s+[\w:-]+={_ATTRIBUTES}>", " "),
    # Any name, where the form leaves no doubt. </s> ends a sentence in many corpora.
    (rf"<{_NAME}\s+{_QUOTED_FIRST}{_ATTRIBUTES}>|<{_NAME}\s*/>", " "),
    (r"</(?:[A-Za-z][\w:-]+|[A-Za-rt-z])\s*>", " "),
)

# Feeds and scrapers often escape HTML once more, so a second round strips what is decoded.
_ROUNDS = {"html": (_HTML_TAG, _HTML_TAG), True: (_ANY_TAG,)}

_ACROSS_LINES = (
    rf"(?s){_NO_TEXT[0][0]}"
    rf"|<{_NAME}\s+{_QUOTED_FIRST}[^<>\n]*\n[^<>]*>|<{_NAME}\s*\n\s*{_QUOTED_FIRST}[^<>]*>"
)

_ENTITY_PATTERN = r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});"
_ENTITY = re.compile(_ENTITY_PATTERN)
_MARKUP_PATTERN = rf"<[A-Za-z/!?]|\]\]>|{_ENTITY_PATTERN}"
_MARKUP = re.compile(_MARKUP_PATTERN)
_LONGEST_SHORT_TEXT = 2000  # characters; Python's patterns may take quadratic time
_READ_OTHERWISE = re.compile("[\v\u017f\u212a]")  # to Arrow these are no space, an s and a k
_BYTES_AT_ONCE = 1 << 20
# By the first character of markup, a flag for each byte that may be the second.
_MAY_FOLLOW = {
    mark: np.isin(np.arange(256), [*seconds.encode()])
    for mark, seconds in {"<": f"{ascii_letters}/!?", "&": f"{ascii_letters}#", "]": "]"}.items()
}


def strip_markup(lines: pa.StringArray, tags: Literal["html", True]) -> pa.StringArray:
    """Remove the tags of HTML, or any tags, and decode entities. Clean lines are not copied."""
    is_marked = _holds_any(lines, "<&]")
    if is_marked.any():
        found = pc.match_substring_regex(lines.filter(as_arrow(is_marked)), _MARKUP_PATTERN)
        is_marked[is_marked] = found.to_pylist()
    if not is_marked.any():
        return lines
    marked = lines.filter(as_arrow(is_marked))
    for replacements in _ROUNDS[tags]:
        has_tags = _holds_any(marked, "<]").any()  # the patterns are slow to compile
        for pattern, replacement in replacements if has_tags else ():
            marked = pc.replace_substring_regex(marked, pattern, replacement)
        marked = _decode_entities(marked)
    return pc.replace_with_mask(lines, as_arrow(is_marked), marked)


def strip_across_lines(cells: pa.StringArray) -> pa.StringArray:
    """Remove the comments, scripts, styles and tags that span lines, before a text is split."""
    if not _holds_any(cells, "<").any():
        return cells
    return pc.replace_substring_regex(cells, _ACROSS_LINES, " ")


def strip_html(cells: pa.StringArray) -> pa.StringArray:
    """Strip whole texts as the tokenizer does, which is mostly line by line."""
    is_marked = _holds_any(cells, "<&]")
    if not is_marked.any():
        return cells
    lines = split_lines(strip_across_lines(cells.filter(as_arrow(is_marked))))
    stripped = pa.ListArray.from_arrays(lines.offsets, strip_markup(lines.values, "html"))
    return pc.replace_with_mask(cells, as_arrow(is_marked), pc.binary_join(stripped, "\n"))


def strip_short_text(text: str, tags: Literal["html", True], joins_lines: bool) -> str | None:
    """Strip one text as the tokenizer does. Return None if it needs the functions above.

    Arrow compiles its patterns in each call, which takes as long as embedding 2,000 texts.
    """
    if not _MARKUP.search(text):
        return text
    if len(text) > _LONGEST_SHORT_TEXT or _READ_OTHERWISE.search(text):
        return None
    if tags == "html":
        text = re.sub(_ACROSS_LINES, " ", text, flags=re.ASCII)
    lines = re.sub("[\r\n]", " " if joins_lines else "\n", text).split("\n")
    for replacements in _ROUNDS[tags]:
        if any(map(_READ_OTHERWISE.search, lines)):  # an entity has given one
            return None
        lines = [_strip_line(line, replacements) for line in lines]
    return "\n".join(lines)


def _strip_line(line: str, replacements: _Replacements) -> str:
    if not _MARKUP.search(line):
        return line
    for pattern, replacement in replacements:
        line = re.sub(pattern, replacement, line, flags=re.ASCII)
    return _ENTITY.sub(_character, line)


def _holds_any(lines: pa.StringArray, marks: str) -> NDArray[np.bool_]:
    """Flag the lines that may hold markup that starts so. It is far faster than a search."""
    flags = np.zeros(len(lines), np.bool_)
    _, offset_buffer, data = lines.buffers()
    if not len(lines) or data is None:
        return flags
    offsets = np.frombuffer(offset_buffer, np.int32, len(lines) + 1, 4 * lines.offset)
    utf8 = np.frombuffer(data, np.uint8, offsets[-1])
    for start in range(offsets[0], len(utf8), _BYTES_AT_ONCE):
        for mark in marks:
            places = start + np.flatnonzero(utf8[start : start + _BYTES_AT_ONCE] == ord(mark))
            places = places[_MAY_FOLLOW[mark][utf8.take(places + 1, mode="clip")]]
            flags[np.searchsorted(offsets, places.astype(np.int32), "right") - 1] = True
    return flags


def _decode_entities(lines: pa.StringArray) -> pa.StringArray:
    has_entities = pc.match_substring(lines, "&")
    decoded = [_ENTITY.sub(_character, line) for line in lines.filter(has_entities).to_pylist()]
    return pc.replace_with_mask(lines, has_entities, as_strings(decoded))


def _character(entity: re.Match[str]) -> str:
    character = html.unescape(entity[0])
    return " " if character.isspace() else character
