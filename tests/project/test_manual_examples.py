"""The manual's examples keep working.

Every example is checked against the real command line, settings and signatures. Those that one
machine can run without a download are also run, on tiny stand-ins for their data.
"""

import ast
import importlib
import inspect
import json
import re
import shutil
import tomllib

import click
import pytest
from stand_ins import ITEMS, NEED_PYTORCH, SMALL, StandIns, mentions

import wordkiln
from manual_examples import PAGES, README, ROOT, blocks, names_in, python_programs, shell_commands
from wordkiln.api.arguments import read_settings
from wordkiln.cli import commands
from wordkiln.cli.options import read_options
from wordkiln.config.loading import read_assignments
from wordkiln.workflow.configuration import build_settings, require_effect, without_foreign_keys
from wordkiln.workflow.export import EXPORT
from wordkiln.workflow.stages import all_stages

SHELL = [command for page in PAGES for command in shell_commands(page)]
CALLS = [
    command for command in SHELL if command.wordkiln_arguments and "--help" not in command.words
]
PROGRAMS = [program for page in PAGES for program in python_programs(page)]
SETTINGS_FILES = [block for page in PAGES for block in blocks(page, "toml")]

# What an example has in it if it cannot run here.
ELSEWHERE = re.compile(
    r"://|/Volumes/|DATABASE_URL"  # a store or a server
    r"|submit|input\.table|spark\.table|wordkiln pack"  # a cluster; tests/integration has those
    r"|sentence-transformers/|distilled\.toml|run distilled|kind=distilled"  # a download
    r"|--dim 64"  # more than a stand-in has
    r"|\$[A-Z]|\b(NAME|OLDER|VERSION|SOURCE)\b| \.\.\. "  # a placeholder
)
ON_SPARK = re.compile(r"\bspark\.|pyspark|wordkiln\.ml|run\.engine=spark$")
WRITTEN = ("output", "destination")
READ_AT_ONCE = ("output.folder", "train.warm_start")
TRAINING_COMMANDS = {"run", "sweep", "periods", "demo", *all_stages()}


def to_run(example):
    """Mark an example that runs. The README's run in `make test`, even if they train."""
    arguments = getattr(example, "wordkiln_arguments", None)
    text = " ".join(arguments) if arguments else example.text
    on_spark = ON_SPARK.search(text)
    trains = arguments[0] in TRAINING_COMMANDS if arguments else ".run(" in text
    needs_pytorch = any(mentions(text, name) for name in NEED_PYTORCH)
    marks = [pytest.mark.spark] if on_spark else []
    if on_spark or needs_pytorch or (trains and example.page != README):
        marks.append(pytest.mark.integration)
    return pytest.param(example, marks=marks, id=str(example))


def runnable(examples):
    return [to_run(example) for example in examples if not ELSEWHERE.search(example.text)]


@pytest.fixture(scope="session")
def stand_ins(tmp_path_factory):
    return StandIns(tmp_path_factory.mktemp("stand-ins"))


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """The working directory, with the presets that a checkout has."""
    shutil.copytree(ROOT / "conf", tmp_path / "conf")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def session_in_checkout(session, checkout):
    """The JVM keeps its working directory, but Spark asks Hadoop where relative paths start."""
    hadoop = session._jvm.org.apache.hadoop.fs
    files = hadoop.FileSystem.getLocal(session._jsc.hadoopConfiguration())
    before = files.getWorkingDirectory()
    files.setWorkingDirectory(hadoop.Path(str(checkout)))
    yield session
    files.setWorkingDirectory(before)


@pytest.fixture
def prepare(checkout, stand_ins, command):
    """Gives a call what it reads, and returns its arguments, and its options as parsed."""

    def prepare_call(call, for_running):
        for earlier in CALLS:
            if earlier.page == call.page and earlier.saved_as and earlier.words[1] == "init":
                (checkout / earlier.saved_as).write_text(command(*earlier.words[1:])[1])
        name, *arguments = without_notation(call.wordkiln_arguments)
        context = click.Context(commands)
        subcommand = commands.get_command(context, name)
        assert subcommand, f"there is no command {name}"
        options = subcommand.make_context(name, [*arguments], context).params

        if for_running or "configs" in options:  # settings may name files too
            read = [value for key, value in options.items() if key not in WRITTEN]
            stand_ins.provide(json.dumps(read, default=str), checkout)
        if configs := options.get("configs"):
            options["configs"] = [  # an address stands for a preset that was uploaded
                f"conf/{config.rpartition('/')[2]}" if "://" in config else config
                for config in configs
            ]
            stand_ins.provide(str(settings_of(options).get("input.paths")), checkout)
        return [name, *arguments], options

    return prepare_call


def validated(values):
    """Build the settings. A warm start would ask an object store for its base model."""
    local = {name: "out/new" for name in READ_AT_ONCE if "://" in str(values.get(name))}
    return build_settings(values | local)


def without_notation(arguments):
    """Take the brackets off optional arguments, and drop an ellipsis. Give placeholders a value."""
    values = {"N": "1", "FORMAT": "parquet"}
    words = (word if "=" in word else word.strip("[]") for word in arguments if word != "...")
    return [values.get(word, word) for word in words]


def settings_of(options):
    names = ("configs", "inputs", "output", "assignments")
    return read_options(*(options[name] for name in names))


