"""Metrics by name, typed findings, a result in parts, fingerprints, and the scope of a series.

The stored JSON is rewritten here with no help from `farm`, whose records will change again.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

Record = dict[str, Any]

_BATCH_ROWS = 2000
_KEY = ("model", "device", "delegate", "signature", "inputs", "runtime", "runner", "conditions")
_VERDICTS = {"same": "same", "slower": "worse", "faster": "better", "inconclusive": "inconclusive"}
_NOT_RUN = {"The deadline passed": "deadline", "The run was cancelled": "cancelled"}
_MEASURED = ("key", "message", "mean_only", "accuracy", "delegation", "outputs", "stage", "signal")
_PROVENANCE = (
    *("model_sha256", "runtime_sha256", "runner_sha256", "inputs_sha256"),
    *("runtime_name", "runtime_version", "api", "build"),
)


def upgrade() -> None:
    _add_tables()
    _add_scope_to_cases()
    for name in ("metrics", "verdicts", "not_run", "not_run_detail", "device_state"):
        op.add_column("results", sa.Column(name, sa.Text()))
    for name in ("constant", "suspect"):
        op.add_column("results", sa.Column(name, sa.Boolean()))
    op.add_column("recipes", sa.Column("fingerprint", sa.Text()))
    _convert_results()
    _convert_reviews()
    _convert_changes()
    op.execute("UPDATE results SET constant = false WHERE accuracy IN ('match', 'mismatch')")
    op.execute("UPDATE results SET suspect = true WHERE speed IN ('slower', 'inconclusive')")
    for speed, verdict in _VERDICTS.items():
        verdicts = sa.text("UPDATE results SET verdicts = :verdicts WHERE speed = :speed")
        op.execute(verdicts.bindparams(verdicts=json.dumps({"latency_ms": verdict}), speed=speed))
    for name in ("load_ms", "peak_memory_bytes", "delegated_share", "speed"):
        op.drop_column("results", name)
    # The suite that has measured a series most often goes on with it. Its path is not known.
    op.execute(
        "INSERT INTO scopes (model, suite) SELECT DISTINCT model, suite FROM ("
        "SELECT case_id, suite, row_number() OVER ("
        "PARTITION BY case_id ORDER BY count(*) DESC, min(runs.id)) AS place "
        "FROM results JOIN runs ON runs.id = run_id WHERE kind = 'nightly' GROUP BY case_id, suite"
        ") AS ranked JOIN cases ON cases.id = case_id WHERE place = 1"
    )


def _add_tables() -> None:
    for name in ("assessments", "explanations"):
        op.create_table(
            name,
            sa.Column("result_id", sa.Integer(), nullable=False, autoincrement=False),
            sa.Column("content", sa.Text(), nullable=False),
            sa.PrimaryKeyConstraint("result_id", name=f"pk_{name}"),
            sa.ForeignKeyConstraint(["result_id"], ["results.id"], name=f"fk_{name}_result_id"),
        )
    op.create_table(
        "scopes",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("suite", sa.Text(), nullable=False),
        sa.Column("place", sa.Text()),
        sa.Column("inputs", sa.Text()),
        sa.PrimaryKeyConstraint("model", "suite", name="pk_scopes"),
    )


def _add_scope_to_cases() -> None:
    if op.get_bind().dialect.name != "sqlite":
        op.add_column("cases", sa.Column("scope", sa.Text(), nullable=False, server_default=""))
        op.drop_constraint("uq_cases_model", "cases")
        op.create_unique_constraint("uq_cases_model", "cases", [*_KEY, "scope"])
        return
    # SQLite changes a constraint only by making the table again, which results refer to meanwhile.
    op.execute("PRAGMA defer_foreign_keys = ON")
    op.execute("CREATE TEMPORARY TABLE old_cases AS SELECT * FROM cases")
    op.drop_table("cases")
    op.create_table(
        "cases",
        sa.Column("id", sa.Integer(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in _KEY),
        sa.Column("scope", sa.Text(), nullable=False, server_default=""),
        sa.PrimaryKeyConstraint("id", name="pk_cases"),
        sa.ForeignKeyConstraint(["device"], ["devices.id"], name="fk_cases_device"),
        sa.UniqueConstraint(*_KEY, "scope", name="uq_cases_model"),
    )
    columns = ", ".join(("id", *_KEY))
    op.execute(f"INSERT INTO cases ({columns}) SELECT {columns} FROM old_cases")
    op.execute("DROP TABLE old_cases")


def _batches(query: str) -> Iterator[list[Any]]:
    """The rows of a query that selects an id as `id`, and takes the last one seen as `:after`."""
    statement, after = sa.text(f"{query} ORDER BY id LIMIT {_BATCH_ROWS}"), 0
    while rows := op.get_bind().execute(statement, {"after": after}).all():
        yield list(rows)
        after = rows[-1].id


def _write(statement: str, rows: list[Record]) -> None:
    if rows:
        op.get_bind().execute(sa.text(statement), rows)


def _convert_results() -> None:
    for rows in _batches(
        "SELECT results.id AS id, kind, status, measured_at, latency_ms, load_ms, "
        "peak_memory_bytes, delegated_share, content FROM results "
        "JOIN runs ON runs.id = run_id LEFT JOIN result_details ON result_id = results.id "
        "WHERE results.id > :after AND (content IS NOT NULL OR "
        "coalesce(load_ms, peak_memory_bytes, delegated_share) IS NOT NULL)"
    ):
        columns, details, assessments, explanations = [], [], [], []
        for row in rows:
            old = json.loads(row.content or "{}")
            metrics = _metrics(row, old)
            values = {name: one["value"] for name, one in metrics.items() if name != "latency_ms"}
            reason = _not_run(row, old)
            columns.append({"id": row.id, "metrics": json.dumps(values), **reason})
            if not old:
                continue
            measured = {name: old[name] for name in (*_MEASURED, "log", "notes") if old.get(name)}
            measured |= {"message": ""} if reason["kind"] else {}
            provenance = {name: old.get(name, "") for name in _PROVENANCE}
            content = {**measured, "metrics": metrics, "provenance": provenance}
            details.append({"id": row.id, "content": json.dumps(content)})
            if assessment := _assessment(row, old):
                assessments.append({"id": row.id, "content": json.dumps(assessment)})
            if old.get("explanation"):
                explanations.append({"id": row.id, "content": json.dumps(old["explanation"])})
        _write(
            "UPDATE results SET metrics = :metrics, not_run = :kind, not_run_detail = :detail "
            "WHERE id = :id",
            columns,
        )
        _write("UPDATE result_details SET content = :content WHERE result_id = :id", details)
        _write("INSERT INTO assessments VALUES (:id, :content)", assessments)
        _write("INSERT INTO explanations VALUES (:id, :content)", explanations)


def _metrics(row: Any, old: Record) -> Record:
    memory, share = row.peak_memory_bytes, row.delegated_share
    values = {
        "latency_ms": row.latency_ms,
        "load_ms": row.load_ms,
        "first_ms": old.get("first_ms"),
        "peak_memory_mb": None if memory is None else memory / 1e6,
        "delegated_percent": None if share is None or row.latency_ms is None else 100 * share,
    }
    found = {name: {"value": value} for name, value in values.items() if value is not None}
    if "latency_ms" in found:
        found["latency_ms"] |= {end: old.get(f"latency_{end}_ms") for end in ("low", "high")}
    return found


def _not_run(row: Any, old: Record) -> Record:
    message = old.get("message", "")
    if row.status != "not-run" or not message:
        return {"kind": None, "detail": None}
    if replaced := re.match(r"After a newer push, it was replaced by run (\d+)", message):
        return {"kind": "replaced", "detail": replaced[1]}
    usual = "unusable" if row.measured_at else "fault"
    kind = next((kind for start, kind in _NOT_RUN.items() if message.startswith(start)), usual)
    return {"kind": kind, "detail": message}


def _comparisons(speed: Record | None) -> Record:
    if not speed:
        return {}
    figures = {
        name: speed.get(f"{name}_percent") for name in ("change", "low", "high", "threshold")
    }
    details = {"pairs": speed.get("pairs", 0), "message": speed.get("message", "")}
    return {"latency_ms": {"verdict": _VERDICTS[speed["verdict"]], **figures, **details}}


def _assessment(row: Any, old: Record) -> Record:
    speed = old.get("speed") or {}
    findings: list[Record] = [{"kind": row.status}] if row.status in ("crashed", "timeout") else []
    if (old.get("accuracy") or {}).get("verdict") == "mismatch":
        findings.append({"kind": "mismatch"})
    if speed.get("verdict") == "slower":
        findings.append({"kind": "slower", "metric": "latency_ms"})
    findings += [{"kind": "recorded", "detail": text} for text in old.get("regressions", ())]
    excuse = {"kind": "recorded", "detail": old["excuse"]} if old.get("excuse") else None
    gated = row.kind in ("check", "noise", "bisect") and not speed.get("allowed")
    unclear = gated and speed.get("verdict") == "inconclusive"
    found = {
        "findings": [{**one, "excuse": excuse} for one in findings],
        "doubts": [{"kind": "unclear", "metric": "latency_ms"}] if unclear else [],
        "comparisons": _comparisons(speed),
        "tolerated": excuse if old.get("tolerated") else None,
        "advisory": old.get("advisory"),
        "skipped": bool(old.get("skipped")),
    }
    figures = {name: speed.get(name) for name in ("output_change_percent", "detectable_percent")}
    return {
        **{name: value for name, value in found.items() if value},
        **{name: value for name, value in figures.items() if value is not None},
    }


def _convert_reviews() -> None:
    query = "SELECT result_id AS id, confirmations FROM reviews WHERE confirmations IS NOT NULL"
    for rows in _batches(f"{query} AND result_id > :after"):
        converted = []
        for row in rows:
            found = json.loads(row.confirmations)
            for one in found:
                speed = one.pop("speed", None)
                one["comparisons"] = _comparisons(speed) if one["cause"] != "device" else {}
            converted.append({"id": row.id, "content": json.dumps(found)})
        _write("UPDATE reviews SET confirmations = :content WHERE result_id = :id", converted)


def _convert_changes() -> None:
    """The ends of a slowdown were estimates. They become its levels, and two results its ends."""
    for rows in _batches("SELECT id, content FROM changes WHERE id > :after"):
        converted = []
        for row in rows:
            tracked = json.loads(row.content)
            change = tracked["change"]
            if change["kind"] == "latency":
                tracked["levels"] = change["before"], change["after"]
                if change["confirmed"] and tracked["cause"] != "device":
                    change["ab_change"] = change["change_percent"]
                before, after = (tracked[end]["latency_ms"] for end in ("good", "bad"))
                change |= {"before": before, "after": after}
                change["change_percent"] = 100 * (after / before - 1)
            converted.append({"id": row.id, "content": json.dumps(tracked)})
        _write("UPDATE changes SET content = :content WHERE id = :id", converted)
