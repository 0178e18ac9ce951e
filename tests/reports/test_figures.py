"""The figures on the pages of the demonstration are those that `farm export` gives.

The host's results in it are really measured, and the phones' are simulated. A figure is right if
it is the exported one, rounded to the digits that are shown.
"""

import json
import re
import subprocess
import sys
from collections import Counter, defaultdict
from decimal import Decimal
from pathlib import Path
from statistics import median

import pytest

from examples import demo
from farm.records.metrics import METRICS

pytestmark = pytest.mark.slow
READER = Path(__file__).with_name("figures.js").read_text()
NUMBER = r"[+−-]?\d[\d,]*(?:\.\d+)?(?:e-?\d+)?"
BY_TITLE = {metric.title: name for name, metric in METRICS.items()}
BY_LABEL = {metric.label: name for name, metric in METRICS.items()}
CASE = ("model", "device", "delegate")


class Exported:
    """The demonstration's site, with what `farm export` says of its database."""

    def __init__(self, folder):
        self.tonight = demo.build(folder)
        self.folder, self.site = folder, self.tonight.parents[2]
        self.results = {one["result"]: one for one in self.farm("export")["results"]}
        self.run = int(self.tonight.parent.name)
        self.check = next(one["run"] for one in self.results.values() if one["side"] == "base")
        self.launches = defaultdict(lambda: defaultdict(list))
        for one in self.farm("export", "--samples")["samples"]:
            self.launches[one["result"]][one["launch"]].append(one)

    def farm(self, *arguments):
        command = [sys.executable, "-m", "farm", *map(str, arguments), "--db", ".farm/farm.db"]
        done = subprocess.run([*command, "--json"], cwd=self.folder, capture_output=True, text=True)
        assert done.returncode in (0, 1), done.stderr
        return json.loads(done.stdout)

    def where(self, like=None, **columns):
        """The results with these values, and of the same case as the result `like`."""
        columns = {name: like[name] for name in CASE if like} | columns
        return [one for one in self.results.values() if columns.items() <= one.items()]

    def nights(self, like):
        found = self.where(like, run_kind="nightly")
        return sorted((one for one in found if one["date"]), key=lambda one: one["date"])

    def medians_ms(self, result):
        launches = self.launches[result["result"]].values()
        return [median(one["latency_ms"] for one in samples) for samples in launches]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    return Exported(tmp_path_factory.mktemp("figures") / "demo")


def numbers(text):
    return [Decimal(one.replace(",", "").replace("−", "-")) for one in re.findall(NUMBER, text)]


def rounds_to(value, shown, slack=0):
    return abs(float(shown) - value) <= slack + 0.5001 * 10 ** shown.as_tuple().exponent


def hold(text, *values):
    """The text has exactly these figures. None stands for one that was not measured."""
    shown, values = numbers(text or ""), [value for value in values if value is not None]
    assert len(shown) == len(values) and all(map(rounds_to, values, shown)), (text, values)


def hold_interval(text, value):
    """The export has no intervals, but each must hold its figure."""
    if ends := numbers(text):
        low, high = ends
        assert (low <= value or rounds_to(value, low)) and (value <= high or rounds_to(value, high))


def percent(after, before):
    return 100 * (after / before - 1)


def read(page, reader):
    """What a function of figures.js finds. No figure on the page may be beyond its reach."""
    found, unread = page.evaluate(f"async () => {{ {READER}; return [await {reader}, unread()]; }}")
    assert unread == []
    return found


def hold_history(exported, like, name, points, label):
    nights = exported.nights(like)
    assert [point["run"] for point in points] == [one["run"] for one in nights], (like, name)
    for point, night in zip(points, nights, strict=True):
        hold(point["values"][label], night[name])
        assert night["commit"][:12] in point["origin"]


