import json
import os
import pty
import re
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from gensim.models import KeyedVectors

import wordkiln
from corpora import topic_agreement
from wordkiln.training.model import model_class
from wordkiln.workflow.stages import all_stages

ROOT = Path(__file__).parents[2]
QUICK = ["--set", "model.dim=16", "--set", "model.subsample=0", "--set", "train.epochs=2"]
ENVIRONMENT = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
STORED = ["--set", "pairs.stored=true"]

on_both_engines = pytest.mark.parametrize(
    "engine",
    ["embedded", pytest.param("Spark", marks=[pytest.mark.spark, pytest.mark.integration])],
)


def shell(*arguments, environment=None, **options):
    options = options or {"capture_output": True, "text": True}
    variables = os.environ | ENVIRONMENT | (environment or {})
    return subprocess.run(list(map(str, arguments)), env=variables, timeout=300, **options)


@pytest.fixture
def pairs_file(tmp_path):
    (tmp_path / "rated.txt").write_text("t0w0 t0w1 9\nt0w0 t1w0 1\nt0w0 unknown 5\n")
    return tmp_path / "rated.txt"


def test_a_run_then_its_queries(command, topics, output, pairs_file):
    scored = f"evaluation.similarity={pairs_file}"
    status, out, _ = command("run", "--input", topics, "--output", output, *QUICK, "--set", scored)
    version = Path(out.splitlines()[-1])
    metrics = json.loads((version / "metrics.json").read_text())
    vectors = wordkiln.load(output)

    assert status == 0
    assert metrics["held_out"]["coverage"] == 1
    rated = metrics["similarity"]["rated"]
    assert [rated[name] for name in ("spearman", "answered", "total")] == pytest.approx([1, 2, 3])
    for name in ("vectors.txt", "vectors.bin"):
        theirs = KeyedVectors.load_word2vec_format(version / name, binary=name.endswith("bin"))
        assert theirs.index_to_key == vectors.words
        assert np.array_equal(theirs.vectors, vectors.vectors)

    _, out, _ = command("evaluate", output, "--similarity", pairs_file, "--json")
    assert json.loads(out)["similarity"] == metrics["similarity"]
    _, out, _ = command("neighbors", version / "vectors.bin", "t2w0", "--top", 3)
    assert [line[:2] for line in out.splitlines()] == ["t2"] * 3
    assert command("neighbors", output, "T2W0")[1] == command("neighbors", output, "t2w0")[1]
    assert command("neighbors", output, "t9w0")[0] == 2


@on_both_engines
@pytest.mark.usefixtures("cluster")
def test_bad_input_exits_with_2_and_harms_nothing(
    command, topics, output, tmp_path, monkeypatch, engine
):
    command("run", "--input", topics, "--output", output, *QUICK)
    published = {file: file.read_bytes() for file in output.glob("versions/*/**/*.*")}
    pointer = (output / "current.json").read_text()
    monkeypatch.chdir(tmp_path)
    Path("folder").mkdir()
    files = {"empty": b"", "blank": b" \n!?\n", "rare": b"a b c\n", "latin": b"caf\xe9 au lait"}
    for name, content in (files | {"lonely": b"a\nb\n" * 9, "same": b"a a a a a a"}).items():
        Path(name).write_bytes(content)

    for arguments, cause in [
        ([], "no input"),
        (["--input", "missing"], "missing does not exist"),
        (["--input", "folder"], "no files in folder"),
        (["--input", "empty"], "the corpus is empty"),
        (["--input", "blank"], "the corpus is empty"),
        (["--input", "rare"], "no word occurs at least 2 times in rare (3 tokens read)"),
        (["--input", "same"], "only one distinct word"),
        (["--input", "latin"], "input.encoding"),
        (["--input", "lonely"], "never stand beside another"),
        (["--input", topics, "--set", "model.subsample=1e-30"], "train: no two words"),
        (["--input", topics, "--set", "model.subsample=1e-30", *STORED], "pairs: no two words"),
        (["--input", "rare", "blank"], "repeat --input"),
        (["--input", topics, "--set", "train.epoch=3"], "did you mean train.epochs?"),
        (["--input", topics, "--set", "model.window=0"], "model.window should be"),
        (["--input", topics, "--set", "evaluation.analogies=rare"], "expected four words"),
        (["--input", topics, "--output", "rare"], "as the output folder: it is a file"),
        (["--input", topics, "--output", "zip://a/b"], "cannot open zip://a/b"),
        (["missing.toml"], "missing.toml does not exist"),
    ]:
        status, out, err = command("run", "--output", output, *arguments)
        assert (status, out) == (2, ""), arguments
        assert err.splitlines()[-1].startswith("error: ")
        assert cause in err.splitlines()[-1]

    assert {file: file.read_bytes() for file in output.glob("versions/*/**/*.*")} == published
    assert (output / "current.json").read_text() == pointer


