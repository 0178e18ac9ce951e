"""Triage: accepting an incident, and taking that back."""

from farm.records.errors import UsageError
from farm.records.incidents import NOTE_PLACEHOLDER, Incident
from farm.store import Store, incidents


def accept(store: Store, incident_id: int, note: str) -> Incident:
    """Make an incident's latest results the baseline, and excuse its failures while they last."""
    if note.strip(" \"'") == NOTE_PLACEHOLDER:
        raise UsageError(
            f"{NOTE_PLACEHOLDER} only marks the place for your reason, so nothing was accepted. "
            'Write the reason there, such as --note "The larger model is worth it".'
        )
    incident = incidents.get(store, incident_id)
    if incident.state == "closed":
        raise UsageError(
            f"Incident {incident_id} closed by itself in run {incident.closed_run}, so there is "
            "nothing to accept. `farm changes` lists the open ones."
        )
    incidents.set_state(store, incident_id, "accepted", note or incident.note)
    return incidents.get(store, incident_id)


def undo(store: Store, incident_id: int) -> Incident:
    """The incident is open again, and the level from before it is the baseline."""
    incident = incidents.get(store, incident_id)
    if incident.state != "accepted":
        raise UsageError(
            f"Incident {incident_id} is {incident.state}, not accepted: there is nothing to undo."
        )
    incidents.set_state(store, incident_id, "open", "")
    return incidents.get(store, incident_id)
