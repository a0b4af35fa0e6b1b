"""An item of `evaluation.columns`, such as `ratings.csv=2,3,mean`."""

from typing import NamedTuple

from wordkiln.addresses import without_credentials


class DeclaredColumns(NamedTuple):
    file: str
    columns: tuple[str, ...]  # numbers from 1, or headings

    @classmethod
    def parse(cls, text: str) -> "DeclaredColumns":
        file, _, listed = text.rpartition("=")
        columns = tuple(name.strip() for name in listed.split(","))
        if not file.strip() or len(set(columns) - {"", "0"}) != len(columns):
            raise ValueError("should be a file and its different columns, such as a.csv=1,2,5")
        return cls(file.strip(), columns)


def declaration_to_store(text: str) -> str:
    """Remove the credentials from the file's address."""
    file, _, columns = text.rpartition("=")
    return f"{without_credentials(file)}={columns}"


def check_declaration(text: str) -> str:
    DeclaredColumns.parse(text)
    return text
