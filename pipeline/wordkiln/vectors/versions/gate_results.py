"""What the gates found about a version, as it is stored, and the state that follows from it."""

from typing import Any

from pydantic import BaseModel

from wordkiln.storage.location import Location
from wordkiln.storage.manifest import Record
from wordkiln.vectors.versions.publications import Current


class Check(BaseModel):
    rule: str
    passed: bool | None  # None: it did not apply
    finding: str
    value: int | float | None = None
    limit: float | None = None


class GateResult(Record):
    """The latest gate results of a version, stored in its folder."""

    file_name = "gates.json"
    is_durable = True

    against: str | None  # the version that the rules were measured against
    predecessor: str | None = None  # the version that was current, even if no rule needed it
    change: dict[str, float | None]
    checks: list[Check]

    def summary(self) -> dict[str, Any]:
        return self.model_dump(exclude={"format_version", "predecessor"})

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if check.passed is False]


def state_of(folder: Location, pointer: Current | None) -> str:
    if pointer and folder.name == pointer.version:
        return "current"
    if pointer and folder.name in pointer.earlier:
        return "earlier"
    if pointer and folder.name in pointer.withdrawn:
        return "withdrawn"
    gate_result = GateResult.read(folder)
    return "refused" if gate_result and gate_result.failures else "unpublished"


def show_number(value: float) -> str:
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 1000 else f"{value:.4g}"
