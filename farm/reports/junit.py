"""A run as JUnit XML: a test suite for each device, and a test for each case."""

from collections import defaultdict
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from farm.records.metrics import METRICS
from farm.records.results import Result
from farm.records.runs import Outcome
from farm.reports import verdicts, wording

_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render(outcome: Outcome) -> str:
    """A finding is a failure, and a case without a verdict is an error.

    The document has one of the two exactly when the run's exit code is not 0.
    """
    root = Element("testsuites", name=_text(f"farm {outcome.run.kind}: {outcome.run.suite}"))
    by_device = defaultdict(list)
    for result in outcome.heads:
        by_device[result.key.device].append(result)
    for device, results in by_device.items():
        serial = _text(outcome.devices[device].serial)
        suite = SubElement(root, "testsuite", name=serial)
        suite.extend(_test(result, serial) for result in results)

    code, reason = outcome.verdict
    tag = "failure" if code == 1 else "error"
    if code and root.find(f".//{tag}") is None:
        # The cause lies in no single case: an open incident, say, or that nothing was `ok`.
        _add_verdict(root, tag, reason)
    return _document(root)


def render_no_verdict(reason: str) -> str:
    """The document of a command that made no run."""
    root = Element("testsuites", name="farm")
    _add_verdict(root, "error", reason)
    return _document(root)


def _add_verdict(root: Element, tag: str, reason: str) -> None:
    suite = SubElement(root, "testsuite", name="farm")
    test = SubElement(suite, "testcase", classname="farm", name="verdict")
    SubElement(test, tag, message=_text(reason))


def _document(root: Element) -> str:
    for group in (root, *root):
        for attribute, counted in _COUNTS.items():
            group.set(attribute, str(len(group.findall(f".//{counted}"))))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _test(result: Result, serial: str) -> Element:
    name = f"{result.key.title} [{result.key.delegate}]"
    test = Element("testcase", classname=serial, name=_text(name))
    summary = wording.summary(result)
    if result.metrics:
        properties = SubElement(test, "properties")
        for metric, value in result.values.items():
            SubElement(properties, "property", name=metric, value=repr(value))
    if tag := _element(result):
        word = verdicts.word(result)
        message = _text(f"{word}: {summary}" if summary else word)
        SubElement(test, tag, message=message).text = message
    if result.metrics:
        figures = (
            f"{METRICS[m].label} {v:.4g} {METRICS[m].unit}" for m, v in result.values.items()
        )
        text = f"Over {result.launches} launches: {', '.join(figures)}. {summary}"
        SubElement(test, "system-out").text = _text(text.strip())
    return test


def _element(result: Result) -> str:
    """The one that a case needs if it did not simply pass."""
    word = verdicts.word(result)
    if (candidacy := result.assessment.candidacy) and word != "not-run":
        return "skipped" if candidacy.objections else ""
    if result.fails:
        return "failure"
    if (word == "not-run" or result.undecided) and not result.assessment.advisory:
        return "error"
    return "skipped" if result.findings or result.skipped or result.status != "ok" else ""


def _text(text: str) -> str:
    """XML cannot hold most control characters, even as escapes."""
    return "".join(c if c.isprintable() else " " for c in text)
