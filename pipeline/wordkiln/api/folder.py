"""`wordkiln.OutputFolder` does from Python what the commands do with an output folder."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from wordkiln.api import runs
from wordkiln.api.arguments import Arguments, Data, GivenSettings, read_arguments
from wordkiln.api.status import read_status
from wordkiln.engines.choice import choose_engine
from wordkiln.storage.location import Address, Location
from wordkiln.workflow import runner
from wordkiln.workflow.configuration import build_settings
from wordkiln.workflow.plan import forecast
from wordkiln.workflow.publication.registry import Registry
from wordkiln.workflow.run_result import RunResult


class OutputFolder:
    """The folder of a model's stages and versions. It need not exist yet.

    The methods that train take the same two arguments:

        data: Paths, texts, lists of tokens or a data frame, as for `wordkiln.train`. By default,
            the `input` of the settings.
        settings: A dictionary such as `{"model.dim": 300}`, a preset's name, the path of a settings
            file, or a list of those in which the later ones win.

    They run on the embedded engine, unless something asks for Spark. A Spark session that is
    running does so, and is left running.
    """

    def __init__(self, path: Address) -> None:
        self._registry = Registry(Location.parse(path))
        self._address = os.fspath(path)

    def __fspath__(self) -> str:
        """Return the path, so that calls such as `wordkiln.load(folder)` take this object."""
        return self._address

    def __repr__(self) -> str:
        return f"<OutputFolder {self._registry.location}>"

    def run(self, data: Data | None = None, settings: GivenSettings = None) -> RunResult:
        """Run every stage that is not up to date, score the version, and publish it.

        Raises:
            InputError: The settings or the data are wrong.
            RefusedError: A gate kept the version from becoming current. It has the `result`.
        """
        values, frame = self._arguments(data, settings)
        built = build_settings(values)
        with choose_engine(built, frame=frame) as engine:
            return runner.run_all(built, engine)

    def plan(self, data: Data | None = None, settings: GivenSettings = None) -> dict[str, Any]:
        """Say what `run` would do and need, as `wordkiln plan --json` does. Nothing is written."""
        values = self._arguments(data, settings).values
        return asdict(forecast(build_settings(values)))

    def sweep(
        self,
        data: Data | None = None,
        settings: GivenSettings = None,
        *,
        grid: Mapping[str, Sequence[Any]],
        metric: str | None = None,
    ) -> dict[str, Any]:
        """Train every combination, and publish none. Return `metric`, and `trials`, best first.

        Args:
            grid: The values to try for each setting, such as `{"model.window": [2, 5, 10]}`.
            metric: As in a gate. By default, the score of the first test.
        """
        values, frame = self._arguments(data, settings)
        return runs.sweep(values, grid, metric, frame)

    def status(self, *, verify: bool = False) -> dict[str, Any]:
        """Return `current` and `versions`, newest first, as `wordkiln status --json` does.

        With `verify`, every file is compared with its checksum. Damage shows in `problem`.
        """
        status = read_status(self._registry.location, verify)
        status.require_pointer()
        return status.listing

    def rollback(self, to: str | None = None) -> str:
        """Make the previous version current again, or the one that is named. Return its name."""
        return self._registry.roll_back(to).name

    def _arguments(self, data: Data | None, settings: GivenSettings) -> Arguments:
        values, frame = read_arguments(data, settings, trains=True)
        return Arguments(values | {"output.folder": self._address}, frame)
