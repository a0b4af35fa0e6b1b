"""Checks the model of cluster.py against a standalone cluster whose links are limited.

The driver, the store and each executor are hosts in network namespaces of their own, so this needs
Linux and root. The store is the tests' stand-in, so run this with `PYTHONPATH=tests/helpers`.
All hosts share the machine's cores, so only few executors or slow links make a fair check.
"""

import ctypes
import logging
import os
import shutil
import signal
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path
from threading import Thread

import pyspark

from cluster import add_network_options, network_of, seconds_by_step, timed_run
from harness import make_parser, print_rows
from s3_stand_in import Store
from wordkiln.config.loading import read_assignments
from wordkiln.engines.base import Capacity
from wordkiln.engines.spark.classic import ClassicEngine
from wordkiln.workflow import runner
from wordkiln.workflow.configuration import build_settings

_STORE, _DRIVER, _FIRST_EXECUTOR = 1, 2, 3
_WARM_UP_BYTES = 1 << 20
_PAYLOAD_SHARE = 1448 / 1514  # of a frame; the limit counts the headers too


def _address(host: int) -> str:
    return f"10.0.0.{host}"


def _call(command: str) -> None:
    subprocess.run(command.split(), check=True)


def _enter(namespace: str) -> None:
    with Path("/run/netns", namespace).open() as file:
        if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), 0):
            raise OSError(ctypes.get_errno(), f"cannot enter {namespace}")


class Hosts(ExitStack):
    """Hosts on one switch. Nothing else can be reached from them."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        self._switch = self._add_namespace("switch")
        _call(f"ip -n {self._switch} link add name switch up type bridge")
        self._namespaces: dict[int, str] = {}

    def add(self, host: int, gbits: float | None = None) -> None:
        own = self._namespaces[host] = self._add_namespace(str(host))
        port = f"port{host}"
        _call(f"ip -n {self._switch} link add {port} type veth peer name eth0 netns {own}")
        _call(f"ip -n {self._switch} link set {port} master switch up")
        _call(f"ip -n {own} address add {_address(host)}/24 dev eth0")
        _call(f"ip -n {own} link set eth0 up")
        _call(f"ip -n {own} link set lo up")
        if gbits:
            limit = f"root tbf rate {gbits * 1000:.0f}mbit burst 256kb latency 100ms"
            _call(f"tc -n {own} qdisc add dev eth0 {limit}")
            _call(f"tc -n {self._switch} qdisc add dev {port} {limit}")

    def python(self, host: int) -> ProcessPoolExecutor:
        pool = ProcessPoolExecutor(1, get_context("spawn"), _enter, (self._namespaces[host],))
        return self.enter_context(pool)

    def start_spark(self, host: int, role: str, *options: str) -> None:
        home = Path(pyspark.__file__).parent
        command = ["ip", "netns", "exec", self._namespaces[host], home / "bin" / "spark-class"]
        command += [f"org.apache.spark.deploy.{role}", "--host", _address(host), *options]
        environment = os.environ | _identity(host) | {"SPARK_HOME": str(home)}
        with (self._folder / f"host{host}.log").open("w") as log:
            process = subprocess.Popen(
                command, env=environment, stdout=log, stderr=log, start_new_session=True
            )
        self.callback(process.wait)
        self.callback(os.killpg, process.pid, signal.SIGKILL)

    def _add_namespace(self, name: str) -> str:
        name = f"wordkiln-{os.getpid()}-{name}"
        _call(f"ip netns add {name}")
        self.callback(_call, f"ip netns delete {name}")
        return name


def _identity(host: int) -> dict[str, str]:
    return dict.fromkeys(("SPARK_LOCAL_IP", "SPARK_LOCAL_HOSTNAME"), _address(host))


def _serve(corpus: Path) -> dict[str, str]:
    """Start the store with the corpus in it, and return the variables that lead to it."""
    store = Store(_address(_STORE))
    for file in sorted(corpus.iterdir()):
        text = file.read_bytes()
        store.objects[f"corpus/{file.name}"] = text, time.time()
    store.objects["start/text.txt"] = text[: text.rfind(b"\n", 0, _WARM_UP_BYTES)], time.time()
    Thread(target=store.serve_forever, daemon=True).start()
    return store.environment


def _drive(variables: dict[str, str], executors: int, assignments: list[str]) -> float:
    """Time a run. One on a little text comes first, so that the workers have started."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    os.environ.update(variables | _identity(_DRIVER))
    os.environ["MASTER"] = f"spark://{_address(_DRIVER)}:7077"
    properties = f"--conf spark.cores.max={executors} --conf spark.executor.cores=1"
    os.environ["PYSPARK_SUBMIT_ARGS"] = f"{properties} pyspark-shell"
    with ClassicEngine() as engine:
        for name, more in {"start": ["train.epochs=1"], "corpus": []}.items():
            places = {
                "input.paths": f"s3://bucket/{name}",
                "output.folder": f"s3://bucket/{name}-out",
            }
            settings = build_settings(read_assignments([*assignments, *more]) | places)
            started = time.perf_counter()
            runner.run("export", settings, engine)
        return time.perf_counter() - started


def measured_seconds(options, assignments: list[str]) -> float:
    with Hosts(options.work) as hosts:
        hosts.add(_STORE)
        hosts.add(_DRIVER)
        variables = hosts.python(_STORE).submit(_serve, Path(options.corpus)).result()
        os.environ.update(variables)
        hosts.start_spark(_DRIVER, "master.Master")
        scratch = options.work.absolute() / "executors"
        hosts.callback(shutil.rmtree, scratch, ignore_errors=True)
        for host in range(_FIRST_EXECUTOR, _FIRST_EXECUTOR + options.executors):
            hosts.add(host, options.gbits)
            size = ("--cores", "1", "--work-dir", str(scratch / str(host)))
            hosts.start_spark(host, "worker.Worker", *size, f"spark://{_address(_DRIVER)}:7077")
        driver = hosts.python(_DRIVER)
        return driver.submit(_drive, variables, options.executors, assignments).result()


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--work", type=Path, required=True, help="a folder for the runs")
    parser.add_argument("--executors", type=int, default=2, help="of one core, with a replica each")
    add_network_options(parser)
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    changes = [*given.set, f"train.replicas={given.executors}"]
    jobs, _ = timed_run(given, given.executors, 1, *changes)
    cluster = Capacity(given.executors, 1, local=False)
    network = network_of(given)
    network = network._replace(bytes_a_second=network.bytes_a_second * _PAYLOAD_SHARE)
    predicted = seconds_by_step(jobs, cluster, network)["Total"]
    measured = measured_seconds(given, changes)
    figures = [f"{predicted:.0f}", f"{measured:.0f}", f"{predicted / measured - 1:+.0%}"]
    print_rows(
        ["Executors", "Gbit/s", "Predicted, s", "Measured, s", "Error"],
        [[given.executors, given.gbits, *figures]],
    )
