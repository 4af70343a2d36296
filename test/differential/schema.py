"""Random tables, each made twice: placed over the cluster, and as a plain table."""

from __future__ import annotations

from dataclasses import dataclass
from random import Random

from cluster import Cluster, Session, run
from kinds import GROUPS, INT, TEXT, TYPES, Kind, quote

# Every schema has these; the largest outgrows a batch and a small work_mem.
SIZES = (0, 1, 8, 20, 20, 50, 50, 120, 200, 1500)
PLACEMENTS = ["hash"] * 5 + ["replicated", "replicated", "by hand", "by hand"]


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


def random_column(rng: Random, name: str, kind: Kind, rows: int) -> Column:
    distinct = rng.choice((4, 12, 30, max(rows, 30)))
    nulls = rng.choice((0, 0, 0, 0.1, 0.1, 0.3, 1 if rng.random() < 0.3 else 0))
    hot, skew = rng.randrange(distinct), rng.choice((0, 0, 0, 0.5))

    def value() -> str | None:
        if rng.random() < nulls:
            return None
        return kind.value(hot if rng.random() < skew else rng.randrange(distinct))

    return Column(name, kind, rng.choice(kind.types), [value() for _ in range(rows)])


def random_tables(rng: Random) -> list[Table]:
    kinds = [kind for group in rng.sample(GROUPS, 3) for kind in group]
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
        key = rng.choice(columns + columns[:2])
        if rows == max(SIZES):
            columns.append(Column("pad", TEXT, "text", [f"{i:0200}" for i in range(rows)]))
        rng.shuffle(columns)
        tables.append(Table(f"t{number}", placement, key, columns, rows))
    return tables


def create_types(cluster: Cluster) -> None:
    for number, node in enumerate(cluster.nodes):
        # Enums hash by OID, so make the OIDs differ between the nodes.
        node.sql("CREATE TYPE shift AS ENUM ('x'); DROP TYPE shift;" * number + TYPES)


def definitions(table: Table) -> str:
    return ", ".join(f"{column.name} {column.definition}" for column in table.columns)


def fill(session: Session, table: Table) -> None:
    rows = [
        "(" + ", ".join("NULL" if value is None else quote(value) for value in row) + ")"
        for row in zip(*(column.values for column in table.columns))
    ]
    if rows:
        run(session, f"INSERT INTO {table.name} VALUES {', '.join(rows)}")


def create_plain(session: Session, table: Table) -> None:
    temporary = "TEMPORARY" if table.placement == "temporary" else ""
    run(session, f"CREATE {temporary} TABLE {table.name} ({definitions(table)})")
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
    create_plain(session, table)
    if rng.random() < 0.4:
        run(session, f"CREATE INDEX ON {table.name} ({rng.choice(table.columns).name})")
    if table.placement == "hash":
        key = table.key.name.strip('"')
        run(session, f"SELECT dist_join.distribute('{table.name}', '{key}')")
    elif table.placement == "replicated":
        run(session, f"SELECT dist_join.replicate('{table.name}')")


def load(rng: Random, cluster: Cluster, tables: list[Table]) -> tuple[Session, Session]:
    """Returns two sessions, in which the tables' names mean the placed and the plain ones."""
    create_types(cluster)
    placed, plain = cluster.coordinator.connect(), cluster.coordinator.connect()
    run(plain, "CREATE SCHEMA plain; SET search_path = plain, public")
    run(plain, "SET dist_join.enabled = off")
    for table in tables:
        create_placed(rng, cluster, placed, table)
        create_plain(plain, table)
        run(plain, f"ANALYZE {table.name}")
        if rng.random() < 0.9:
            run(placed, f"ANALYZE {table.name}")
    # Datanodes with and without statistics choose different plans for one fragment.
    for node in cluster.datanodes:
        if rng.random() < 0.7:
            node.sql("ANALYZE")
    return placed, plain
