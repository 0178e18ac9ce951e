"""What a reader finds in the rows of a report about awkward runs, in a real browser."""

import re
import shlex
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from farm.measuring import judging
from farm.models import reference, workloads
from farm.policy.rules import Rules
from farm.records.findings import BudgetCheck
from farm.records.models import InputSet
from farm.records.results import NotRun
from farm.reports import document, html, markdown
from farm.store import incidents, results, runs, tensors
from farm.workflows.demo import networks
from farm.workflows.run.replays import attach_baseline
from tests import builders
from tests.reports import scenes
from tests.reports.browser import open_case, row, rows
from tests.reports.scenes import assessed, record, result
from tests.results import speed

HOT = NotRun("unsteady", "It stayed at thermal status 3 for 10 minutes.")


def night_with_losses(store, **lost):
    """Twelve cases on each of these devices, of which so many are lost to heat."""
    found = [
        result(f"m{at}", latency_ms=None, device=device, not_run=HOT)
        if at < amount
        else result(f"m{at}", device=device)
        for device, amount in lost.items()
        for at in range(12)
    ]
    record(store, found, phones={device: scenes.PHONES[device] for device in lost})


@pytest.mark.parametrize(
    "lost",
    [
        {"b": 12, "a": 7},
        pytest.param({"a": 12, "b": 12}, marks=pytest.mark.slow),
        pytest.param({"a": 7}, marks=pytest.mark.slow),
    ],
    ids=["worst first", "all too hot", "a farm of one"],
)
def test_a_phone_that_lost_cases_is_flagged_with_the_reason_and_advice(
    store, tmp_path, visit, lost
):
    night_with_losses(store, **lost)
    page = visit(html.write_run(store, 1, tmp_path))
    page.get_by_role("link", name="What to do about").click()
    states = page.locator("#farm tbody .why")
    expect(states.first).to_be_in_viewport()
    expect(states).to_contain_text(
        [
            f"It lost {amount} of 12 cases in this run. {HOT.detail} See that it has air"
            for amount in lost.values()
        ]
    )
    expect(rows(page, "farm")).to_contain_text([device.upper() for device in lost])
    expect(states.locator(".badge.good")).to_have_count(0)


@pytest.mark.slow
def test_no_delegate_wins_while_others_were_skipped(store, tmp_path, visit):
    varied = assessed(result(delegate="variant", latency_ms=18), result(delegate="variant"))
    skipped = result(delegate="xnnpack", latency_ms=None, status="ok", skipped=True)
    record(store, [*varied, skipped], kind="check")
    page = visit(html.write_run(store, 1, tmp_path))
    expect(page.locator(".answer")).to_have_text("No winner: this run did not measure xnnpack.")
    expect(page.locator(".fastest")).to_have_count(0)
    assert document.of_outcome(runs.outcome(store, 1), None)["fastest"] == []


@pytest.mark.slow
def test_a_winner_that_is_wrong_on_another_signature_has_a_warning(store, tmp_path, visit):
    found = [result(signature=name) for name in ("encode", "decode")]
    found.append(result("net", "gpu", 2, signature="encode"))
    found.append(result("net", "gpu", 2, signature="decode", verdict="mismatch"))
    record(store, found)
    page = visit(html.write_run(store, 1, tmp_path))
    warning = row(page, "delegates", "encode").locator(".answer .warning")
    expect(warning).to_have_text("Warning: gpu is wrong on decode, in the same file.")


