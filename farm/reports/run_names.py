"""Finding runs by the names that people know: a number, a commit, a date, or a word."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta

from farm.records.errors import UsageError
from farm.records.runs import Run
from farm.store import Store, runs

_LATEST, _PREVIOUS = "latest", "previous"
# A confirmation is a part of its night, and a replay repeats one case of another run.
_PASSED_OVER = ("confirm", "replay")
_NIGHTS = ("nightly", "import")
_SHORTEST_COMMIT = 4
_DAYS_AGO = {"today": 0, "yesterday": 1}


def resolve(store: Store, names: Sequence[str]) -> list[Run]:
    """The run for each of one or two names. With no name, the latest run."""
    known = runs.newest_first(store)
    words = [name.strip().lower() for name in names] or [_LATEST]
    if not known and not all(word.isdecimal() for word in words):
        raise UsageError(f"{store.name} has no runs yet. Measure something with `farm run` first.")
    options = [_candidates(store, known, _LATEST if w == _PREVIOUS else w) for w in words]
    # A commit or a day may have runs of several suites. Two that can be compared are preferred.
    shared = set.intersection(*({run.suite for run in some} for some in options))
    found = [
        some[0] if word in (_LATEST, _PREVIOUS) else min(some, key=lambda r: r.suite not in shared)
        for word, some in zip(words, options, strict=True)
    ]
    if _PREVIOUS in words:
        at = words.index(_PREVIOUS)
        found[at] = _before(known, found[at - 1])
    return found


def _candidates(store: Store, known: Sequence[Run], word: str) -> list[Run]:
    """The runs that a name can mean, the likeliest first."""
    if word.isdecimal() and (numbered := [run for run in known if run.id == int(word)]):
        return numbered
    main = [run for run in known if run.kind not in _PASSED_OVER] or list(known)
    if word == _LATEST:
        return main[:1]
    if day := _day(word):
        found = [run for run in main if run.started_at.date() == day]
        problem = f"no run that began on {day}, by UTC"
    else:
        found = _of_commit(main, word)
        problem = f"no run {word}" if word.isdecimal() else f"no run of a commit {word!r}"
    if not found:
        raise UsageError(
            f"{store.name} has {problem}. Name a run by its number, its commit, a date such as "
            f"2026-03-20, `{_LATEST}` or `{_PREVIOUS}`; `farm report --site` lists them."
        )
    return sorted(found, key=lambda run: run.kind not in _NIGHTS)


def _day(word: str) -> date | None:
    if word in _DAYS_AGO:
        return datetime.now(UTC).date() - timedelta(days=_DAYS_AGO[word])
    if not (parts := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", word)):
        return None
    try:
        return date(*map(int, parts.groups()))
    except ValueError:
        raise UsageError(f"{word} is not a date. Write the year, the month and the day.") from None


def _of_commit(known: Sequence[Run], word: str) -> list[Run]:
    """The runs whose commit is this one. Either may be a hash that is cut short."""

    def fits(commit: str) -> bool:
        short, long = sorted((commit, word), key=len)
        is_hash = len(short) >= _SHORTEST_COMMIT and re.fullmatch("[0-9a-f]+", long)
        return short == long or bool(is_hash and long.startswith(short))

    found = [
        (run, commit) for run in known if fits(commit := (run.commit or "").lower()) and commit
    ]
    commits = sorted({commit for _, commit in found}, key=len)
    if not all(commits[-1].startswith(commit) for commit in commits):
        listed = ", ".join(sorted(commit[:12] for commit in commits)[:5])
        raise UsageError(f"{word} is the start of several commits: {listed}. Give more of it.")
    return [run for run, _ in found]


def _before(known: Sequence[Run], run: Run) -> Run:
    """The last run before this one of the same kind, and of the same suite if there is one."""
    kinds = _NIGHTS if run.kind in _NIGHTS else (run.kind,)
    earlier = [one for one in known[known.index(run) + 1 :] if one.kind in kinds]
    if not earlier:
        raise UsageError(f"No {run.kind} run comes before run {run.id}. Name one by its number.")
    return min(earlier, key=lambda one: one.suite != run.suite)
