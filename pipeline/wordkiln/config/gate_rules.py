"""The rules in `gates.require`, such as `words >= 10000` and `tokens >= current * 0.9`."""

import math
import re
from dataclasses import dataclass
from operator import ge, gt, le, lt
from typing import Any, Self

_COMPARISONS = {">=": ge, "≥": ge, "<=": le, "≤": le, ">": gt, "<": lt}
_NUMBER = r"(?>\d+(?:_\d+)*\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?"
_RULE = re.compile(rf"\s*+([^<>≥≤]*?[^<>≥≤=\s])\s*({'|'.join(_COMPARISONS)})(.*)")
_BOUND = re.compile(
    rf"(?:({_NUMBER}) ?\* ?)?current(?: ?\* ?({_NUMBER}))?(?: ?([-+]) ?({_NUMBER}))?"
)


@dataclass(frozen=True)
class Rule:
    """A rule compares a metric with the bound `factor * current + offset`."""

    text: str
    metric: str
    comparison: str
    factor: float | None
    offset: float

    @classmethod
    def parse(cls, text: str) -> Self:
        if match := _RULE.fullmatch(text):
            metric = match[1]
            comparison = match[2]
            bound = " ".join(match[3].split())
            factor = None
            offset = math.nan
            if re.fullmatch(rf"[-+]?{_NUMBER}", bound):
                offset = float(bound)
            elif relative := _BOUND.fullmatch(bound):
                before, after, sign, added = relative.groups()
                factor = float(before or 1) * float(after or 1)
                offset = float(f"{sign or ''}{added or 0}")
            if math.isfinite(offset) and math.isfinite(factor or 0):
                return cls(text.strip(), metric, comparison, factor, offset)
        raise ValueError(
            "should hold rules like 'words >= 10000', 'tokens >= current * 0.9' or "
            "'coverage >= current - 0.01'"
        )

    @property
    def is_relative(self) -> bool:
        return self.factor is not None or self.metric.startswith("change.")

    def bound(self, current: float | None) -> float | None:
        if self.factor is None:
            return self.offset
        return None if current is None else self.factor * current + self.offset

    def allows(self, value: float, bound: float) -> bool:
        return bool(self.compare(value, bound))

    def compare(self, values: Any, bound: float) -> Any:
        """Like `allows`, for each number of an array."""
        return _COMPARISONS[self.comparison](values, bound)
