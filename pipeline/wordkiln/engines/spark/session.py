"""Starts and stops Spark, without overriding the user's master or properties.

Every use of a private name of PySpark is here. None of them has a public equivalent.
"""

import atexit
import importlib.metadata
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from pyspark import SparkConf, SparkContext, __version__
from pyspark.errors import PySparkRuntimeError
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from wordkiln.engines.spark.frames import ignore_pandas_notice
from wordkiln.engines.spark.java import OLDEST_JAVA, require_java
from wordkiln.errors import WordkilnError

_LOCAL_DEFAULTS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
}
_SOCKETS = "spark.python.unix.domain.socket"
_LONGEST_SOCKET_FOLDER = 60  # a socket's path has at most 103 bytes, and Spark's names take 43
_HIVE = "org.apache.hadoop.hive.conf.HiveConf"


@contextmanager
def spark_context(verbose: bool) -> Iterator[SparkContext]:
    """Use the caller's context and leave it running, or else start one and stop it afterwards."""
    if running := running_context():
        yield running
        return
    ensure_jvm(verbose)
    conf = SparkConf()  # holds spark-defaults.conf and what spark-submit was given
    if conf.get("spark.app.name", "pyspark-shell") == "pyspark-shell":
        conf.setAppName("wordkiln")
    if conf.get("spark.master", "local").startswith("local"):
        for name, value in _LOCAL_DEFAULTS.items():
            conf.setIfMissing(name, value)
        if not conf.contains("spark.local.dir"):
            conf.set("spark.local.dir", _scratch_folder())
        # From Spark 4.1. Over TCP, each task waits for a delayed acknowledgement.
        if len(os.fsencode(sockets := _socket_folder())) <= _LONGEST_SOCKET_FOLDER:
            conf.setIfMissing(f"{_SOCKETS}.enabled", "true").setIfMissing(
                f"{_SOCKETS}.dir", sockets
            )
        if _workers_can_preload():
            conf.setIfMissing("spark.python.daemon.module", "wordkiln.spark.daemon")
    if not verbose:
        conf.setIfMissing("spark.log.level", "ERROR")
    on_interrupt = signal.getsignal(signal.SIGINT)
    context = SparkContext(conf=conf)
    if threading.current_thread() is threading.main_thread():
        # PySpark's handler would call the JVM in the middle of the call that it interrupted.
        signal.signal(signal.SIGINT, on_interrupt)
    try:
        yield context
    finally:
        # The accumulator server takes a second to stop, so it is stopped in the background.
        server = context._accumulatorServer
        context._accumulatorServer = None  # type: ignore[assignment]
        context.stop()
        threading.Thread(target=server.shutdown, daemon=True).start()


def ensure_jvm(verbose: bool) -> None:
    ignore_pandas_notice()
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    SparkContext._ensure_initialized(gateway=SparkContext._gateway or _connect(verbose))


def running_context() -> SparkContext | None:
    """Return the running context, if any. The public `getOrCreate` would start one."""
    return SparkContext._active_spark_context


def sql_session(context: SparkContext) -> SparkSession:
    """Return the caller's session, or a new one with Hive support if that is available."""
    with suppress(PySparkRuntimeError):
        return SparkSession.active()
    assert context._jvm is not None
    has_hive = context._jvm.org.apache.spark.util.Utils.classIsLoadable(_HIVE)
    if has_hive and not context.getConf().get("spark.sql.catalogImplementation"):
        return SparkSession.builder.enableHiveSupport().getOrCreate()
    return SparkSession.builder.getOrCreate()


def executor_cores(context: SparkContext) -> list[int]:
    """List the cores of each registered executor. PySpark's status tracker does not give them."""
    while True:
        listed = context._jsc.sc().statusStore().executorList(True)
        executors = (listed.apply(index) for index in range(listed.size()))
        if cores := [executor.totalCores() for executor in executors if executor.id() != "driver"]:
            return cores
        time.sleep(0.1)  # the status store lags a moment behind the scheduler


def needs_jvm() -> bool:
    """Whether a JVM must be launched: there is none yet, and spark-submit did not provide one."""
    return SparkContext._gateway is None and "PYSPARK_GATEWAY_PORT" not in os.environ


@cache
def _socket_folder() -> str:
    """It lasts until the process ends, because the JVM goes on using its first context's folder."""
    return _private_folder(tempfile.gettempdir())


@cache
def _scratch_folder() -> str:
    """Any user could read Spark's shuffle files, which hold words and events from the corpus."""
    assert SparkContext._jvm is not None
    usual_place = SparkContext._jvm.java.lang.System.getProperty("java.io.tmpdir")
    os.makedirs(usual_place, exist_ok=True)
    return _private_folder(usual_place)


def _private_folder(parent: str) -> str:
    folder = tempfile.mkdtemp(dir=parent)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _workers_can_preload() -> bool:
    """Whether workers run this same Python, with wordkiln installed and not just on the path."""
    is_installed = any(importlib.metadata.distributions(name="wordkiln"))
    is_same = shutil.which(os.environ["PYSPARK_PYTHON"]) == sys.executable
    return is_installed and is_same and sys.platform == "linux"  # macOS forbids much after a fork


def _connect(verbose: bool) -> Any:
    """Join the JVM of spark-submit, or launch one."""
    if not needs_jvm():
        return launch_gateway()
    require_java(8 if __version__.startswith("3.") else OLDEST_JAVA)
    # The JVM only schedules. Its optimising compiler would take cores from the tasks.
    os.environ.setdefault("SPARK_SUBMIT_OPTS", "-XX:TieredStopAtLevel=1")
    conf = SparkConf(loadDefaults=False)
    if verbose:
        return launch_gateway(conf, {"stdout": sys.stderr})
    # The JVM prints warnings before any log level applies, so its output goes to a file.
    with tempfile.TemporaryFile("a+", errors="replace") as output:
        try:
            return launch_gateway(conf, {"stdout": output, "stderr": output})
        except PySparkRuntimeError:
            output.seek(0)
            lines = [line for line in output if not line.startswith(("\t", "WARNING"))]
            causes = [line for line in lines if "Exception" in line or "Error" in line]
            reason = " ".join("".join((causes or lines)[:5]).split())
            raise WordkilnError(f"Spark did not start: {reason}") from None
