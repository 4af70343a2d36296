"""Random tables, each made twice: placed over the cluster, and as a plain table."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from random import Random

import hazards
import own
from cluster import Cluster, Session, run
from kinds import EXTENSION_GROUPS, GROUPS, INT, LTREE, TEXT, TYPES, Kind, quote

# Every schema has these; the largest outgrows a batch and a small work_mem.
SIZES = (0, 1, 8, 20, 20, 50, 50, 80, 120, 200, 1500)
PLACEMENTS = ["hash"] * 4 + ["range", "list", "replicated", "replicated", "by hand", "by hand"]

# What narrowing inserts fill.
NARROW = """id int4, v varchar(3), c char(3), short short, vs varchar(3)[], b bit(3), vb varbit(3),
    small small"""


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    type: str
    values: list[str | None]

    @property
    def definition(self) -> str:
        return self.type + self.kind.collation


@dataclass(frozen=True)
class Table:
    name: str
    placement: str
    key: Column
    columns: list[Column]
    rows: int

    def row_text(self, n: int) -> str | None:
        if n >= self.rows:
            return None
        values = (column.values[n] for column in self.columns)
        fields = ("" if v is None else '"' + re.sub(r'["\\]', r"\\\g<0>", v) + '"' for v in values)
        return f"({','.join(fields)})"


def random_column(rng: Random, name: str, kind: Kind, rows: int) -> Column:
    distinct = rng.choice((4, 12, 30, max(rows, 30)))
    nulls = rng.choice((0, 0, 0, 0.1, 0.1, 0.3, 1 if rng.random() < 0.3 else 0))
    hot, skew = rng.randrange(distinct), rng.choice((0, 0, 0, 0.5))

    def value() -> str | None:
        if rng.random() < nulls:
            return None
        return kind.value(hot if rng.random() < skew else rng.randrange(distinct))

    return Column(name, kind, rng.choice(kind.types), [value() for _ in range(rows)])


def random_tables(rng: Random, version: int) -> list[Table]:
    kinds = [kind for group in rng.sample(GROUPS, 3) for kind in group]
    if rng.random() < 0.4:
        kinds += 2 * rng.choice(EXTENSION_GROUPS)
    placements = [*PLACEMENTS, rng.choice(("local", "temporary"))]
    rng.shuffle(placements)

    tables = []
    for number, (rows, placement) in enumerate(zip(SIZES, placements)):
        columns = [
            Column("id", INT, "int4", [str(i) for i in range(rows)]),
            random_column(rng, "a", INT, rows),
            random_column(rng, '"B b"', INT, rows),
            *(random_column(rng, f"c{i}", k, rows) for i, k in enumerate(rng.sample(kinds, 3))),
        ]
        # An ltree can be hashed since 17.
        key = rng.choice([c for c in columns + columns[:2] if c.kind is not LTREE or version >= 17])
        if rows == max(SIZES):
            columns.append(Column("pad", TEXT, "text", [f"{i:0200}" for i in range(rows)]))
        rng.shuffle(columns)
        tables.append(Table(f"t{number}", placement, key, columns, rows))
    return tables


def kinds_of(tables: list[Table]) -> set[Kind]:
    return {column.kind for table in tables for column in table.columns}


def create_types(rng: Random, cluster: Cluster, tables: list[Table]) -> None:
    extensions = sorted({kind.extension for kind in kinds_of(tables)} - {""})
    create = "".join(f"CREATE EXTENSION {name} SCHEMA ext;" for name in extensions)
    for number, node in enumerate(cluster.nodes):
        # Enums hash by OID, so make the OIDs differ between the nodes.
        node.sql("CREATE TYPE shift AS ENUM ('x'); DROP TYPE shift;" * number + TYPES + create)
    cluster.coordinator.sql(hazards.FUNCTION)
    cluster.coordinator.sql(own.OBJECTS)
    if extensions and rng.random() < 0.8:
        for node in cluster.datanodes:
            option = f"ADD extensions '{','.join(extensions)}'"
            cluster.coordinator.sql(f"ALTER SERVER {node.name} OPTIONS ({option})")


def definitions(table: Table) -> str:
    return ", ".join(f"{column.name} {column.definition}" for column in table.columns)


def fill(session: Session, table: Table) -> None:
    rows = [
        f"({', '.join(map(quote, row))})"
        for row in zip(*(column.values for column in table.columns))
    ]
    if rows:
        run(session, f"INSERT INTO {table.name} VALUES {', '.join(rows)}")


def create_plain(rng: Random, session: Session, table: Table) -> None:
    temporary = "TEMPORARY" if table.placement == "temporary" else ""
    create = f"CREATE {temporary} TABLE {table.name}"
    if rng.random() < 0.3:  # its whole rows have a gap, which those of a shard lack
        run(session, f"{create} (gone int4, {definitions(table)})")
        run(session, f"ALTER TABLE {table.name} DROP gone")
    else:
        run(session, f"{create} ({definitions(table)})")
    fill(session, table)


def create_partitioned(rng: Random, session: Session, table: Table) -> None:
    column = rng.choice(("id", "a"))
    if table.placement == "range":
        bounds = ["FOR VALUES FROM (MINVALUE) TO (2)", "FOR VALUES FROM (2) TO (15)", "DEFAULT"]
    else:
        bounds = ["FOR VALUES IN (0, 1, 5)", "FOR VALUES IN (NULL, -2, 2, 7)", "DEFAULT"]
    run(
        session,
        f"""CREATE TABLE {table.name} ({definitions(table)})
            PARTITION BY {table.placement} ({column})""",
    )
    for number, bound in enumerate(bounds):
        # With its columns in another order, a partition's whole rows need converting.
        columns = rng.choice((table.columns, rng.sample(table.columns, len(table.columns))))
        partition = f"{table.name}_part{number}"
        run(
            session,
            f"""CREATE TABLE {partition} ({definitions(replace(table, columns=columns))});
                ALTER TABLE {table.name} ATTACH PARTITION {partition} {bound}""",
        )
    fill(session, table)


def create_by_hand(rng: Random, cluster: Cluster, session: Session, table: Table) -> None:
    """A postgres_fdw layout with remote names of its own, and any servers for its partitions."""
    nodes = cluster.datanodes
    modulus = rng.choice((len(nodes), len(nodes), 2 * len(nodes), rng.randint(1, 7)))
    bounds = [(modulus, remainder) for remainder in range(modulus)]
    if rng.random() < 0.15:
        bounds[:1] = [(2 * modulus, 0), (2 * modulus, modulus)]
    in_order = rng.random() < 0.6
    key = table.key.name
    if rng.random() < 0.15 and key != "id":
        key += ", id"

    run(session, f"CREATE TABLE {table.name} ({definitions(table)}) PARTITION BY HASH ({key})")
    for modulus, remainder in bounds:
        node = nodes[remainder % len(nodes)] if in_order else rng.choice(nodes)
        partition = f"{table.name}_{remainder}"
        renamed, remote_name = rng.choice(table.columns), f"Far {partition}"
        remote_columns = ", ".join(
            f"{'far' if column is renamed else column.name} {column.definition}"
            for column in rng.sample(table.columns, len(table.columns))
        )
        node.sql(
            f"""CREATE SCHEMA IF NOT EXISTS far;
                CREATE TABLE far."{remote_name}" ({remote_columns})"""
        )
        run(
            session,
            f"""CREATE FOREIGN TABLE {partition} PARTITION OF {table.name}
                FOR VALUES WITH (MODULUS {modulus}, REMAINDER {remainder})
                SERVER {node.name} OPTIONS (schema_name 'far', table_name '{remote_name}');
                ALTER FOREIGN TABLE {partition} ALTER {renamed.name} OPTIONS (column_name 'far')""",
        )
    fill(session, table)


def create_placed(rng: Random, cluster: Cluster, session: Session, table: Table) -> None:
    if table.placement == "by hand":
        create_by_hand(rng, cluster, session, table)
        return
    is_partitioned = table.placement in ("range", "list")
    (create_partitioned if is_partitioned else create_plain)(rng, session, table)
    for column in rng.sample(table.columns, rng.choice((0, 0, 1, 2, len(table.columns)))):
        run(session, f"CREATE INDEX ON {table.name} ({column.name})")
    if table.placement == "hash" or is_partitioned:
        key = table.key.name.strip('"')
        run(session, f"SELECT dist_join.distribute('{table.name}', '{key}')")
    elif table.placement == "replicated":
        run(session, f"SELECT dist_join.replicate('{table.name}')")


def load(rng: Random, cluster: Cluster, tables: list[Table]) -> tuple[Session, Session]:
    """Returns two sessions, in which the tables' names mean the placed and the plain ones."""
    create_types(rng, cluster, tables)
    placed, plain = cluster.coordinator.connect(), cluster.coordinator.connect()
    run(plain, "CREATE SCHEMA plain; SET search_path = plain, public, ext")
    run(placed, "SET search_path = public, ext")
    run(plain, "SET dist_join.enabled = off")
    for session in (placed, plain):
        run(session, f"CREATE TABLE narrow ({NARROW}); CREATE TABLE narrow_local ({NARROW})")
    run(placed, "SELECT dist_join.distribute('narrow', 'id')")
    for table in tables:
        create_placed(rng, cluster, placed, table)
        create_plain(rng, plain, table)
        run(plain, f"ANALYZE {table.name}")
        if rng.random() < 0.9:
            run(placed, f"ANALYZE {table.name}")
    # Datanodes with and without statistics choose different plans for one fragment.
    for node in cluster.datanodes:
        if rng.random() < 0.7:
            node.sql("ANALYZE")
    if rng.random() < 0.5:  # pages that are all visible are scanned in another way
        for node in cluster.datanodes:
            node.sql("VACUUM")
    return placed, plain
