"""Chooses the engine of a run: the embedded one, unless something asks for Spark.

An engine is imported only when it is chosen, because pyspark is optional.
"""

import logging
import os
import sys
from typing import Any

from wordkiln import extras
from wordkiln.config.sections import MEMORY_NAME
from wordkiln.config.settings import Settings
from wordkiln.engines.base import Engine, is_connect
from wordkiln.engines.progress import current_display
from wordkiln.watchdog import owns_process

log = logging.getLogger(__name__)

# Each variable that asks for Spark, with the reason that the log gives. JAVA_HOME and SPARK_HOME
# only say where something is installed, so they ask for nothing.
_CONNECT_VARIABLES = {
    "SPARK_REMOTE": "SPARK_REMOTE is set",
    "SPARK_CONNECT_MODE_ENABLED": "a Connect session is open",
}
SPARK_VARIABLES = {
    **_CONNECT_VARIABLES,
    "PYSPARK_GATEWAY_PORT": "spark-submit started this job",
    "MASTER": "MASTER is set",
    "PYSPARK_SUBMIT_ARGS": "PYSPARK_SUBMIT_ARGS is set",
}


def choose_engine(settings: Settings, frame: Any = None) -> Engine:
    """Return the engine for these settings, not yet started, and name it in the log.

    `frame` is the caller's DataFrame or `MemoryRows`, which is read in place of `input.table`.
    """
    display = current_display()
    reason = _reason_for_spark(settings, frame)
    if reason is None:
        from wordkiln.engines.local import LocalEngine
        from wordkiln.engines.workers import keep_arrow_from_pandas

        if owns_process():  # a caller's program, or PySpark, may give Arrow a frame of pandas
            keep_arrow_from_pandas()
        engine = LocalEngine(display.progress, settings, rows=frame)
        log.info("engine: embedded, cores %d", engine.capacity.cores)
        return engine

    if _uses_connect(frame):
        feature = f"{reason}, and Spark Connect"
        extras.require("grpc", feature)
        extras.require("pyspark", feature)
        from wordkiln.engines.spark.connect import ConnectEngine

        log.info("engine: Spark Connect, because %s", reason)
        return ConnectEngine(display.progress, settings, frame)

    extras.require("pyspark", f"{reason}, and Spark")
    from wordkiln.engines.spark.classic import ClassicEngine

    log.info("engine: Spark, because %s", reason)
    return ClassicEngine(display.progress, settings, frame, display.verbose)


def _reason_for_spark(settings: Settings, frame: Any) -> str | None:
    """Say what asks for Spark. Return None if the embedded engine is to run."""
    if settings.run.engine == "local" or settings.input.table == MEMORY_NAME:
        return None
    if settings.run.engine == "spark":
        return "run.engine is spark"
    if frame is not None:
        return "the input is a DataFrame"
    if settings.input.table:
        return "input.table is set"
    for variable, reason in SPARK_VARIABLES.items():
        if os.environ.get(variable):
            return reason
    return "a session is running" if _has_running_session() else None


def _has_running_session() -> bool:
    if sys.modules.get("pyspark") is None:  # a program that has a session has imported it
        return False
    from wordkiln.engines.spark.session import running_context

    return running_context() is not None


def _uses_connect(frame: Any) -> bool:
    if frame is not None:
        return is_connect(frame)
    return any(os.environ.get(variable) for variable in _CONNECT_VARIABLES)
