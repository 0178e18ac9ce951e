"""Telling a Slack-compatible webhook of new incidents.

Its URL is a secret. Errors of HTTP libraries quote it, so none of their text is passed on.
"""

import html
import os
from collections.abc import Sequence

from farm.records.incidents import HistorySettings, Incident
from farm.records.runs import Run
from farm.reports import units
from farm.store import Store, incidents

_TIMEOUT_S = 10
_MOST_LISTED = 20


def announce(store: Store, run: Run, settings: HistorySettings) -> list[str]:
    """Tell the webhook of new incidents. A failure gives a note, and the next run retries."""
    if not settings.webhook or not (new := incidents.unannounced(store, run.id)):
        return []
    if problem := _post(settings.webhook, payload(run, new)):
        return [f"The webhook was not told of {units.count(len(new), 'incident')}: {problem}."]
    incidents.mark_announced(store, [incident.id for incident in new])
    return []


def payload(run: Run, new: Sequence[Incident]) -> dict[str, object]:
    lines = [f"farm: {units.count(len(new), 'new incident')} in run {run.id} of {run.suite}"]
    lines += [f"Incident {incident.id}: {incident.title}" for incident in new[:_MOST_LISTED]]
    if len(new) > _MOST_LISTED:
        lines.append(f"And {len(new) - _MOST_LISTED} more; see `farm changes`.")
    # Slack takes <...> for a link or a mention, such as <!channel>, even without markdown.
    return {"text": html.escape("\n".join(lines), quote=False), "mrkdwn": False}


def _post(setting: str, content: dict[str, object]) -> str:
    """What went wrong, or nothing."""
    import requests  # slow to import, and most nights have nothing to tell

    url = os.environ.get(setting[1:].strip("{}"), "") if setting.startswith("$") else setting
    if not url:
        return "the environment variable that history.webhook names is not set"
    try:
        response = requests.post(url, json=content, timeout=_TIMEOUT_S, allow_redirects=False)
    except ValueError:
        return "history.webhook is not an http or https URL"
    except requests.RequestException as error:
        return f"it could not be reached ({type(error).__name__})"
    return "" if response.status_code < 300 else f"it answered HTTP {response.status_code}"
