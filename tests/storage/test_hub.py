"""Only a name that is meant for the hub is sent there, and an outage can be retried."""

import time
from types import SimpleNamespace

import pytest
from huggingface_hub import constants, hf_api

import wordkiln
from hub_stand_in import COMMIT, serving
from teachers import TOKENS, bert_tokenizer
from wordkiln.storage.pretrained import Pretrained

MANUALS_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The client has read its variables on import, so their values are replaced too."""
    with serving() as server:
        server.files = {
            "config.json": b"{}",
            "tokenizer.json": bert_tokenizer().to_str().encode(),
            "model.safetensors": b"weights",
        }
        template = server.endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setenv("HF_ENDPOINT", server.endpoint)
        monkeypatch.setenv("HF_TOKEN", "made-up")
        monkeypatch.setattr(constants, "ENDPOINT", server.endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(hf_api.api, "endpoint", server.endpoint)
        without_pauses = SimpleNamespace(**vars(time) | {"sleep": lambda _: None})
        for module in ("utils._http", "file_download"):
            monkeypatch.setattr(f"huggingface_hub.{module}.time", without_pauses)
        monkeypatch.chdir(tmp_path)
        yield server


@pytest.fixture
def tokenize_with(command, tmp_path):
    (tmp_path / "a.txt").write_text("the cat\n")

    def call(*settings):
        options = [part for each in ("run.engine=local", *settings) for part in ("--set", each)]
        status, _, log = command("wordpiece", "--input", "a.txt", "--output", "out", *options)
        return status, log

    return call


@pytest.mark.parametrize(
    "typo", ["models/acme-v3", "modles/acme-v2", "acme-v3", "models/acme@v3", "BAAI/mirrorr"]
)
def test_a_mistyped_folder_is_never_sent_to_the_hub(hub, tokenize_with, tmp_path, typo):
    for folder in ("models/acme-v2", "BAAI/mirror"):
        (tmp_path / folder).mkdir(parents=True)

    outcomes = [
        tokenize_with(f"tokenize.model={typo}"),
        tokenize_with("model.kind=distilled", f"model.teacher={typo}"),
    ]
    with pytest.raises(wordkiln.InputError) as raised:
        wordkiln.load_encoder(typo)

    assert hub.requests == []
    for status, message in [*outcomes, (2, str(raised.value))]:
        assert status == 2
        assert f"{tmp_path / typo} does not exist" in message
        assert "write hf://OWNER/MODEL" in message


@pytest.mark.parametrize(
    ("name", "asked"),
    [
        (MANUALS_MODEL, f"/{MANUALS_MODEL}/resolve/main/"),
        (f"acme/tiny@{COMMIT}", f"/acme/tiny/resolve/{COMMIT}/"),
        ("hf://acme/tiny", "/acme/tiny/resolve/main/"),
        ("hf://models/tiny@v2", "/models/tiny/resolve/v2/"),
    ],
)
def test_a_name_that_is_meant_for_the_hub_is_fetched(hub, tokenize_with, tmp_path, name, asked):
    (tmp_path / "models").mkdir()
    status, log = tokenize_with(f"tokenize.model={name}")
    assert status == 0
    assert f"{asked}tokenizer.json" in hub.requests
    assert f"tokens {len(TOKENS)}," in log


@pytest.mark.parametrize("method", ["HEAD", "GET"])
@pytest.mark.parametrize(("answer", "expected"), [(503, 1), (429, 1), (0, 1), (401, 2), (404, 2)])
def test_an_outage_gives_status_1_and_a_refusal_status_2(
    hub, tokenize_with, method, answer, expected
):
    hub.fault = lambda asked, _: answer if asked == method else None
    status, log = tokenize_with(f"tokenize.model={MANUALS_MODEL}")
    assert status == expected
    assert f"cannot fetch {MANUALS_MODEL}" in log


def test_a_hub_that_takes_no_connection_gives_status_1(hub, tokenize_with):
    hub.shutdown()
    hub.server_close()
    assert tokenize_with(f"tokenize.model={MANUALS_MODEL}")[0] == 1


def test_the_offline_mode_gives_status_2(hub, tokenize_with, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert tokenize_with(f"tokenize.model={MANUALS_MODEL}")[0] == 2


def test_an_outage_before_the_weights_arrive_can_be_retried_and_a_later_one_is_harmless(hub):
    def read_weights():
        with Pretrained.find(MANUALS_MODEL).local_folder() as folder:
            return (folder / "model.safetensors").read_bytes()

    hub.fault = lambda _, path: None if path.endswith("/config.json") else 503
    with pytest.raises(wordkiln.WordkilnError) as raised:
        read_weights()
    assert raised.value.exit_status == 1

    hub.fault = lambda *_: None
    assert read_weights() == b"weights"
    hub.fault = lambda *_: 503
    assert read_weights() == b"weights"


def test_a_copy_from_the_hub_has_the_chat_template(hub):
    hub.files["chat_template.jinja"] = b"{{ messages }}"
    with Pretrained.find("hf://owner/model").local_folder() as copy:
        assert (copy / "chat_template.jinja").read_text() == "{{ messages }}"
