"""Finds the examples in the manual: shell commands, Python programs and settings files."""

import ast
import builtins
import re
import shlex
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]

_FENCED_BLOCK = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```$")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.S)
_VARIABLE = re.compile(r"\$(\w+)")
_KEYWORDS = ("do", "then", "export", "{")


@dataclass(frozen=True)
class Example:
    page: Path
    line: int
    text: str

    def __str__(self) -> str:
        return f"{self.page.name}:{self.line}"


@dataclass(frozen=True)
class Command(Example):
    """One simple command of a shell block, with its variables filled in."""

    words: tuple[str, ...]
    saved_as: str | None  # the file after `>`

    @property
    def wordkiln_arguments(self) -> tuple[str, ...] | None:
        """Return what wordkiln is given, directly or through spark-submit, if this calls it."""
        if self.words[0].rpartition("/")[2] == "wordkiln":
            return self.words[1:]
        if "submit" not in self.text:
            return None
        if "--" in self.words:  # a platform's own tool passes the rest on to the launcher
            return self.words[self.words.index("--") + 1 :]
        for place, word in enumerate(self.words):
            rest = self.words[place + 1 :]
            if word.endswith("launcher.py"):
                return rest
            if word.startswith("jobs/") and (ROOT / word).exists():
                (name,) = re.findall(r'run_job\("(.*)"\)', (ROOT / word).read_text())
                return (name, *rest)
        return None


def blocks(page: Path, *languages: str) -> Iterator[Example]:
    text = page.read_text(encoding="utf-8")
    for match in _FENCED_BLOCK.finditer(text):
        language, code = match.groups()
        if language == "console":  # the lines without a prompt are output
            code = re.sub(r"(?m)^ *\$ (.*(?:\\\n.*)*)|^.*", lambda line: line[1] or "", code)
        if language in languages:
            yield Example(page, text.count("\n", 0, match.start(2)) + 1, textwrap.dedent(code))


def shell_commands(page: Path) -> Iterator[Command]:
    """Yield each command. In a loop, the variable has its first value."""
    variables: dict[str, str] = {}
    for block in blocks(page, "sh", "console"):
        for match in re.finditer(r"(?m)^(?:.*\\\n)*.+", block.text):
            line = block.line + block.text.count("\n", 0, match.start())
            text = match[0].replace("\\\n", "")
            text = _VARIABLE.sub(lambda name: variables.get(name[1], name[0]), text)
            for words in _simple_commands(text):
                if words[0] == "for":
                    variables[words[1]] = words[3]
                    continue
                assignments = _pop_assignments(words)
                if not words:
                    variables.update(assignments)
                    continue
                saved_as = None
                if ">" in words:
                    saved_as = words[words.index(">") + 1]
                    del words[words.index(">") :]
                if words:
                    yield Command(page, line, text, tuple(words), saved_as)


def _simple_commands(line: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(line, posix=True, punctuation_chars="();|&")
    lexer.whitespace_split = True
    words: list[str] = []
    for word in [*lexer, ";"]:
        if word.strip("();|&"):
            words.append(word)
        elif words:
            yield words
            words = []


def _pop_assignments(words: list[str]) -> dict[str, str]:
    """Remove the keywords and the assignments that stand before a command's name."""
    assignments = {}
    while words and (words[0] in _KEYWORDS or _ASSIGNMENT.fullmatch(words[0])):
        if match := _ASSIGNMENT.fullmatch(words.pop(0)):
            assignments[match[1]] = match[2]
    return assignments


def python_programs(page: Path) -> Iterator[Example]:
    """Yield each Python block, after the earlier blocks of its page whose names it uses."""
    earlier: list[tuple[set[str], list[Example]]] = []  # the names and the parts of each program
    for block in blocks(page, "python"):
        bound, free = names_in(block.text)
        parts = {block}
        for name in free - {"wordkiln"}:
            providers = [program for names, program in earlier if name in names]
            parts.update(providers[-1] if providers else ())
        in_order = sorted(parts, key=lambda part: part.line)
        earlier.append((bound, in_order))
        yield Example(page, block.line, "\n".join(part.text for part in in_order))


def names_in(code: str) -> tuple[set[str], set[str]]:
    """Return the names that the code binds, and those that it takes from elsewhere."""
    bound = set()
    used = set()
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Name):
            (used if isinstance(node.ctx, ast.Load) else bound).add(node.id)
        elif isinstance(node, ast.alias):
            bound.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.arg):
            bound.add(node.arg)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler) and node.name:
            bound.add(node.name)
    return bound, used - bound - set(dir(builtins))
