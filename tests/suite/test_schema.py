import json
import re
import tomllib

import pytest
from click.testing import CliRunner
from jsonschema import Draft202012Validator

from farm.cli import main
from tests.support import ROOT


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(CliRunner().invoke(main, ["schema"]).stdout)
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def faults(validator, text):
    """An editor gives TOML's dates to the schema as text."""
    document = json.loads(json.dumps(tomllib.loads(text), default=str))
    return [error.message for error in validator.iter_errors(document)]


def test_every_suite_in_the_manual_fits(validator):
    pages = [page.read_text() for page in ROOT.glob("docs/**/*.md")]
    suites = [
        one for page in pages for one in re.findall(r"^```toml\n(.*?)^```", page, re.M | re.S)
    ]
    assert len(suites) > 5
    for text in [*suites, (ROOT / "examples/suite.toml").read_text()]:
        assert not faults(validator, text), text


@pytest.mark.parametrize(
    "text",
    [
        'model = "a.tflite"\ndelegate = "gpu"\ndevice = "host"\nruntime = "litert:1.4.1"',
        'runtimes = { old = "litert:1.4.0", new = { source = "a.aar", api = "classic" } }',
        'runtimes = ["a.so", { source = "b.so", label = "b" }]\ndevices = { android = 14 }',
        'models = [{ path = "a", inputs = "a.png" }]\nvariants.half = "gpu-fp16"\nsteady.pin = [4]',
    ],
)
def test_short_forms_fit(validator, text):
    assert not faults(validator, text)


@pytest.mark.parametrize(
    "text",
    [
        'delgates = ["cpu"]',
        '[[models]]\nname = "no path"',
        '[[models]]\npath = "a"\ninputs = { tensors.x.resize = "zoom" }',
        "measure.launches = 0",
        "measure.launches = true",
        'variants.mine.kind = "tpu"',
        '[[expect]]\nmodel = "a"',
    ],
)
def test_mistakes_do_not_fit(validator, text):
    assert faults(validator, text)


def test_keys_have_the_manuals_text_and_their_default(validator):
    launches = validator.schema["$defs"]["Sizing"]["properties"]["launches"]
    assert launches["default"] == 5 and "timed launches" in launches["description"]
