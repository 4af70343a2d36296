"""The ways of holding the same tables that the benchmarks compare."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from cluster import Cluster, Session, run, start_cluster
from options import DATANODES

SETTINGS = {"shared_buffers": "512MB", "work_mem": "64MB", "max_wal_size": "4GB"}
WITHOUT_DIST_JOIN = {"shared_preload_libraries": ""}


class Engine:
    """One plain server with all the data, and parallel query."""

    name = "single"
    datanodes = 0
    bare = True
    settings = WITHOUT_DIST_JOIN

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.sql = cluster.coordinator.sql
        self.connect = cluster.coordinator.connect

    @classmethod
    @contextmanager
    def start(cls, datanodes: int = 0) -> Iterator[Engine]:
        with start_cluster(
            datanodes or cls.datanodes, cls.bare, SETTINGS | cls.settings
        ) as cluster:
            yield cls(cluster)

    def create_table(self, name: str, columns: str, key: str) -> None:
        """Creates an empty table, hashed on key if there are datanodes."""
        self.sql(f"CREATE TABLE {name} ({columns})")

    def place(self, name: str, key: str) -> None:
        """Hashes an existing table on key, or with none replicates it, if there are datanodes."""

    def fill_table(self, name: str, columns: str, values: str, rows: int) -> None:
        """Creates a table hashed on seqnum, whose row i has the given values."""
        self.create_table(name, columns, "seqnum")
        self.sql(f"INSERT INTO {name} SELECT {values} FROM generate_series(1::int8, {rows}) i")

    def session_with(self, *settings: str) -> Session:
        session = self.connect()
        for setting in settings:
            run(session, f"SET {setting}")
        return session

    def analyze(self) -> None:
        for node in reversed(self.cluster.nodes):
            node.sql("VACUUM ANALYZE")
            node.sql("CHECKPOINT")
        # Foreign partitions are analyzed only if their table is named.
        for (name,) in self.sql("SELECT partrelid::regclass FROM pg_partitioned_table"):
            self.sql(f"ANALYZE {name}")


class Fdw(Engine):
    """Hash partitions on postgres_fdw, tuned, without dist_join."""

    name = "fdw"
    datanodes = DATANODES
    settings = WITHOUT_DIST_JOIN | {
        "enable_partitionwise_join": "on",
        "enable_partitionwise_aggregate": "on",
    }

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.sql("CREATE EXTENSION postgres_fdw")
        for node in cluster.datanodes:
            self.sql(
                f"""CREATE SERVER {node.name} FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
                        host '127.0.0.1', port '{node.port}', dbname 'app',
                        async_capable 'true', fetch_size '10000', batch_size '1000');
                    CREATE USER MAPPING FOR postgres SERVER {node.name}"""
            )

    def create_table(self, name: str, columns: str, key: str) -> None:
        self.sql(f"CREATE TABLE {name} ({columns}) PARTITION BY HASH ({key})")
        for i, node in enumerate(self.cluster.datanodes):
            node.sql(f"CREATE TABLE {name}_{i} ({columns})")
            self.sql(
                f"""CREATE FOREIGN TABLE {name}_{i} PARTITION OF {name}
                    FOR VALUES WITH (MODULUS {self.datanodes}, REMAINDER {i}) SERVER {node.name}"""
            )


class DistJoin(Engine):
    """dist_join with its default settings."""

    name = "dist_join"
    datanodes = DATANODES
    bare = False
    settings: dict[str, str] = {}

    def create_table(self, name: str, columns: str, key: str) -> None:
        super().create_table(name, columns, key)
        self.place(name, key)

    def place(self, name: str, key: str) -> None:
        call = f"distribute('{name}', '{key}')" if key else f"replicate('{name}')"
        self.sql(f"SELECT dist_join.{call}")
