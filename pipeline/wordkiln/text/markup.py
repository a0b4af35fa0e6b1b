"""Strips HTML and XML markup from lines of text, and notices it where it is not stripped."""

import html
import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wordkiln.text.arrow import as_strings, bytes_of

# Without `name=`, as in `a<b and c>d`, it is no tag. An attribute may hold `>` in quotes, and
# WikiExtractor leaves stray quotes in titles.
_TAG_END = r"""(?:\s+(?:\w+\s+)?[\w:-]+=(?:(?:"[^"<]*"|'[^'<]*'|[^<>"'])*|[^<>]*))?\s*/?>"""
_INLINE = "b|em|i|mark|strong|sub|u|wbr"
# Arrow's regular expressions take linear time, whatever the text.
_REPLACEMENTS = (
    (r"(?i)<!--.*?-->|<script\b.*?</script>|<style\b.*?</style>", " "),
    (r"(?i)<!\[CDATA\[|\]\]>|<!doctype\s[^<>]*>|<\?xml[^<>]*>", " "),
    (rf"(?i)</?(?:{_INLINE}){_TAG_END}", ""),  # as in <b>H</b>ello
    (rf"</?[A-Za-z][\w:-]*{_TAG_END}", " "),
)
_ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});")
# Corpora use a bare word in angle brackets, such as <unk>, as a token.
_SURELY_MARKUP = re.compile(
    rb"</[A-Za-z][\w:-]{0,20}>|<(?:br|p|li|hr) ?/?>|<[A-Za-z][\w:-]{0,20}(?= [\w:-]{1,20}=[\"'])"
    rb"|&(?:amp|apos|gt|lt|nbsp|quot|#[0-9]{2,6}|#x[0-9a-fA-F]{2,5});"
)
_LINES_SAMPLED = 500
_BYTES_SAMPLED = 2000  # of each line
_BYTES_A_FINDING = 5000


def strip_markup(lines: pa.StringArray) -> pa.StringArray:
    """Remove tags and decode entities. Those come last, so `&lt;b&gt;` is text and not a tag."""
    for pattern, replacement in _REPLACEMENTS:
        lines = pc.replace_substring_regex(lines, pattern, replacement)
    has_entities = pc.match_substring(lines, "&")
    decoded = [_ENTITY.sub(_character, line) for line in lines.filter(has_entities).to_pylist()]
    return pc.replace_with_mask(lines, has_entities, as_strings(decoded))


def _character(entity: re.Match[str]) -> str:
    character = html.unescape(entity[0])
    return " " if character.isspace() else character


def sample_markup(lines: pa.ChunkedArray) -> Counter[str]:
    """Count the markup in a sample of the lines, unless it is so rare that it does no harm."""
    rows = np.linspace(0, len(lines) - 1, min(len(lines), _LINES_SAMPLED)).astype(int)
    cells = (next(chunk for chunk in lines.slice(row, 1).chunks if len(chunk)) for row in rows)
    sample = b"\n".join(bytes_of(cell)[:_BYTES_SAMPLED] for cell in cells)
    tags = (tag.decode() for tag in _SURELY_MARKUP.findall(sample))
    counts = Counter(tag if tag[-1] in ">;" else f"{tag} ...>" for tag in tags)
    return counts if counts.total() * _BYTES_A_FINDING >= len(sample) else Counter()
