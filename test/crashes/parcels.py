"""Writes whose rows stream between the datanodes, and the audits of what they leave.

A trip is a transaction that adds one to n for each parcel of a lot, in the table of one form of
write, and records itself in trips. So in every table, a parcel's n adds up to its lot's trips.
Each client has a lot of its own, since two MERGEs at once could rightly both insert.
"""

from __future__ import annotations

import random
import re
from collections import Counter
from contextlib import closing
from dataclasses import dataclass

from cluster import Cluster, Node, Session, run

LOT_SIZE = 24
BATCH = 10  # consecutive trips that share rows, so that upserts both insert and update


@dataclass(frozen=True)
class Write:
    table: str
    sql: str
    inserts: bool = True  # else the table starts with a row for each parcel
    key: str = "parcel"
    constraint: str = ""


# No table is placed as routes is. Only the upsert's has a unique key, which would hide a double.
WRITES = {
    "UPDATE FROM": Write(
        "updated",
        "UPDATE updated x SET n = n + 1 FROM routes r WHERE r.parcel = x.parcel AND lot = {lot}",
        inserts=False,
    ),
    "INSERT SELECT": Write(
        "inserted", "INSERT INTO inserted SELECT parcel, {trip}, 1 FROM routes WHERE lot = {lot}"
    ),
    "upsert": Write(
        "upserted",
        """INSERT INTO upserted AS x SELECT parcel, {batch}, 1 FROM routes WHERE lot = {lot}
           ON CONFLICT (parcel, batch) DO UPDATE SET n = x.n + excluded.n""",
        constraint=", UNIQUE (parcel, batch)",
    ),
    "MERGE": Write(
        "merged",
        """MERGE INTO merged x USING (SELECT parcel FROM routes WHERE lot = {lot}) r
           ON x.parcel = r.parcel AND x.batch = {batch}
           WHEN MATCHED THEN UPDATE SET n = n + 1
           WHEN NOT MATCHED THEN INSERT VALUES (r.parcel, {batch}, 1)""",
    ),
    "key update": Write(
        "moved",
        """UPDATE moved x SET n = n + 1, place = place + x.parcel + 1
           FROM routes r WHERE r.parcel = x.parcel AND lot = {lot}""",
        inserts=False,
        key="place",
    ),
}

# Parcels that a trip missed or met twice, and parcels with a doubled row or of no route.
AUDITS = [
    f"""SELECT count(*) FILTER (WHERE coalesce(total, 0) <> coalesce(made, 0)),
               count(*) FILTER (WHERE doubles > 0 OR r.parcel IS NULL)
        FROM routes r
        FULL JOIN (SELECT parcel, sum(n) AS total, count(*) - count(DISTINCT batch) AS doubles
                   FROM {write.table} GROUP BY 1) x ON x.parcel = r.parcel
        LEFT JOIN (SELECT lot, count(*) AS made FROM trips WHERE form = '{form}' GROUP BY 1) t
             ON t.lot = r.lot"""
    for form, write in WRITES.items()
]


def setup(lots: int) -> str:
    script = f"""
        CREATE TABLE routes AS SELECT -i AS id, i AS parcel, i % {lots} AS lot
            FROM generate_series(1, {lots * LOT_SIZE}) i;
        CREATE TABLE trips (trip int8, lot int, form text);
        SELECT dist_join.distribute('routes', 'id');
        SELECT dist_join.distribute('trips', 'trip');"""
    for write in WRITES.values():
        columns = f"parcel int, batch int8, n int, place int8{write.constraint}"
        script += f"CREATE TABLE {write.table} ({columns});"
        if not write.inserts:
            script += f"INSERT INTO {write.table} SELECT parcel, 0, 0, parcel FROM routes;"
        script += f"SELECT dist_join.distribute('{write.table}', '{write.key}');"
    return script + "ANALYZE"


def unstreamed(coordinator: Node) -> list[str]:
    """The forms whose plans would not test what they are meant to."""
    streams = re.compile(r"GATHER.*(Insert|Update|Merge) on .*(REDISTRIBUTE|BROADCAST)", re.DOTALL)
    forms = []
    with closing(coordinator.connect()) as session:
        run(session, "SET dist_join.force = on")
        for form, write in WRITES.items():
            plan = run(session, "EXPLAIN " + write.sql.format(lot=0, trip=0, batch=0))
            # Keys change on the coordinator.
            if write.key == "parcel" and not streams.search("\n".join(line for (line,) in plan)):
                forms.append(form)
    return forms


def trip(session: Session, number: int, lot: int, form: str) -> int:
    """Returns the number of rows that the write reported."""
    record = f"INSERT INTO trips VALUES ({number}, {lot}, '{form}')"
    writes_first = random.random() < 0.5
    run(session, "BEGIN" if writes_first else f"BEGIN; {record}")
    with session.cursor() as cursor:
        cursor.execute(WRITES[form].sql.format(lot=lot, trip=number, batch=number // BATCH))
        written: int = cursor.rowcount
    run(session, f"{record}; COMMIT" if writes_first else "COMMIT")
    return written


def check(cluster: Cluster, acknowledged: set[int]) -> Counter[str]:
    sql = cluster.coordinator.sql
    trips = {number for (number,) in sql("SELECT trip FROM trips")}
    counts: Counter[str] = Counter()
    for query in AUDITS:
        ((uneven, doubled),) = sql(query)
        counts.update({"partial commits": uneven, "doubled rows": doubled})
    counts["lost commits"] = len(acknowledged - trips)
    counts["commits whose reply was lost"] = len(trips - acknowledged)
    return counts