def test_what_fails_a_check_stands_out_with_its_reason_first(store, tmp_path, visit):
    allowed = Rules(may_be_slower=True)
    limited = replace(allowed, budgets=(BudgetCheck("latency_ms", "max", 12),))
    same, wrong = speed("same", 0, -1, 1, 5), result("known", verdict="mismatch")
    found = [
        *assessed(result("allowed", latency_ms=30), result("allowed"), allowed, slower(200)),
        *assessed(wrong, wrong, allowed, same),
        *assessed(result("steady"), result("steady"), allowed, same),
        *assessed(result("costly", latency_ms=15), result("costly"), limited, slower(50)),
    ]
    record(store, found, kind="check")
    page = visit(html.write_run(store, 1, tmp_path), "#changes")
    names = ("allowed", "known", "steady", "costly")
    table = markdown.render(runs.outcome(store, 1))
    order = sorted(names, key=lambda name: table.index(f"<code>{name}<"))
    expect(rows(page, "changes").locator("a")).to_have_text(order)
    failing = page.locator("#changes tr.fails")
    expect(failing.locator("th a")).to_have_text([order[0]])
    expect(failing.locator(".why p")).to_have_text(
        re.compile(r"^Over budget: latency is 15.0 ms, over its budget of 12 ms\.")
    )
    for name, excuse in {"allowed": "This slowdown is allowed.", "known": "Not new: the"}.items():
        why = row(page, "changes", name).locator(".why")
        expect(why.locator(".mark")).to_have_text("excused")
        expect(why.locator("p")).to_contain_text(excuse)
        expect(why.locator(".badge.bad")).to_have_count(0)
    expect(row(page, "changes", "known").locator(".badge")).to_have_text(["mismatch", "same speed"])
    expect(page.locator("#delegates .cell.bad")).to_have_count(1)
    cut_off = "(all) => all.filter((one) => one.scrollHeight > one.clientHeight).length"
    assert page.locator("#changes .why p").evaluate_all(cut_off) == 0


def slower(percent):
    return speed("slower", percent, percent - 2, percent + 2, 5)


def test_two_runs_tell_what_changed_and_whether_it_is_new_old_or_mended(store, tmp_path, visit):
    crashed = result("always", latency_ms=None, status="crashed", model_sha256="1" * 64)
    record(store, [crashed, result("broken"), result("tuned")])
    broken = result("broken", latency_ms=2, verdict="mismatch", model_sha256="9" * 64)
    tuned = result("tuned", latency_ms=68.9)
    record(store, [crashed, broken, tuned], 1, options={"tuned": {"threads": 4}})

    page = visit(html.write_comparison(store, (1, 2), tmp_path))
    expect(rows(page, "changes").locator("a")).to_have_text(["broken", "tuned", "always"])
    expect(page.locator("#changes .mark")).to_have_text(["new", "new", "old"])
    expect(page.locator(".verdict")).to_contain_text("Failures: 2 new, 1 old.")
    expect(page.locator("#changes .why")).to_contain_text(
        ["Changed: model.", "Changed: options (threads 1 → 4).", "options and system are the same"]
    )
    expect(row(page, "changes", "tuned")).to_contain_text("+589.0%")

    page = visit(html.write_comparison(store, (2, 1), tmp_path))
    mended = row(page, "changes", "broken")
    expect(mended.locator(".why")).to_have_text("mended In run 2: mismatch. Changed: model.")
    expect(mended.locator("s")).to_have_text("2.00")
    expect(mended).not_to_contain_text("%")


@pytest.mark.slow
def test_two_runs_leave_out_what_the_heads_own_check_found(store, tmp_path, visit):
    record(store, [result()])
    older = result(latency_ms=5, model_sha256="9" * 64)
    record(store, assessed(result(), older, latency=slower(100), output_change=119.0), kind="check")
    expect(visit(html.write_run(store, 2, tmp_path)).locator("#changes")).to_contain_text("119%")
    page = visit(html.write_comparison(store, (1, 2), tmp_path))
    expect(page.locator(".verdict h1")).to_have_text("Nothing looks worse")
    assert not re.search(r"119%|100\.0%|moved", page.locator("main").text_content())


def slowed_night(store):
    """A good night, and one that is 24% slower with an incident. Returns the slow result."""
    (good,) = record(store, [result()], commit="600d" * 3)
    (slow,) = record(store, [result(latency_ms=12.4, speed=slower(24))], 1, commit="bad0" * 3)
    found = replace(slow.assessment, baseline_id=good.id, baseline=good.values)
    results.save_assessments(store, [slow := replace(slow, assessment=found)])
    scenes.add_incident(store, slow, "Slower", night=1)
    return slow


