"""Writing imported history: millions of rows if need be, all or none."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain

import numpy as np
import pandas as pd
from sqlalchemy import ColumnDefault, Connection, func, select

from farm.records.cases import CaseKey
from farm.records.devices import DeviceInfo
from farm.records.results import Result
from farm.store import cases, results, series, tables
from farm.store.database import Store
from farm.store.encoding import encode

SUITE = "import"
DAY_S = 86_400
_BATCH_ROWS = 50_000
_STATEMENT_ROWS = 100
_CACHE_KIB = 100_000
_POSTGRESQL_LOCK = 0x696D706F


@contextmanager
def importing(store: Store, keys: Sequence[CaseKey]) -> Iterator["Import"]:
    """One transaction. The keys' devices are serials, and rows name a key by its index."""
    with store.writing() as connection:
        if store.path:
            # Each series adds to every night's part of an index, which outgrows the usual cache.
            connection.exec_driver_sql(f"PRAGMA cache_size = -{_CACHE_KIB}")
        else:
            # Two imports of one file at once would each find its rows missing.
            connection.execute(select(func.pg_advisory_xact_lock(_POSTGRESQL_LOCK)))
        yield Import(store, connection, keys)


class Import:
    def __init__(self, store: Store, connection: Connection, keys: Sequence[CaseKey]) -> None:
        self._store, self._connection = store, connection
        self._keys = [replace(key, device=series.IMPORTED + key.device) for key in keys]

    def present(self, first_s: int, last_s: int) -> pd.DataFrame:
        """What these series have between two times: case, time_s, commit and latency_ms."""
        heirs, known = series.heirs(self._connection), cases.known(self._connection)
        owners = {
            known[member]: at
            for at, key in enumerate(self._keys)
            for member in (key, replace(key, device=heirs.get(key.device, key.device)))
            if member in known
        }
        columns = tables.results.c
        query = (
            select(
                columns.case_id.label("case"),
                series.time_s(self._connection),
                func.coalesce(tables.runs.c.commit, "").label("commit"),
                columns.latency_ms,
            )
            .join_from(tables.results, tables.runs)
            .where(series.IN_SERIES, columns.measured_at.between(_at(first_s), _at(last_s + 1)))
        )
        types = {"case": int, "time_s": int, "commit": object, "latency_ms": float}
        parts = [pd.DataFrame(columns=list(types))] + [
            pd.DataFrame(rows, columns=list(types))
            for rows in self._connection.execute(
                query.execution_options(yield_per=_BATCH_ROWS)
            ).partitions()
        ]
        found = pd.concat([part.astype(types) for part in parts])
        found = found[found.case.isin(owners)]
        return found.assign(case=found.case.map(owners).astype(int))

    def find(
        self, case: int, latency_ms: float, commit: str, time_s: int | None
    ) -> tuple[int, int, int] | None:
        """The id, run and time of an imported result with this latency. None is any time."""
        columns, key = tables.results.c, self._keys[case]
        query = (
            select(columns.id, columns.run_id, series.time_s(self._connection))
            .join_from(tables.results, tables.runs)
            .join(tables.cases, tables.cases.c.id == columns.case_id)
            .where(*(column == getattr(key, column.name) for column in cases.KEY_COLUMNS))
            .where(columns.latency_ms == latency_ms)
            .where(func.coalesce(tables.runs.c.commit, "") == commit)
        )
        if time_s is not None:
            query = query.where(columns.measured_at == _at(time_s))
        row = self._connection.execute(query.order_by(columns.id)).first()
        return None if row is None else (row[0], row[1], row[2])

    def add(self, rows: pd.DataFrame, details: Sequence[Result] = ()) -> None:
        """Stores rows of case, time_s, commit, status, latency_ms, metrics and detail.

        `metrics` has the other metrics as JSON, or None. `detail` is an index, or -1.
        """
        rows = rows.assign(case_id=self._case_ids(rows)[rows.case], day=rows.time_s // DAY_S)
        # A run has a case once, so a day's second result of a case goes into a second run.
        rows["turn"] = rows.groupby(["day", "commit", "case"]).cumcount()
        rows["run_id"] = self._runs(rows)
        # In this order a series lies together, and the index on it grows at its end.
        rows = rows.sort_values(["case_id", "time_s"], kind="stable")
        for start in range(0, len(rows), _BATCH_ROWS):
            self._insert(rows.iloc[start : start + _BATCH_ROWS])
        for row in rows[rows.detail >= 0].to_dict("records"):
            self._describe(row["run_id"], row["case_id"], row["time_s"], details[row["detail"]])

    def _case_ids(self, rows: pd.DataFrame) -> np.ndarray:
        used = [self._keys[at] for at in rows.case.unique()]
        infos = [
            DeviceInfo(name, name.removeprefix(series.IMPORTED), None)
            for name in sorted({key.device for key in used})
        ]
        self._connection.execute(
            self._store.addition(tables.devices),
            [{"id": info.id, "serial": info.serial, "info": encode(info)} for info in infos],
        )
        ids = cases.ids(self._store, self._connection, used)
        return np.array([ids.get(key, 0) for key in self._keys])

    def _runs(self, rows: pd.DataFrame) -> np.ndarray:
        """Each row's new run. There is one for each day and commit."""
        groups = rows.groupby(["day", "commit", "turn"], sort=False)
        spans = groups.time_s.agg(["min", "max"]).reset_index()
        new = [
            {"started_at": _at(first), "finished_at": _at(last), "commit": commit or None}
            for first, last, commit in zip(spans["min"], spans["max"], spans.commit, strict=True)
        ]
        insert = tables.runs.insert().values(kind="import", suite=SUITE)
        ids = self._connection.scalars(
            insert.returning(tables.runs.c.id, sort_by_parameter_order=True), new
        )
        return np.array(ids.all())[groups.ngroup()]

    def _insert(self, rows: pd.DataFrame) -> None:
        """Past SQLAlchemy's handling of each row, which would take most of the time."""
        moments = np.datetime_as_string(rows.time_s.to_numpy().astype("datetime64[s]"), "us")
        wrong = (rows.status == "mismatch").tolist()
        values = {
            "run_id": rows.run_id.tolist(),
            "case_id": rows.case_id.tolist(),
            "measured_at": [moment.replace("T", " ") for moment in moments.tolist()],
            "status": rows.status.replace("mismatch", "ok").tolist(),
            "accuracy": ["mismatch" if one else None for one in wrong],
            "latency_ms": [ms if ms > 0 else None for ms in rows.latency_ms.tolist()],
            "metrics": [text if isinstance(text, str) else None for text in rows.metrics.tolist()],
        }
        fields = dict.fromkeys(values, "?" if self._store.path else "%s")
        for column in tables.results.c:
            if column.name not in fields and isinstance(column.default, ColumnDefault):
                fields[column.name] = repr(column.default.arg)
        listed, row = list(zip(*values.values(), strict=True)), f"({', '.join(fields.values())})"
        for start in range(0, len(listed), _STATEMENT_ROWS):
            some = listed[start : start + _STATEMENT_ROWS]
            self._connection.exec_driver_sql(
                f"INSERT INTO results ({', '.join(fields)}) VALUES {', '.join([row] * len(some))}",
                tuple(chain.from_iterable(some)),
            )

    def _describe(self, run_id: int, case_id: int, time_s: int, result: Result) -> None:
        columns = tables.results.c
        query = select(columns.id).where(columns.run_id == run_id, columns.case_id == case_id)
        result_id = self._connection.execute(query).scalar_one()
        whole = replace(result, id=result_id, run=run_id, measured_at=_at(time_s))
        results.write(self._store, self._connection, [whole])


def _at(time_s: int) -> datetime:
    return datetime.fromtimestamp(int(time_s), UTC)