def test_the_examples_are_found():
    assert len(runnable(CALLS)) > 30
    assert len(runnable(PROGRAMS)) > 15
    assert any("spark-submit" in call.text for call in CALLS)


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_a_command_parses_and_its_settings_are_valid(prepare, call):
    (name, *_), options = prepare(call, for_running=False)
    if "configs" in options:
        settings = validated(settings_of(options))
        require_effect(settings, all_stages().get(name, EXPORT))
    elif "assignments" in options:
        build_settings(read_assignments(options["assignments"]))


@pytest.mark.parametrize("call", runnable(CALLS))
def test_a_command_runs(prepare, command, call):
    arguments, options = prepare(call, for_running=True)
    if "configs" in options:
        given = settings_of(options)
        small = without_foreign_keys(SMALL | {"model.kind": given.get("model.kind")})
        del small["model.kind"]
        arguments += [f"--set={name}={value}" for name, value in small.items()]
    status, _, log = command(*arguments)
    assert status == 0, log


def test_the_make_targets_extras_and_scripts_that_commands_name_exist():
    makefile = (ROOT / "Makefile").read_text()
    jobs = (file.stem.removeprefix("run_") for file in ROOT.glob("jobs/run_*.py"))
    targets = {*re.findall(r"(?m)^([\w/]+):", makefile), *jobs}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for command in SHELL:
        program, *arguments = command.words
        if program == "make":
            assert {word for word in arguments if "=" not in word} <= targets, str(command)
        if program.endswith("pip"):
            for listed in re.findall(r"\[([\w,-]+)\]", " ".join(arguments)):
                assert {*listed.split(",")} <= project["optional-dependencies"].keys(), str(command)
        for word in command.words:
            if re.fullmatch(r"(benchmarks|conf|jobs)/[\w./]+", word):
                assert (ROOT / word).exists(), str(command)


@pytest.mark.parametrize("block", SETTINGS_FILES, ids=str)
def test_a_settings_file_is_valid(checkout, block):
    (checkout / "settings.toml").write_text(block.text)
    validated({"output.folder": "out/new"} | read_settings("settings.toml"))


@pytest.mark.parametrize("program", runnable(PROGRAMS))
def test_a_python_example_runs(request, checkout, stand_ins, program):
    names = {"__name__": "example", "wordkiln": wordkiln}
    names |= {"seen": ["king"], "bought": ITEMS[:1], "in_stock": ["queen", *ITEMS]}
    if request.node.get_closest_marker("spark"):
        stand_ins.provide("reviews", checkout)
        names["spark"] = request.getfixturevalue("session_in_checkout")
        names["reviews"] = names["spark"].read.parquet("reviews").selectExpr("*", "body AS text")
    stand_ins.provide(program.text, checkout)
    assert names_in(program.text)[1] <= names.keys(), "give these names a value here"
    exec(compile(program.text, str(program), "exec"), names)


@pytest.mark.parametrize("program", PROGRAMS, ids=str)
def test_a_python_example_fits_the_signatures(checkout, program):
    CallChecker().visit(ast.parse(program.text))


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("wordkiln.load('s3://bucket/a').embed(['a'], normalise=True)", TypeError),
        ("vectors = wordkiln.load('a')\nvectors.nearest('b')", AttributeError),
        ("from wordkiln.ml import Word2Vec\nWord2Vec(size=3)", TypeError),
        ("wordkiln.train(rows, settings={'model.dims': 3})", wordkiln.InputError),
    ],
)
def test_a_wrong_call_is_noticed_without_running_it(code, error):
    with pytest.raises(error):
        CallChecker().visit(ast.parse(code))


class CallChecker(ast.NodeVisitor):
    """Binds each call into wordkiln to its signature. A class stands for its instances."""

    def __init__(self):
        self._names = {"wordkiln": wordkiln}

    def visit_ImportFrom(self, node):
        if node.module.partition(".")[0] == "wordkiln":
            module = importlib.import_module(node.module)
            for alias in node.names:
                self._names[alias.asname or alias.name] = getattr(module, alias.name)

    def visit_Assign(self, node):
        self.generic_visit(node)
        for target in node.targets:
            if isinstance(target, ast.Name):
                self._names[target.id] = self._resolve(node.value)

    def visit_Call(self, node):
        self.generic_visit(node)
        if not isinstance(node.func, ast.Attribute):
            function = self._resolve(node.func)
            owner = None
        else:
            owner = self._resolve(node.func.value)
            function = getattr(owner, node.func.attr) if owner else None
        if not callable(function):
            return
        is_method = inspect.isclass(owner) and inspect.isfunction(function)
        positional = [owner, *node.args] if is_method else node.args
        keywords = {keyword.arg: keyword.value for keyword in node.keywords}
        inspect.signature(function).bind(*positional, **keywords)
        if isinstance(settings := keywords.get("settings"), ast.Dict):
            validated(read_settings(ast.literal_eval(settings)))

    def _resolve(self, node):
        """Return the module, function or class of wordkiln that an expression is, or None."""
        if isinstance(node, ast.Name):
            return self._names.get(node.id)
        if isinstance(node, ast.Attribute):
            owner = self._resolve(node.value)
            return getattr(owner, node.attr) if inspect.ismodule(owner) else None
        if not isinstance(node, ast.Call) or not (function := self._resolve(node.func)):
            return None
        if inspect.isclass(function):
            return function
        result = inspect.signature(function).return_annotation
        name = result if isinstance(result, str) else getattr(result, "__name__", "")
        return getattr(wordkiln, name) if name in wordkiln.__all__ else None