@pytest.mark.slow
def test_a_replay_is_shown_against_its_baseline(store, tmp_path, visit):
    slow = slowed_night(store)
    record(store, [result(latency_ms=12.5)], 2, kind="replay")
    attach_baseline(store, slow, 3)
    page = visit(html.write_run(store, 3, tmp_path))
    expect(page.locator(".verdict")).to_contain_text(re.compile("Replay 3 against run 1.*", re.S))
    expect(page.locator(".verdict h1")).to_have_text("1 case looks worse")
    expect(page.locator("#changes tbody .figure").first).to_have_text("10.0 → 12.5 ms")


@pytest.mark.slow
def test_a_case_keeps_one_baseline_after_its_incident_is_accepted(store, tmp_path, visit):
    slowed_night(store)
    incidents.set_state(store, 1, "accepted", "It is worth it.")
    record(store, [result(latency_ms=12.4)], 2)
    case = open_case(visit(html.write_run(store, 2, tmp_path)), "net", "cpu")
    expect(case.locator(".eyebrow")).to_have_text(
        "Run 2 · suite · 2026-03-02 02:00 UTC · commit bad0bad0bad0"
    )
    expect(case.locator(".tiles")).to_contain_text("Against run 1+24.0% was 10.0 ms")
    expect(case.get_by_role("group", name="Operators")).to_contain_text(
        "run 1CONV_2D11.2 ms9.00 ms"
    )
    assert set(re.findall(r"run \d", case.locator(".tiles").text_content())) == {"run 1"}


@pytest.mark.slow
def test_an_incident_names_its_commits_and_phones_and_asks_for_a_reason(
    store, tmp_path, visit, farm
):
    def cases(latency_ms):
        return [result(f"m{at}", "cpu", latency_ms, "ab"[at // 11]) for at in range(14)]

    good = record(store, cases(10), commit="600d" * 3)
    slow = record(store, cases(13), 1, commit="bad0" * 3)
    scenes.add_incident(store, slow, "Slower", night=1, good=good[0])
    page = visit(html.write_run(store, 2, tmp_path))
    origin = page.locator(".incident .origin")
    expect(origin).to_be_in_viewport()
    expect(origin).to_have_text(
        "On A (11), B (3). Good at commit 600d600d600d, bad at bad0bad0bad0."
    )
    pasted = shlex.split(page.locator(".incident .command code").text_content())
    refused = farm(*pasted[1:])
    assert refused.code == 2 and "only marks the place for your reason" in refused.stderr
    assert incidents.get(store, 1).state == "open"


@pytest.mark.slow
def test_a_classifiers_headline_is_of_one_sample_and_nan_has_no_top_class(store, tmp_path, visit):
    model = builders.model(networks.classifier(networks.Net(), size=16, depth=1))
    workload = workloads.workload(model, workloads.calls(model)[0], InputSet())
    right = reference.run(workload, "xnnpack").outputs
    scores = [sample[0].data for sample in right]
    faults = {
        "mixed": (scores[0][:, ::-1], scores[1], scores[2] * 50),
        "void": [one * np.nan for one in scores],
    }
    for name, wrong in faults.items():
        outputs = [(replace(right[0][0], data=data),) for data in wrong]
        accuracy = judging.judge_outputs(workload, judging.Terms(), outputs).accuracy
        (stored,) = record(store, [result(name, accuracy=accuracy)])
        tensors.save(store, stored.id, {"reference": right, "device": outputs})
    case = open_case(visit(html.write_run(store, 1, tmp_path)), "mixed", "cpu")
    expect(case.locator(".finding")).to_contain_text(
        re.compile(r"Sample 3 of 3: Output 'scores' .* Sample 1 of 3: The top class is \d+, not")
    )
    expect(case.locator("h3", has_text="Top classes")).to_have_text("Top classes sample 1")
    case = open_case(visit(html.write_run(store, 2, tmp_path)), "void", "cpu")
    expect(case.locator(".finding")).to_contain_text("no top class: all of its scores are NaN")
    expect(case.get_by_role("table", name="Device")).to_contain_text("None: every score is NaN.")
