"""The rules in `clean.keep`, such as `lid.176.ftz: en >= 0.65`."""

import re
from contextlib import suppress
from typing import NamedTuple, Self

from wordkiln.addresses import checked_path, without_credentials
from wordkiln.config.gate_rules import Rule

# A path and a label may both hold colons. So the first one before a space divides them.
_SPACED_COLON = re.compile(r":\s")


class KeepRule(NamedTuple):
    model: str  # its path
    condition: Rule  # its metric is the label

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = _SPACED_COLON.split(text, maxsplit=1)
        if len(parts) < 2:
            parts = text.rsplit(":", 1)
        condition = None
        with suppress(ValueError):
            condition = Rule.parse(parts[-1])
        if len(parts) < 2 or not parts[0].strip() or not condition or condition.factor is not None:
            raise ValueError("should hold rules like 'lid.176.ftz: en >= 0.65'")
        if not 0 <= condition.offset <= 1:
            raise ValueError("should compare with a probability from 0 to 1, such as 0.65")
        checked_path(model := parts[0].strip())
        return cls(model, condition)

    @property
    def label(self) -> str:
        return self.condition.metric

    def __str__(self) -> str:
        """The rule without credentials, as it is stored and shown."""
        return f"{without_credentials(self.model)}: {self.condition.text}"


def check_keep_rule(text: str) -> str:
    KeepRule.parse(text)
    return text


def keep_rule_to_store(text: str) -> str:
    return str(KeepRule.parse(text))
