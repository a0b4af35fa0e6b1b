import json
import subprocess
import sys

import pytest

import fuzzing

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")


@pytest.fixture(scope="module")
def campaign():
    done = subprocess.run(
        [sys.executable, fuzzing.__file__, "1", "100"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return {each["parser"]: each for each in map(json.loads, done.stdout.splitlines())}


@pytest.mark.parametrize("parser", fuzzing.PARSERS)
def test_damaged_input_loads_or_is_refused_within_the_caps(campaign, parser):
    assert campaign[parser]["faults"] == {}
    assert campaign[parser]["refused"] > 0