@on_both_engines
def test_a_cold_start_names_its_engine_and_is_otherwise_quiet(topics, output, engine):
    arguments = ["wordkiln", "run", "--input", topics, "--output", output, *QUICK]
    first = shell(*arguments)
    again = shell(*arguments)

    assert first.returncode == 0, first.stderr
    speakers = {line.split()[2] for line in first.stderr.splitlines()}
    assert speakers == {"engine:", "tokenize:", "repeats:", "vocabulary:", "train:", "export:"}
    assert f"engine: {engine}" in first.stderr
    assert "words/s" in first.stderr
    assert "\x1b" not in first.stderr
    assert again.stdout == first.stdout
    assert again.stderr.count("skipped") == 5


@on_both_engines
def test_ctrl_c_ends_with_one_line(topics, output, engine):
    arguments = ["--input", topics, "--output", output, *QUICK, "--set", "train.epochs=10000"]
    with subprocess.Popen(
        [sys.executable, "-m", "wordkiln", "run", *arguments],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # CI may ignore it
    ) as process:
        next(line for line in process.stderr if "round 2/" in line)
        time.sleep(0.05)  # into the next round's tasks
        process.send_signal(signal.SIGINT)
        rest = [line for line in process.stderr if "train: round" not in line]
    assert (process.returncode, rest) == (1, ["error: interrupted; repeat the command to resume\n"])


def test_a_terminal_gets_bars_with_time_left():
    screen, terminal = pty.openpty()
    script = (
        "from wordkiln.cli.process import open_console\n"
        "with open_console(False).track('train', 2) as advance: advance()"
    )
    shell(sys.executable, "-c", script, environment={"TERM": "xterm"}, stderr=terminal)
    shown = os.read(screen, 65536).decode()
    os.close(screen)
    os.close(terminal)
    assert all(piece in shown for piece in ("train", "━", "left"))


def test_queries_import_neither_spark_nor_numba(tmp_path):
    (tmp_path / "v.txt").write_text("a 1 0\nb\x1b[2J 1 1\n")
    query = ["-m", "wordkiln", "neighbors", tmp_path / "v.txt", "a"]
    result = shell(sys.executable, "-v", *query)
    assert result.stdout == "b\\x1b[2J\t0.7071\n"
    assert "import 'numpy'" in result.stderr
    assert "import 'pyspark'" not in result.stderr
    assert "import 'numba'" not in result.stderr


@pytest.mark.spark
@pytest.mark.integration
def test_spark_submit_keeps_its_master_and_properties(topics, output):
    submit = ["spark-submit", "--master", "local[1]", "--conf", "spark.default.parallelism=3"]
    job = [ROOT / "jobs" / "run_all.py", ROOT / "conf" / "skipgram.toml"]
    result = shell(
        *submit, *job, "--input", topics, "--output", output, *QUICK, environment={"MASTER": ""}
    )

    assert result.returncode == 0, result.stdout
    assert "engine: Spark, because spark-submit" in result.stdout
    assert "threads each 3" in result.stdout  # spark-submit joins the two streams
    assert "pairs: draws 5" in result.stdout
    assert topic_agreement(wordkiln.load(output)) > 0.95
    assert shell(*submit, *job, "--set", "nonsense=1").returncode == 2


def test_the_help_lists_every_command_once_under_a_heading(command):
    status, text, _ = command("--help")
    _, _, groups = text.partition("\nTrain:\n")
    listed = re.findall(r"(?m)^  (\S+)  ", groups)

    assert status == 0
    assert {"run", "neighbors", "recommend-all", "pack", *all_stages()} <= set(listed)
    assert len(listed) == len(set(listed))
    assert re.search(r"\nVersions:\n  status .*\n  rollback .*\n\n", groups)
    for name in listed:
        assert command(name, "--help")[1].startswith(f"Usage: wordkiln {name} ")


def test_a_stage_that_a_family_declares_gets_its_command(command, monkeypatch):
    family = model_class("skipgram")
    stage = replace(all_stages()["vocabulary"], name="toy", summary="Make toys.")
    monkeypatch.setattr(family, "stages", (*family.stages, stage))
    assert re.search(r"\n  toy +Make toys\.", command("--help")[1])
    assert command("toy", "--help")[0] == 0


def test_the_script_of_a_stage_has_a_make_target_for_each_engine():
    scripts = {file.stem.removeprefix("run_"): file for file in ROOT.glob("jobs/run_*.py")}
    stages = scripts.keys() - {"all", "classify", "clean", "embed", "knn", "recommend"}
    assert stages <= all_stages().keys()
    for stage in stages:
        assert f'run_job("{stage}")' in scripts[stage].read_text()
        make = ["make", "-C", ROOT, "--dry-run", stage]
        assert f"wordkiln {stage} " in shell(*make, "MASTER=").stdout
        assert f"jobs/run_{stage}.py" in shell(*make, "MASTER=yarn").stdout


def test_the_demo_ends_with_scores_neighbours_and_files(command, output):
    short = ["--set", "train.epochs=1", "--set", "pairs.draws=1"]
    status, out, err = command("demo", "--output", output, *short)
    assert status == 0
    assert "replicas 2" in err
    assert all(piece in out for piece in ("wordsim353", "questions-words", "senate", "vectors.bin"))
    assert Path(out.splitlines()[-1].partition(": ")[2]).read_text().lower().startswith("<!doctype")
