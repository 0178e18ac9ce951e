"""A run as JUnit XML: a test suite for each device, and a test for each case."""

from collections import defaultdict
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from farm.records.results import Result
from farm.records.runs import Outcome
from farm.reports import verdicts

_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render(outcome: Outcome) -> str:
    """A finding is a failure, and a case without a verdict is an error.

    The document has one of the two exactly when the run's exit code is not 0.
    """
    root = Element("testsuites", name=_text(f"farm {outcome.run.kind}: {outcome.run.suite}"))
    by_device = defaultdict(list)
    for result in outcome.heads:
        by_device[result.key.device].append(result)
    gated = outcome.run.kind in ("check", "noise")
    for device, results in by_device.items():
        serial = _text(outcome.devices[device].serial)
        suite = SubElement(root, "testsuite", name=serial)
        suite.extend(_test(result, serial, gated) for result in results)

    code, reason = outcome.verdict
    tag = "failure" if code == 1 else "error"
    if code and root.find(f".//{tag}") is None:
        # The cause lies in no single case: an open incident, say, or that nothing was `ok`.
        suite = SubElement(root, "testsuite", name="farm")
        test = SubElement(suite, "testcase", classname="farm", name="verdict")
        SubElement(test, tag, message=_text(reason))

    for group in (root, *root):
        for attribute, counted in _COUNTS.items():
            group.set(attribute, str(len(group.findall(f".//{counted}"))))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _test(result: Result, serial: str, gated: bool) -> Element:
    name = f"{result.key.title} [{result.key.delegate}]"
    test = Element("testcase", classname=serial, name=_text(name))
    if tag := _element(result, gated):
        word = verdicts.word(result)
        message = _text(f"{word}: {result.summary}" if result.summary else word)
        SubElement(test, tag, message=message).text = message
    if result.latency_ms is not None:
        figures = f"{result.latency_ms:.4g} ms over {result.launches} launches."
        SubElement(test, "system-out").text = _text(f"{figures} {result.summary}".strip())
    return test


def _element(result: Result, gated: bool) -> str:
    """The one that a case needs if it did not simply pass."""
    word = verdicts.word(result)
    if result.fails:
        return "failure"
    if (word == "not-run" or (gated and result.undecided)) and not result.excuse:
        return "error"
    return "skipped" if result.findings or result.skipped or result.status != "ok" else ""


def _text(text: str) -> str:
    """XML cannot hold most control characters, even as escapes."""
    return "".join(c if c.isprintable() else " " for c in text)
