"""Sending a night's news to the owners of its models, through Apprise.

The URLs are secrets. No note holds one, the database keeps only their hashes as recipients, and
Apprise's log, which can quote them, is switched off.
"""

import hashlib
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from farm.notify import news
from farm.records.errors import nearest
from farm.records.incidents import Incident
from farm.records.runs import Outcome
from farm.records.suites import Suite
from farm.store import Store, announcements, incidents, runs

DEFAULT = "default"
# Chat services take these for mentions, such as @everyone and <!channel>.
_MENTION = re.compile(r"(?<![^\s(])@(?=\w)|<(?=[!@#])")


def announce(store: Store, run_id: int, suite: Suite, reports: Path | None) -> list[str]:
    """Tell each owner what is new to them. Returns notes on whatever could not be sent.

    What could not be sent is tried again by the next run.
    """
    if not suite.notify:
        return []
    outcome = runs.outcome(store, run_id, profiles=False)
    owners_by_url, notes = _addresses(suite)
    for url, owners in owners_by_url.items():
        if problem := _tell(store, outcome, suite, url, owners, _link(suite, run_id, reports)):
            notes.append(f"The message for {' and '.join(sorted(owners))} was not sent: {problem}.")
    return [*notes, *_unmatched(suite)]


def announce_failure(suite: Suite, commit: str | None, reason: str) -> None:
    """Tell everyone of a night that could not even begin."""
    lines = ["Verdict: none, since no case ran.", f"Cause: {reason}"]
    body = "\n".join([*lines, f"Commit: {commit}"] if commit else lines)
    for url in _addresses(suite)[0]:
        _send(url, f"farm: nothing of {suite.name} ran", body)


def _addresses(suite: Suite) -> tuple[dict[str, set[str]], list[str]]:
    """The owners that each URL stands for, and a note on each variable that is not set."""
    found, notes = defaultdict(set), []
    for owner, entries in suite.notify.items():
        for entry in entries:
            name = entry[1:].strip("{}") if entry.startswith("$") else None
            if urls := os.environ.get(name, "").split() if name else [entry]:
                for url in urls:
                    found[url].add(owner.casefold())
            else:
                notes.append(f"{owner} cannot be told anything: ${name} is not set.")
    return found, notes


def _unmatched(suite: Suite) -> Iterator[str]:
    listed = {owner.casefold() for owner in suite.notify}
    owners = {(model.owner or DEFAULT).casefold() for model in suite.models}
    for owner in sorted(listed - owners - {DEFAULT}):
        yield f"[notify] lists {owner}, who owns no model. {nearest(owner, owners)}"
    if DEFAULT not in listed and (untold := sorted(owners - listed)):
        whose = "models without an owner" if untold == [DEFAULT] else f"the models of {untold[0]}"
        yield f"Nobody is told about {whose}. Add them, or `default`, to [notify]."


def _tell(
    store: Store, outcome: Outcome, suite: Suite, url: str, owners: set[str], link: str
) -> str:
    """Send one recipient's message, if there is anything new. Returns what went wrong."""
    recipient = hashlib.sha256(url.encode()).hexdigest()[:16]
    told = announcements.told(store, recipient)
    listed = {owner.casefold() for owner in suite.notify}
    by_model = {model.name: (model.owner or DEFAULT).casefold() for model in suite.models}
    models = {
        name
        for name, owner in by_model.items()
        if (owner if owner in listed else DEFAULT) in owners
    }

    def concerns(incident: Incident) -> bool:
        """A device's trouble is also for whoever looks after the whole farm."""
        own = any(change.key.model in models for change in incident.changes)
        return own or (incident.cause == "device" and DEFAULT in owners)

    tonight = [one for one in outcome.incidents if one.state == "open" and concerns(one)]
    closed = [one for one in incidents.listed(store, "closed") if f"incident {one.id}" in told]
    own = [result for result in outcome.heads if result.key.model in models]
    states = {one.subject: one for one in news.of_night(outcome, own, [*tonight, *closed])}
    began = {subject for subject, one in states.items() if one.trouble} - told
    ended = {subject for subject, one in states.items() if not one.trouble} & told
    # The subjects are marked first, so that a crash can lose a message but never repeat one.
    began, ended = announcements.change(store, recipient, began, ended)
    fresh = [one for subject, one in states.items() if subject in began | ended and one.text]
    if problem := _send(url, *news.message(outcome, fresh, link)) if fresh else _check(url):
        announcements.change(store, recipient, ended, began)
    return problem


def _link(suite: Suite, run_id: int, reports: Path | None) -> str:
    page = f"runs/{run_id}/index.html"
    if suite.history.report_url:
        return f"{os.path.expandvars(suite.history.report_url).rstrip('/')}/{page}"
    return (reports / page).absolute().as_uri() if reports else f"`farm report {run_id}` writes it"


def _check(url: str) -> str:
    """What is wrong with a URL. A quiet night must not hide that nobody could be told."""
    import apprise  # Slow to import, and most runs tell nobody.

    logging.getLogger("apprise").disabled = True
    return "" if apprise.Apprise().add(url) else "its URL is not one that Apprise knows"


def _send(url: str, title: str, body: str) -> str:
    """Send one message. Returns what went wrong, or nothing."""
    import apprise

    if problem := _check(url):
        return problem
    title, body = (_MENTION.sub("\\g<0>\N{WORD JOINER}", text) for text in (title, body))
    sent = apprise.Apprise(url).notify(body, title, body_format=apprise.NotifyFormat.TEXT)
    return "" if sent else "the service could not be reached, or refused it"
