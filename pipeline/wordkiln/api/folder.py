"""`wordkiln.OutputFolder` does from Python what the commands do with an output folder."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from wordkiln.api.arguments import Arguments, Data, GivenSettings, read_arguments
from wordkiln.config.loading import plain
from wordkiln.engines.choice import choose_engine
from wordkiln.errors import InputError
from wordkiln.storage.location import Address, Location
from wordkiln.workflow import runner, sweeps
from wordkiln.workflow.configuration import build_settings
from wordkiln.workflow.plan import forecast
from wordkiln.workflow.publication.registry import Registry
from wordkiln.workflow.publication.status import list_versions
from wordkiln.workflow.run_result import RunResult


class OutputFolder:
    """The folder of a model's stages and versions. It need not exist yet.

    The methods that train take the same two arguments:

        data: A file, a folder, a glob, a list of those, or a Spark DataFrame. By default, the
            `input` of the settings.
        settings: A dictionary such as `{"model.dim": 300}`, the path of a settings file, or a list
            of those in which the later ones win.

    They use a Spark session that is running, and leave it running.
    """

    def __init__(self, path: Address) -> None:
        self._registry, self._address = Registry(Location.parse(path)), os.fspath(path)

    def __fspath__(self) -> str:
        """It can be given wherever a path is taken, as in `wordkiln.load(folder)`."""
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
        """What `run` would do and need, as `wordkiln plan --json` gives it. Nothing is written."""
        return asdict(forecast(build_settings(self._arguments(data, settings).values)))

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
        axes = (
            {name: plain(each) for name, each in grid.items()} if isinstance(grid, Mapping) else {}
        )
        if not axes or not all(isinstance(each, list) and each for each in axes.values()):
            raise InputError(
                "grid should give a list for each setting, as in {'model.dim': [50, 100]}"
            )
        values, frame = self._arguments(data, settings)
        with choose_engine(sweeps.engine_settings(values), frame=frame) as engine:
            metric, trials = sweeps.sweep(values, axes, metric, engine)
        return {"metric": metric, "trials": trials}

    def status(self, *, verify: bool = False) -> dict[str, Any]:
        """`current` and `versions`, newest first, as `wordkiln status --json` gives them.

        With `verify`, every file is compared with its checksum. Damage shows in `problem`.
        """
        return list_versions(self._registry.location, self._registry.state(), verify)

    def rollback(self, to: str | None = None) -> str:
        """Make the previous version current again, or the one that is named. Return its name."""
        return self._registry.roll_back(to).name

    def _arguments(self, data: Data | None, settings: GivenSettings) -> Arguments:
        values, frame = read_arguments(data, settings)
        return Arguments(values | {"output.folder": self._address}, frame)
