"""A pytest plugin that says which tests need Spark or PyTorch, and what happens without them.

A test that needs Spark has the marker `spark`, or uses the fixture `spark` or `session`. Without
Java it is skipped. All other tests run on the embedded engine.

A test that needs PyTorch is an integration test. The usual ways to get PyTorch are recognised here.
Any other test that needs it must have the marker `integration` itself.
"""

import inspect
import re
from functools import cache
from pathlib import Path

import pytest

from wordkiln import WordkilnError
from wordkiln.engines.choice import SPARK_VARIABLES
from wordkiln.engines.spark.java import require_java

_INTEGRATION_FOLDER = Path(__file__).parents[1] / "integration"

_IMPORTS_PYTORCH = r'importorskip\b.*"(torch|sentence_transformers|model2vec)"'
_MODULE_NEEDS_PYTORCH = re.compile(
    rf"^pytest\.{_IMPORTS_PYTORCH}|^from teachers import .*(tiny_teacher|write_plain)", re.M
)
# These helpers set up a run for a model or a stage that is given as a parameter.
_USES_STAGE_CASES = re.compile(r"^from (stage_cases|engine_contract) import", re.M)
_CASE_NEEDS_PYTORCH = re.compile(r"'(elmo|distilled|teacher|targets)'")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


def pytest_ignore_collect(collection_path, config):
    """Leave out whole files of integration tests, because their imports may not be installed."""
    if config.option.markexpr != "not integration":
        return None
    if collection_path == _INTEGRATION_FOLDER:
        return True
    if collection_path.match("test_*.py") and _MODULE_NEEDS_PYTORCH.search(_text(collection_path)):
        return True
    return None


@pytest.hookimpl(tryfirst=True)  # before `-m` selects the tests
def pytest_collection_modifyitems(config, items):
    for item in items:
        if _needs_pytorch(item):
            item.add_marker(pytest.mark.integration)
        if _needs_spark(item) and _lack_of_java():
            item.add_marker(pytest.mark.skip(reason=_lack_of_java()))
    # A worker takes a run of tests. With Spark's in one run, only one worker starts a JVM.
    if hasattr(config, "workerinput"):
        items.sort(key=lambda item: not _needs_spark(item))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Make a test's engine independent of the developer's shell, and of the tests before it."""
    with pytest.MonkeyPatch.context() as patch:
        if _needs_spark(item) or item.path.is_relative_to(_INTEGRATION_FOLDER):
            patch.delenv("SPARK_REMOTE", raising=False)
            patch.setenv("MASTER", "local[2]")
        else:
            for variable in SPARK_VARIABLES:
                patch.delenv(variable, raising=False)
            patch.setattr("wordkiln.engines.spark.session.running_context", lambda: None)
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _failed_if_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _failed_if_skipped((yield), collector.config)


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", [])
    if skipped and (lack := _lack_of_java()):
        count = sum(lack in str(report.longrepr) for report in skipped)
        terminalreporter.write_line(f"{count} tests on Spark were skipped: {lack}", yellow=True)


def _failed_if_skipped(report, config):
    if report.skipped and config.getoption("--no-skips") and not hasattr(report, "wasxfail"):
        _, _, reason = report.longrepr
        report.outcome = "failed"
        report.longrepr = f"--no-skips forbids this. {reason}"
    return report


@cache
def _lack_of_java():
    """Say why Spark cannot start here. Return None if it can."""
    try:
        require_java()
    except WordkilnError as error:
        return str(error.cause)
    return None


def _needs_spark(item):
    return bool(item.get_closest_marker("spark")) or "spark" in item.fixturenames


def _needs_pytorch(item):
    module = _text(item.path)
    if _MODULE_NEEDS_PYTORCH.search(module):
        return True
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    if _USES_STAGE_CASES.search(module) and _CASE_NEEDS_PYTORCH.search(repr(parameters)):
        return True
    if not re.search(_IMPORTS_PYTORCH, module):
        return False
    return "torch" in item.fixturenames or bool(
        re.search(_IMPORTS_PYTORCH, inspect.getsource(item.function))
    )


@cache
def _text(file):
    return file.read_text(encoding="utf-8")
