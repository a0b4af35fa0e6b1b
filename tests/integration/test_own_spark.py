"""A process that launches its own JVM. The other tests share one that is running already."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.integration

TWO_RUNS = """
from wordkiln.engines.spark.classic import ClassicEngine

for number in (1, 2):
    with ClassicEngine() as engine:
        print(*engine.map(abs, [-number]))
"""


def test_spark_starts_again_in_one_process_and_leaves_no_socket(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("t")  # a socket's path must be short
    environment = os.environ | {"TMPDIR": str(scratch)}
    printed = subprocess.check_output([sys.executable, "-c", TWO_RUNS], env=environment, text=True)
    assert printed.split() == ["1", "2"]
    assert not [*scratch.rglob("*.sock")]
