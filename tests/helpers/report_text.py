"""Reads a report without a browser."""

import html
import re


def text_of(file, part):
    """The text of the element with this id. `file` may be a version's folder."""
    page = (file / "report.html" if file.is_dir() else file).read_text()
    inside = re.search(rf'<(\w+) id="{part}"[^>]*>(.*?)</\1>', page, re.DOTALL)[2]
    return " ".join(html.unescape(re.sub("<.*?>", " ", inside.replace("<wbr>", ""))).split())
