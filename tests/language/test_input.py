"""Language models, prompts and texts as users give them."""

import io
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.cli.transfers import meter
from farm.measuring import planning
from farm.models import formats, prompt_files, prompts, reference
from farm.models.datasets import passages
from farm.records import files, transfers
from farm.records.devices import DeviceInfo
from farm.records.errors import FarmError, UsageError
from farm.records.files import File
from farm.store import files as stored_files
from farm.suite import Overrides, load
from tests import builders

HOST = DeviceInfo("id", "host", platform="linux-x86_64")
PROMPTS = ["Name the days.", 'Say "déjà vu", twice; slowly.']


def planned(model, keys="", **overrides):
    Path("farm.toml").write_text(f"delegates = ['cpu']\n[[models]]\npath = '{model}'\n{keys}")
    return planning.plan(load([Path("farm.toml")], Overrides(**overrides)), [HOST])


def prompts_of(cases):
    return prompts.of(planning.workload(cases[0]))


def test_each_length_of_prompt_is_a_case(tiny):
    cases = planned(tiny, "prompt_tokens = [16, 256]\ndecode_tokens = 8")
    assert [case.key.title for case in cases] == ["tiny (16+8)", "tiny (256+8)"]


def test_where_prompts_come_from(tiny):
    Path("own.txt").write_text("From a file.\n")
    assert prompts_of(planned(tiny)) == list(prompts.DEFAULT)
    keys = "prompts = ['From the suite.']\ninputs = 'own.txt'"
    assert prompts_of(planned(tiny, keys)) == ["From the suite.", "From a file."]
    assert prompts_of(planned(tiny, keys, prompts=("Typed.",))) == ["Typed."]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.TXT", "\r\n\r\n".join(PROMPTS).encode("utf-16")),
        ("a.txt", "\n".join(PROMPTS).encode("cp1252")),
        ("a.json", json.dumps({"prompts": PROMPTS}).encode("utf-8-sig")),
        ("a.jsonl", "\n\n".join(json.dumps({"Prompt": one}) for one in PROMPTS).encode()),
        (
            "a.csv",
            'Ours\nid;Prompt\n1;Name the days.\n;\n2;"Say ""déjà vu"", twice; slowly."'.encode(),
        ),
        ("a.tsv", "\n".join(f"{one}\tx" for one in ("prompt", *PROMPTS)).encode()),
    ],
)
def test_files_of_prompts(name, content):
    assert prompt_files.read(File.of(name, content)) == PROMPTS


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (f"prompts = ['{'one two ' * 300}']", "has 601 tokens.*context of 512"),
        (f"prompts = ['{'x' * 60_000}']", "60,000 characters"),
        ("prompts = [' ']", "prompt 1 is empty"),
        ("prompt_tokens = [500]", "do not fit its context of 512"),
        ("signatures = ['decode']", "`signatures` does not apply"),
        ("dataset = { path = 'farm.toml', mean = 1 }", "no use for `mean`"),
        ("dataset = '.'", "a file of text"),
    ],
    ids=lambda text: text[:20],
)
def test_what_does_not_fit_is_refused(tiny, keys, words):
    with pytest.raises(UsageError, match=words):
        planned(tiny, keys)


def test_the_calibration_really_rounds_otherwise(tiny):
    workload = planning.workload(planned(tiny)[0])
    text, _, _, scores, _ = reference.run(workload).outputs[0]
    pair = prompts.DEFAULT[0], text.to_bytes().decode()
    (again,) = formats.of_language_model(workload.model).score_again(workload.model, [pair])
    assert 1e-5 < abs(scores.data - again).max() < 0.1


def test_prompts_are_refused_for_other_models():
    model = builders.save(Path("net.tflite"), builders.chain("ADD"))
    with pytest.raises(UsageError, match="--prompt is for language models"):
        planned(model, prompts=("Hello",))
    with pytest.raises(UsageError, match="not a language model, so `decode_tokens`"):
        planned(model, "decode_tokens = 3")


def _mediapipe_archive():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("TF_LITE_PREFILL_DECODE", builders.chain("ADD"))
    return bytes(4) + content.getvalue()


@pytest.mark.parametrize(
    ("name", "make", "words"),
    [
        ("a.gguf", lambda _: b"GGUF\x03\0\0\0", "GGUF language model"),
        ("a.task", lambda _: _mediapipe_archive(), "MediaPipe's LLM"),
        ("web.task", lambda _: b"\x1c\0\0\0TFL3odml.infra.proto.LlmParameters", "MediaPipe's LLM"),
        ("a.litertlm", lambda whole: whole[:100_000], "cut off: it has 100,000 of its"),
        ("a.litertlm", lambda whole: whole[:40], "damaged or cut-off header"),
    ],
)
def test_other_files_are_named_for_what_they_are(tiny, name, make, words):
    Path(name).write_bytes(make(tiny.read_bytes()))
    with pytest.raises(FarmError, match=words):
        planned(name)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["word", " ", "\n", "語" * 30, "é", ".", " " * 30]), max_size=300))
def test_passages_fit_and_keep_the_text_in_order(parts):
    found = list(passages.cut(text := "".join(parts)))
    assert all(len(one.encode()) <= passages.MAX_BYTES for one in found)
    kept, whole = ("".join(one.split()) for one in ("".join(found), text))
    assert whole.startswith(kept) and len(whole) - len(kept) <= 20
    for at, passage in enumerate(found):
        lead, rest = (t.to_bytes().decode() for t in passages.PassageFeeder(found).inputs(at))
        assert lead.strip() and rest.strip() and lead + rest == passage


def test_a_large_file_is_hashed_once_with_a_bar_and_again_after_it_changes(monkeypatch, capsys):

    monkeypatch.setattr(transfers, "LARGE_BYTES", 10)
    monkeypatch.setattr(transfers, "_meter", meter)
    (path := Path("big.bin")).write_bytes(b"a" * 20)
    first = files.digest_of(path)
    assert files.digest_of(path) == first
    assert capsys.readouterr().err.count("Hashing big.bin") == 1
    path.write_bytes(b"b" * 21)
    assert files.digest_of(path) == (File.of("other", b"b" * 21).sha256, 21)


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_the_database_can_keep_only_the_hash(tiny, store, monkeypatch, tmp_path):
    monkeypatch.setenv("FARM_CACHE", str(tmp_path / "cache"))
    (model := Path("own.litertlm")).write_bytes(tiny.read_bytes())
    (case,) = planned(model, "keep = 'hash'")

    stored_files.keep(store, [replace(case, runtime=None)])
    with pytest.raises(stored_files.Gone):
        stored_files.read(store, case.model.path.sha256)
    from_store = replace(case.model.path, origin=None)
    stored_files.restore(store, from_store)
    assert from_store.path == model.absolute()
    model.write_bytes(b"changed")
    with pytest.raises(stored_files.Gone, match="only its hash was kept"):
        stored_files.restore(store, from_store)
