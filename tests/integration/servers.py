"""Spark's servers, object stores and a database, as separate processes on loopback."""

import base64
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import psutil
import pyspark
from pyarrow import fs

ROOT = Path(__file__).parents[2]
# The optimising compiler would take a fifth of a small job's processor time.
SHORT_LIVED_JVM = "-XX:TieredStopAtLevel=1"
LOOPBACK = "127.0.0.1"
KEY, SECRET = "TESTKEY0123", "not/a+real-secret"


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def wait_for(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return found


def family(pid):
    with suppress(psutil.NoSuchProcess):
        return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    return []


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def running(command, log, **options):
    with log.open("w") as output:
        arguments = list(map(str, command))
        process = subprocess.Popen(arguments, stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        kill(family(process.pid) if process.poll() is None else [])
        process.wait()


def require_loopback(process):
    listening = [
        each.laddr.ip
        for each in psutil.Process(process.pid).net_connections()
        if each.status == psutil.CONN_LISTEN
    ]
    assert listening
    assert all(address.endswith(LOOPBACK) for address in listening), listening


class Standalone(ExitStack):
    """Two workers of two cores. Their Python has no wordkiln, and they have no credentials."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.workers = folder, []

    def start(self):
        port, *web_ports = free_ports(4)
        self.url = f"spark://{LOOPBACK}:{port}"
        self._start("master.Master", "master", web_ports[0], ["--port", port], "elected leader")
        for number in (1, 2):
            name = f"worker{number}"
            options = ["--cores", 2, "--memory", "2g", "--work-dir", self.folder / name, self.url]
            worker = self._start(
                "worker.Worker", name, web_ports[number], options, "registered with"
            )
            self.workers.append(worker)

    def descendants(self, mark):
        """Those of the workers' processes that have this in their command line."""
        found = []
        for process in (each for worker in self.workers for each in family(worker.pid)):
            with suppress(psutil.NoSuchProcess):
                found += [process] if mark in " ".join(process.cmdline()) else []
        return found

    def remove_job_folders(self):
        """Free the disk of the archive that each executor unpacked. Call this between jobs.

        The workers' own cleanup cannot do it soon enough. With a short interval, it deletes the
        folder of a job whose executor dynamic allocation is just starting.
        """
        wait_for(lambda: not self.descendants("ExecutorBackend"), "the executors to end")
        for folder in self.folder.glob("worker*/app-*"):
            shutil.rmtree(folder)

    def _start(self, role, name, web_port, options, ready):
        home, log = Path(pyspark.__file__).parent, self.folder / f"{name}.log"
        path = [each for each in os.get_exec_path() if not each.startswith(sys.prefix)]
        environment = {
            **{name: os.environ[name] for name in ("HOME", "JAVA_HOME") if name in os.environ},
            "PATH": os.pathsep.join([f"{sys.base_prefix}/bin", *path]),
            "SPARK_HOME": str(home),
            "SPARK_LOCAL_IP": LOOPBACK,
            "SPARK_LOCAL_DIRS": str(self.folder / "scratch"),
            "JAVA_TOOL_OPTIONS": SHORT_LIVED_JVM,  # the executors inherit it
            "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        command = [home / "bin" / "spark-class", f"org.apache.spark.deploy.{role}"]
        command += ["--host", LOOPBACK, "--webui-port", web_port, *options]
        process = self.enter_context(running(command, log, env=environment, cwd=self.folder))
        wait_for(lambda: ready in log.read_text(), f"{name}; see {log}")
        require_loopback(process)
        return process


@contextmanager
def seaweed(folder):
    """Yields a client, and the environment for another. The bucket `bucket` exists."""
    credentials = [{"accessKey": KEY, "secretKey": SECRET}]
    identity = {
        "name": "tests",
        "credentials": credentials,
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [
        f"{server}.{port}"
        for server in ("s3", "master", "volume", "filer")
        for port in ("port", "port.grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    options = {
        **dict.fromkeys(("ip", "ip.bind", "s3.ip.bind", "metricsIp"), LOOPBACK),
        **ports,
        "dir": ".",
        "s3": "true",
        "s3.config": "s3.json",
        "s3.port.iceberg": 0,
        "s3.localSocket": "s3.sock",
        "filer.localSocket": "filer.sock",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 256,
        "volume.max": 32,
    }
    command = [
        os.environ["WEED"],
        "server",
        *(f"-{name}={value}" for name, value in options.items()),
    ]
    endpoint = f"http://{LOOPBACK}:{ports['s3.port']}"
    client = fs.S3FileSystem(
        access_key=KEY,
        secret_key=SECRET,
        region="us-east-1",
        endpoint_override=endpoint,
        allow_bucket_creation=True,
    )

    def takes_a_file():
        assert process.poll() is None, (folder / "weed.log").read_text()[:1000]
        with suppress(OSError):
            client.create_dir("bucket")
            with client.open_output_stream("bucket/ready") as stream:
                stream.write(b"yes")
            return True

    # It takes flags from the environment too, where MASTER means something else.
    with running(command, folder / "weed.log", cwd=folder, env={}) as process:
        wait_for(takes_a_file, f"the S3 server; see {folder / 'weed.log'}")
        require_loopback(process)
        yield (
            client,
            {
                "AWS_ACCESS_KEY_ID": KEY,
                "AWS_SECRET_ACCESS_KEY": SECRET,
                "AWS_REGION": "us-east-1",
                "AWS_ENDPOINT_URL": endpoint,
            },
        )


def listens(port):
    with suppress(OSError), socket.create_connection((LOOPBACK, port)):
        return True


@contextmanager
def _serving(command, port, folder, **options):
    log = folder / "server.log"
    with running(command, log, cwd=folder, **options) as process:
        wait_for(lambda: listens(port) or process.poll() is not None, f"a server; see {log}")
        assert process.poll() is None, log.read_text()[-2000:]
        require_loopback(process)
        yield


@contextmanager
def connect_server(folder, master="local[2]", properties=()):
    """Yields the address of a Spark Connect server."""
    (port,) = free_ports(1)
    properties = [
        *(f"spark.connect.grpc.binding.address={LOOPBACK}", f"spark.driver.host={LOOPBACK}"),
        *(f"spark.connect.grpc.binding.port={port}", "spark.ui.enabled=false", *properties),
    ]
    home = Path(pyspark.__file__).parent
    command = [home / "bin" / "spark-submit", "--master", master]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    command += [part for each in properties for part in ("--conf", each)]
    environment = os.environ | {"SPARK_HOME": str(home), "PYSPARK_PYTHON": sys.executable}
    environment["JAVA_TOOL_OPTIONS"] = SHORT_LIVED_JVM
    with _serving(command, port, folder, env=environment):
        yield f"sc://{LOOPBACK}:{port}"


@contextmanager
def postgres():
    """Yields a database's address. PostgreSQL refuses to run as root."""
    (port,), program = free_ports(1), Path(os.environ["POSTGRES"])
    as_user = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o777)
        create = [program.with_name("initdb"), "--auth=trust", "--username=tests", "data"]
        subprocess.run(create, cwd=folder, check=True, capture_output=True, **as_user)
        command = [program, "-D", "data", "-h", LOOPBACK, "-p", port, "-k", ""]
        with _serving(command, port, folder, **as_user):
            wait_for(lambda: "ready to accept" in (folder / "server.log").read_text(), "PostgreSQL")
            yield f"postgresql://tests@{LOOPBACK}:{port}/postgres"


@contextmanager
def azurite(folder):
    """Yields the address of the container `box`, and the account's key."""
    (port,), key = free_ports(1), base64.b64encode(SECRET.encode()).decode()
    command = [os.environ["AZURITE"], "--blobHost", LOOPBACK, "--blobPort", port, "--silent"]
    command += ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck"]
    with _serving(command, port, folder, env=os.environ | {"AZURITE_ACCOUNTS": f"tests:{key}"}):
        endpoints = {f"{kind}_storage_authority": f"{LOOPBACK}:{port}" for kind in ("blob", "dfs")}
        endpoints |= {"blob_storage_scheme": "http", "dfs_storage_scheme": "http"}
        fs.AzureFileSystem("tests", account_key=key, **endpoints).create_dir("box")
        yield f"abfs://tests@{LOOPBACK}:{port}/box?enable_tls=false", key


@contextmanager
def gcs_emulator(folder):
    """Yields the address of the bucket `bucket`."""
    (port,) = free_ports(1)
    # It serves one request at a time, and Arrow keeps a download open while it reads a range.
    threaded = (
        "import http.server as s, runpy; s.HTTPServer = s.ThreadingHTTPServer; "
        "runpy.run_module('gcp_storage_emulator', run_name='__main__')"
    )
    command = [sys.executable, "-c", threaded, "start", "--host", LOOPBACK]
    command += ["--port", port, "--in-memory", "--default-bucket", "bucket", "--quiet"]
    with _serving(command, port, folder):
        endpoint = f"scheme=http&endpoint_override={LOOPBACK}:{port}"
        yield f"gs://anonymous@bucket?{endpoint}&retry_limit_seconds=10"


class FirefoxPage:
    """The few calls of WebDriver that the tests need. Playwright drives only its own Firefox."""

    def __init__(self, port, program):
        self._address = f"http://{LOOPBACK}:{port}/session"
        offline = {"network.dns.disabled": True, "network.proxy.type": 0}
        options = {"binary": str(program), "args": ["-headless"], "prefs": offline}
        capabilities = {"alwaysMatch": {"moz:firefoxOptions": options}}
        self._address += "/" + self._post("", capabilities=capabilities)["sessionId"]

    def open(self, file, width):
        """A window cannot be as narrow as a phone, so the page is in a frame."""
        frame = f'<iframe src="{file.as_uri()}" width="{width}" height="20000"></iframe>'
        (outer := file.parents[3] / "frame.html").write_text(frame)
        self._post("/url", url=outer.as_uri())
        self._post("/frame", id=0)

    def evaluate(self, function):
        return self._post("/execute/sync", script=f"return ({function})()", args=[])

    def type(self, selector, text):
        (element,) = self._post("/element", using="css selector", value=selector).values()
        self._post(f"/element/{element}/clear")
        self._post(f"/element/{element}/value", text=text)

    def _post(self, path, **body):
        request = Request(self._address + path, json.dumps(body).encode())
        request.add_header("Content-Type", "application/json")
        with build_opener(ProxyHandler({})).open(request) as response:
            return json.load(response)["value"]


@contextmanager
def firefox(folder):
    driver = Path(os.environ["GECKODRIVER"])
    port, websocket = free_ports(2)
    command = [driver, "--host", LOOPBACK, "--port", port, "--websocket-port", websocket]
    with _serving([*command, "--profile-root", folder], port, folder):
        yield FirefoxPage(port, driver.with_name("FirefoxApp") / "firefox")
