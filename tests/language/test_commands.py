"""Language models through the commands, with LiteRT-LM's real library."""

import json
import shutil
from pathlib import Path

import pytest

from tests import libraries
from tests.language import parts
from tests.workflows.planted import invoke

QUICK = ("--launches", 1, "--iterations", 1, "--set", "measure.warmup_s=0.001", "--json")
HOST = ("--device", "host", *QUICK)
DAYS = "Name the days. Monday"
RATES = {"first_token_ms", "prefill_tokens_per_s", "decode_tokens_per_s"}


def suite(model, name="farm.toml", more="", runtime=None, **variants):
    """Each variant is given as its kind and its environment."""
    lines = [f"delegates = {json.dumps(list(variants))}"]
    lines += [f"runtime = '{runtime}'"] if runtime else []
    for variant, (kind, env) in variants.items():
        lines.append(f"variants.{variant}.kind = '{kind}'")
        lines += (f"variants.{variant}.env.{key} = '{value}'" for key, value in env.items())
    lines += ["[[models]]", f"path = '{model}'", f"prompts = ['{DAYS}']", "prompt_tokens = [16]"]
    Path(name).write_text("\n".join([*lines, "decode_tokens = 4", more]))
    return name


def by_delegate(done):
    return {one["delegate"]: one for one in done.json["results"]}


def verdicts(done):
    return [(one["status"], one["accuracy"]) for one in done.json["results"]]


@pytest.mark.slow
def test_the_cpu_matches_and_nothing_is_written_beside_the_model(tiny):
    Path("models").mkdir()
    shutil.copy(tiny, "models")
    Path("farm.toml").write_text("""
        models = ["models"]
        delegates = ["cpu", "cached"]
        variants.cached = { kind = "cpu", kernel_cache = true }
        budgets = [{ delegate = "cached", min = { decode_tokens_per_s = 1e9 } }]
    """)
    done = invoke("run", "farm.toml", *HOST)
    assert (done.code, verdicts(done)) == (1, [("ok", "match")] * 2), done
    plain, cached = done.json["results"]
    assert plain["metrics"].keys() >= RATES | {"load_ms", "peak_memory_mb"}
    assert plain["texts"][0]["device_text"].startswith(" four five six")
    assert (plain["findings"], cached["findings"]) == ([], ["over budget"])
    assert "cold caches" in plain["message"] and "warm caches" in cached["message"]
    assert [path.name for path in Path("models").iterdir()] == [tiny.name]


@pytest.mark.slow
def test_real_gpu_kernels_match(tiny):
    done = invoke("run", suite(tiny, gpu=("gpu", libraries.software_vulkan())), *HOST)
    assert verdicts(done) == [("ok", "match")], done
    (result,) = done.json["results"]
    assert result["metrics"]["delegated_percent"]["value"] == 100
    assert "SwiftShader" in result["delegation"]["driver"]
    assert result["texts"][0]["max_error"] > 0


@pytest.mark.slow
def test_faults_of_a_back_end_are_told(tiny):
    wrong = parts.with_rows_swapped(tiny, Path("wrong.litertlm").absolute(), 3)
    variants = {
        "wrong": ("cpu", {"OTHER_MODEL": wrong}),
        "gpu": ("gpu", {"ONLY_CPU": 1}),
        "silent": ("gpu", {"ONLY_CPU": 1, "SILENT": 1}),
        "npu": ("npu", {}),
        "starved": ("cpu", {"NO_MEMORY": 1}),
    }
    done = invoke("run", suite(tiny, runtime=parts.stand_in(), **variants), *HOST)
    found = by_delegate(done)
    assert {name: (one["status"], one["accuracy"]) for name, one in found.items()} == {
        "wrong": ("ok", "mismatch"),
        "gpu": ("fallback", "match"),
        "silent": ("undisclosed", "match"),
        "npu": ("fallback", "match"),
        "starved": ("crashed", None),
    }, done
    assert "too little memory" in found["starved"]["message"]
    assert "NPU" in found["npu"]["message"] and "NPU" not in found["gpu"]["message"]
    page = Path(done.json["report"]).read_text()
    assert "where the desktop&#39;s choice was firm" in page
    assert found["wrong"]["texts"][0]["device_text"][-20:] in page