def hold_tables(exported, found, run, base_run=None):
    heads = exported.where(run=run, side="head")
    assert {cell["id"] for cell in found["cells"]} <= {one["result"] for one in heads}
    assert found["cells"]
    for cell in found["cells"]:
        result = exported.results[cell["id"]]
        hold(cell["time"], result["latency_ms"])
        if cell["speedup"]:
            (cpu,) = exported.where(result, run=run, side="head", delegate="cpu")
            hold(cell["speedup"], cpu["latency_ms"] / result["latency_ms"])
        for note in cell["notes"]:
            if "delegated" in note:
                hold(note, result["delegated_percent"])
            else:
                hold_interval(note, result["latency_ms"])
        for cost in cell["costs"].split(" · ") if cell["costs"] else ():
            label, figure = re.fullmatch(rf"(.*) ({NUMBER}.*)", cost).groups()
            hold(figure, result[BY_LABEL[label]])
    for change in found["changes"]:
        head = exported.results[change["id"]]
        other = {"run": base_run, "side": "head"} if base_run else {"run": run, "side": "base"}
        before = next((one["latency_ms"] for one in exported.where(head, **other)), None)
        hold(change["times"], before, head["latency_ms"])
        if change["size"] and base_run:  # That of a check comes from pairs, and is not exported.
            hold(change["size"], percent(head["latency_ms"], before))
        if change["size"]:
            hold_interval(change["interval"], float(*numbers(change["size"])))
    states = Counter(one[column] for one in heads for column in ("status", "accuracy"))
    for state in ("crashed", "mismatch", "fallback", "unsupported"):
        hold(found["counts"].get(state, "0"), states[state])
    unmeasured = (int(found["counts"].get(state, "0")) for state in ("not run", "skipped"))
    assert sum(unmeasured) == states["not-run"]


def hold_farm(exported, found, run):
    assert found["phones"]
    for phone in found["phones"]:
        results = exported.where(run=run, device=phone["name"])
        launches = [one[0] for its in results for one in exported.launches[its["result"]].values()]
        heat = max((one["temperature_c"] for one in launches if one["temperature_c"]), default=None)
        left_out = (sum(not one["valid"] for one in launches), len(launches)) if launches else ()
        hold(phone["heat"], heat, *left_out)


def hold_case(exported, result, found):
    tiles = dict(found["tiles"])
    against = re.fullmatch(r"run (\d+)|base|", found["against"])
    other = {"run": int(against[1])} if against[1] else {"run": result["run"], "side": "base"}
    baseline = next(iter(exported.where(result, **other)), None)
    for name in (name for name in METRICS if result[name] is not None):
        if name == "delegated_percent" and result["delegate"] == "cpu":
            continue
        figure, *notes = tiles.pop(METRICS[name].title.removesuffix(" share"))
        hold(figure, result[name])
        for note in notes:
            if note.startswith(f"{found['against']}: "):
                hold(note.partition(": ")[2], baseline[name])
            elif "–" in note:
                hold_interval(note, result[name])
            elif "launch" in note:
                hold(note, result["launches"])
    if compared := tiles.pop(f"Against {found['against']}", None):
        hold(compared[0], percent(result["latency_ms"], baseline["latency_ms"]))
        hold(compared[1], baseline["latency_ms"])
    assert set(tiles) <= {"A/B test", "Change"}
    for terms, room in found["budgets"]:
        hold_room(terms, room, result)
    medians_ms = exported.medians_ms(result)
    assert len(found["launches"]) == len(medians_ms)
    for text, median_ms in zip(found["launches"], medians_ms, strict=True):
        # A launch's median is kept exactly, and its samples to 0.1%.
        (shown,) = numbers(text)
        assert rounds_to(median_ms, shown, 0.001 * median_ms), (text, median_ms)


def hold_room(terms, room, result):
    title, limit = re.match(rf"(.*) at most ({NUMBER})", terms).groups()
    limit = float(*numbers(limit))
    left = limit - result[BY_TITLE[title]]
    hold(room, abs(left), 100 * abs(left) / limit)
    assert ("over" in room) == (left < 0)


def test_the_demonstration_has_real_findings_and_labels_the_rest(exported):
    text = exported.tonight.read_text()
    for words in ("Cause: model", "Cause: device", "2, SQUARE", "Differing"):
        assert words in text
    assert "The timings of budget, flagship, midrange say nothing of a real phone" in text


