import contextlib
from datetime import date

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from farm.records.errors import UsageError
from farm.records.selectors import Selector
from farm.records.suites import Suite
from farm.store.encoding import decode, encode
from farm.suite import Overrides, load

FULL = """
delegates = ["cpu", "fast"]
devices = ["R5CT10", { chip = "SM8*", android = 14, take = "any" }]

[runtimes]
old = "tflite:2.16.1"
new = { source = "libs/new.so", api = "litert" }

[variants.fast]
kind = "gpu-fp16"
backend = "opencl"
models = { a = { "SM8*" = "b.tflite" } }

[variants.mine]
plugin = "b.tflite"
options = { level = 3, verbose = true }

[[models]]
path = "a.tflite"
inputs = ["samples/*.npz"]
outputs.Scores = { atol = 0.1 }

[[models]]
path = "b.tflite"
name = "trainer"
steps = [{ signature = "restore", tensors.path.value = "ckpt" }, { signature = "fit", repeat = 5 }]

[[expect]]
delegate = "fast"
reason = "driver"
until = 2027-01-31

[steady]
pin = [4, 5]
"""


@pytest.fixture
def suite(tmp_path):
    (tmp_path / "samples").mkdir()
    for name in ("a.tflite", "b.tflite", "samples/1.npz", "samples/2.npz"):
        (tmp_path / name).write_text(name)

    def read(text, **overrides):
        (tmp_path / "nightly.toml").write_bytes(text.encode())
        return load([tmp_path / "nightly.toml"], Overrides(**overrides))

    return read


def test_every_part_is_read(suite, tmp_path):
    found = suite(FULL)
    assert found.name == "nightly"
    assert found.devices == ("R5CT10", Selector(chip="SM8*", android="14", take="any"))
    assert [(r.label, r.source, r.api) for r in found.runtimes] == [
        ("old", "tflite:2.16.1", "auto"),
        ("new", str(tmp_path / "libs/new.so"), "litert"),
    ]
    fast, mine = found.delegate("fast"), found.delegate("mine")
    assert (fast.kind, fast.fp16, fast.models["a"]["SM8*"].name) == ("gpu", True, "b.tflite")
    assert (mine.kind, mine.options) == ("external", {"level": "3", "verbose": "true"})
    first, second = found.models
    assert [file.name for file in first.inputs[0].files] == ["1.npz", "2.npz"]
    assert first.outputs["Scores"].atol == 0.1
    assert (second.steps[0].tensors["path"].value, second.steps[1].repeat) == ("ckpt", 5)
    assert found.expect[0].until == date(2027, 1, 31)
    assert found.steady.conditions == "pin=4,5"


def test_a_suite_survives_the_store(suite):
    assert decode(Suite, encode(suite(FULL))) == suite(FULL)


@pytest.mark.parametrize(
    "text",
    [
        '\ufeffmodels = ["a.tflite"]\r\n\r\ndelegates = ["cpu", "xnnpack-fp16"]\r\n',
        'Models = "a.tflite"\nDELEGATES = ["CPU", "XNNPACK_fp16"]',
        'model = "a.*"\ndelegate = "cpu, xnnpack-fp16"',
        'delegates = ["cpu", "xnnpack-fp16", "cpu"]\n[[models]]\nPath = "./a.tflite"',
    ],
)
def test_spelling_changes_nothing(suite, text):
    assert suite(text) == suite('models = ["a.tflite"]\ndelegates = ["cpu", "xnnpack-fp16"]')


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('delgates = ["cpu"]', "unknown key 'delgates'. Did you mean 'delegates'?"),
        ("[measure]\nlaunchs = 3", "'launchs' in measure. Did you mean 'launches'?"),
        ('delegates = ["xnpack"]', "unknown delegate 'xnpack'. Did you mean 'xnnpack'?"),
        ("[measure]\nlaunches = 0", "measure.launches is 0. It should be greater than or equal"),
        ("[measure]\nlaunch_s = nan", "measure.launch_s is nan"),
        ('[[expect]]\nreason = "x"', "expect[0].until is missing"),
        ('[[expect]]\nreason = "x"\nuntil = "01/02/2027"', "year-month-day"),
        ("[variants.x]\nthreads = 2", "variants.x needs the `kind`"),
        ('[variants.x]\nkind = "external"', "`plugin` go together"),
        ('[variants.gpu.models.c]\n"*" = "b.tflite"', "unknown model 'c'"),
        ('[runners]\nbenchmark = "a.tflite"', "Did you mean 'benchmark_model'?"),
        ("delegates = [cpu]", "not valid TOML: Invalid value (at line 2"),
        ("explain = true\nExplain = false", "two spellings"),
    ],
)
def test_a_mistake_is_named(suite, text, message):
    with pytest.raises(UsageError) as raised:
        suite(f'models = ["a.tflite"]\n{text}')
    assert message in str(raised.value)
    assert "nightly.toml" in str(raised.value)


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ('["c.tflite"]', "c.tflite: No such file"),
        ('["~old.tflite"]', "~old.tflite: No such file"),
        ('["c/*.tflite"]', "no file matches"),
        ("[]", "There is no model"),
        ('["a.tflite", { path = "b.tflite", name = "a" }]', "two models are named 'a'"),
    ],
)
def test_bad_models(suite, models, message):
    with pytest.raises(UsageError, match=message):
        suite(f"models = {models}")


def test_options_win(suite):
    found = suite(
        FULL, delegates=("xnnpack",), threads=(4,), launches=2, settings=("steady.pin=none",)
    )
    assert found.delegates == ("xnnpack-4t",)
    assert found.delegate("xnnpack-4t").threads == 4
    assert (found.measure.launches, found.steady.pin) == (2, "none")


def test_a_folder_gives_its_models_whatever_their_names(tmp_path):
    names = ["a [1].tflite", "sub/$(b) *.TFLITE", ".hidden/c.tflite", "notes.txt"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [model.name for model in load([tmp_path]).models] == ["a [1]", "$(b) *"]
    assert [model.name for model in load([tmp_path / names[0]]).models] == ["a [1]"]


VALUES = ["1", "-1.5", "true", '"x"', '""', "[]", "[1]", "[[]]", "{}", "{ a = 1 }", "[{ a = [] }]"]


@settings(
    derandomize=True, deadline=None, suppress_health_check=list(HealthCheck), max_examples=200
)
@given(st.data())
def test_a_value_of_any_type_is_read_or_refused(suite, data):
    lines = FULL.splitlines()
    number = data.draw(st.sampled_from([n for n, line in enumerate(lines) if " = " in line]))
    lines[number] = f"{lines[number].split(' = ')[0]} = {data.draw(st.sampled_from(VALUES))}"
    key = data.draw(st.sampled_from(list(Suite.__annotations__)))
    top = f"{key} = {data.draw(st.sampled_from(VALUES))}"
    for text in ("\n".join(lines), top):
        with contextlib.suppress(UsageError):
            assert suite(text).models


def test_links_in_a_folder_of_models_are_followed_but_not_in_circles(tmp_path):
    for folder in ("models", "elsewhere"):
        (tmp_path / folder).mkdir()
    (tmp_path / "elsewhere" / "a.tflite").write_bytes(b"a")
    (tmp_path / "models" / "vision").symlink_to("../elsewhere")
    (tmp_path / "elsewhere" / "back").symlink_to("../models")
    assert [model.name for model in load([tmp_path / "models"]).models] == ["a"]
    (tmp_path / "models" / "b.tflite").symlink_to("gone.tflite")
    with pytest.raises(UsageError, match=r"a link to gone\.tflite"):
        load([tmp_path / "models"])