@pytest.mark.slow
def test_slower_decoding_fails_a_check(tiny):
    base, head = (
        suite(tiny, f"{name}.toml", runtime=parts.stand_in(), cpu=("cpu", {"DECODE_MS": ms}))
        for name, ms in (("base", 0), ("head", 400))
    )
    # Only the decode rate can decide, however busy the machine is.
    others = ("latency_ms", "load_ms", "prefill_tokens_per_s")
    done = invoke("check", base, head, *HOST, *(f"--set=thresholds.{name}=off" for name in others))
    (result,) = done.json["results"]
    found = [(one["kind"], one["metric"]) for one in result["finding_details"]]
    assert (done.code, found) == (1, [("regressed", "decode_tokens_per_s")]), done
    assert result["metrics"]["decode_tokens_per_s"]["change_percent"] < -50


@pytest.mark.slow
def test_a_model_whose_weights_became_zero_fails_a_check(tiny):
    dead = Path(tiny.name)
    parts.changed(tiny, dead, lambda matrices: [one.fill(0) for one in matrices])
    done = invoke("check", tiny, dead, "--delegate", "cpu", "--max-launches", 1, *HOST)
    (result,) = done.json["results"]
    found = [one["kind"] for one in result["finding_details"]]
    assert (done.code, result["accuracy"], found) == (1, "inconclusive", ["constant"]), done


@pytest.mark.slow
def test_a_sustained_launch_has_the_rates(tiny):
    done = invoke(
        "run", suite(tiny, more="sustain = 1", cpu=("cpu", {})), "--device=host", "--json"
    )
    _, sustained = done.json["results"]
    assert sustained["metrics"].keys() >= RATES | {"sustained_ms"}, done


@pytest.mark.slow
def test_compare_gives_perplexity_and_agreement_on_a_teams_text(tiny):
    coarse = parts.coarser(tiny, Path("coarse.litertlm"), bits=1)
    counted = "Count to twenty. one two three four five six seven eight nine ten eleven twelve"
    texts = [counted.rsplit(maxsplit=cut)[0] for cut in range(11)]
    Path("own.json").write_text(json.dumps(texts))
    options = ("--dataset", "own.json", "--prompt", DAYS, "--delegate", "cpu", "--max-launches", 1)
    done = invoke("compare", tiny, coarse, *options, *HOST)
    first, second = (done.results[name]["metrics"] for name in ("tiny", "coarse"))
    assert second["perplexity"]["value"] > 1.05 * first["perplexity"]["value"]
    assert second["perplexity"]["verdict"] == "worse", done
    assert second["agreement_percent"]["value"] < first["agreement_percent"]["value"] == 100
    assert [one["model"] for one in done.json["recommendations"]] == ["tiny"]


@pytest.mark.slow
def test_a_phone_runs_it_and_one_with_a_full_disk_stays_in_service(tiny, farm, lab):
    roomy, full = lab.add("x86_64"), lab.add("x86_64", disk_mb=20)
    given = suite(tiny, runtime=parts.library(), cpu=("cpu", {}))
    done = farm("run", given, *QUICK, prefix=lab.prefix)
    found = {one["device"]: one for one in done.json["results"]}
    assert (found[roomy.serial]["status"], found[roomy.serial]["accuracy"]) == ("ok", "match"), done
    assert found[full.serial]["not_run"] == "full"
    assert "Free some space" in found[full.serial]["message"]
    assert "quarantined" not in farm("devices", prefix=lab.prefix).stdout


def test_inspect_gives_the_context(tiny):
    assert invoke("inspect", tiny, "--json").json["context_tokens"] == 512