def test_a_nights_report(exported, visit):
    page = visit(exported.tonight)
    found = read(page, "readRun()")
    hold_tables(exported, found, exported.run)
    hold_farm(exported, found, exported.run)
    assert found["moves"]
    for move in found["moves"]:
        nights = [
            one[BY_LABEL[move["metric"]]] for one in exported.nights(exported.results[move["id"]])
        ]
        before, after = (
            [value for value in nights if value and rounds_to(value, shown)]
            for shown in numbers(move["ends"])
        )
        (size,) = numbers(move["size"])
        assert any(rounds_to(percent(new, old), size) for old in before for new in after), move
    for result in exported.where(run=exported.run):
        case = read(page, f"readCase({result['result']})")
        hold_case(exported, result, case)
        measured = {
            name for one in exported.nights(result) for name in METRICS if one[name] is not None
        }
        assert set(case["history"]) == measured
        for name, points in case["history"].items():
            hold_history(exported, result, name, points, "")


def test_a_checks_report_and_that_of_two_runs(exported, visit):
    page = visit(exported.site / f"runs/{exported.check}/index.html")
    found = read(page, "readRun()")
    hold_tables(exported, found, exported.check)
    hold_farm(exported, found, exported.check)
    for change in found["changes"]:
        hold_case(exported, exported.results[change["id"]], read(page, f"readCase({change['id']})"))

    for base_run in (exported.check - 1, exported.check - 2):  # the host's, and the phones'
        path = Path(exported.farm("report", base_run, "latest")["report"])
        found = read(visit(path), "readRun()")
        assert any(change["size"] for change in found["changes"])
        hold_tables(exported, found, exported.run, base_run)


@pytest.mark.parametrize("model", ["classifier", "classifier_int8", "segmenter"])
def test_a_models_page(exported, visit, model):
    found = read(visit(exported.site / f"models/{model}/index.html"), "readModel()")
    # A device that could not run the model tonight is shown with the last night on which it did.
    nights = [one for one in exported.where(run_kind="nightly", model=model) if one["date"]]
    last = {one["device"]: one["run"] for one in sorted(nights, key=lambda one: one["date"])}
    latest = [exported.where(run=run, model=model, device=name) for name, run in last.items()]
    assert set(found["latest"]) == {str(one["result"]) for own in latest for one in own}
    for result_id, cells in found["latest"].items():
        for title, text in cells.items():
            hold(text, exported.results[int(result_id)][BY_TITLE[title]])
    assert found["choices"]
    for device, delegate, time in found["choices"]:
        (chosen,) = exported.where(run=last[device], model=model, device=device, delegate=delegate)
        hold(time, chosen["latency_ms"])
    assert len(found["charts"]) >= 4 * 5
    for label, points in found["charts"].items():
        device, title = label.split(" · ")
        for delegate in points[-1]["values"]:
            like = {"model": model, "device": device, "delegate": delegate}
            hold_history(exported, like, BY_TITLE[title], points, delegate)
    hold_budgets(exported, found["budgets"])


def hold_budgets(exported, budgets):
    assert budgets
    for budget in budgets:
        result = exported.results[budget["id"]]
        hold_room(budget["terms"], budget["room"], result)
        hold(budget["value"], result[BY_TITLE[budget["terms"].partition(" at ")[0]]])


def test_the_front_page(exported, visit):
    found = read(visit(exported.site / "index.html"), "readFront()")
    hold_budgets(exported, found["budgets"])
    listed = {run: cases for run, cases in found["runs"] if exported.where(run=run)}
    assert len(listed) > 5
    for run, cases in listed.items():
        hold(cases, len(exported.where(run=run, side="head")))


def test_a_replay_leaves_the_site_whole_and_the_night_the_latest(exported, visit):
    (slowed,) = exported.where(run=exported.run, model="classifier", device="host", delegate="cpu")
    replay = exported.farm("run", "--result", slowed["result"])
    (change,) = read(visit(Path(replay["report"])), "readRun()")["changes"]
    baseline = exported.nights(slowed)[0]
    hold(change["times"], baseline["latency_ms"], replay["results"][0]["latency_ms"])
    assert exported.farm("report")["run"] == exported.run
    assert replay["run"] in dict(read(visit(exported.site / "index.html"), "readFront()")["runs"])
