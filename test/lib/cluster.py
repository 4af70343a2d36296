"""Clusters made by test/cluster, for the tests and benchmarks written in Python."""

from __future__ import annotations

import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg2
import psycopg2.extensions

SCRIPT = Path(__file__).resolve().parents[1] / "cluster"
RECOVERY_SECONDS = 60

Row = tuple[Any, ...]
Session = psycopg2.extensions.connection


def script(*arguments: str | Path) -> str:
    # subprocess.run() would kill an interrupted script before it had cleaned up.
    with subprocess.Popen([SCRIPT, *arguments], stdout=subprocess.PIPE, text=True) as process:
        output, _ = process.communicate()
    if process.returncode != 0:
        sys.exit(f"test/cluster {arguments[0]} failed")
    return output.strip()


def run(session: Session, statement: str) -> list[Row]:
    with session.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchall() if cursor.description else []


@dataclass(frozen=True)
class Node:
    name: str
    port: int
    log: Path

    @property
    def conninfo(self) -> str:
        return f"host=127.0.0.1 hostaddr=127.0.0.1 port={self.port} dbname=app user=postgres"

    def connect(self) -> Session:
        session: Session = psycopg2.connect(self.conninfo)
        session.autocommit = True
        return session

    def sql(self, statement: str) -> list[Row]:
        with closing(self.connect()) as session:
            return run(session, statement)


class Cluster:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        ports = subprocess.check_output(
            ["bash", "-c", 'source "$0/env" && echo "$CLUSTER_PORTS"', directory], text=True
        ).split()
        names = ["cn", *(f"dn{i}" for i in range(1, len(ports)))]
        self.nodes = [
            Node(name, int(port), directory / "nodes" / f"{name}.log")
            for name, port in zip(names, ports)
        ]
        self.coordinator, *self.datanodes = self.nodes
        self.log_positions = dict.fromkeys(self.nodes, 0)

    def major_version(self) -> int:
        return int(self.coordinator.sql("SHOW server_version_num")[0][0]) // 10000

    def reset(self) -> None:
        """Gives every node a new database."""
        script("reset", self.directory)

    def await_recovery(self) -> None:
        """Returns once every node accepts connections."""
        deadline = time.monotonic() + RECOVERY_SECONDS
        for node in self.nodes:
            while subprocess.call([self.directory / "bin/pg_isready", "-qd", node.conninfo]):
                if time.monotonic() > deadline:
                    sys.exit(f"{node.name} did not recover")
                time.sleep(0.1)

    def new_crashes(self) -> list[str]:
        """What the logs say about each backend that has crashed since the last call."""
        crash = re.compile(r"terminated by signal.*\n.*")
        crashes = []
        for node in self.nodes:
            with node.log.open(errors="replace") as log:
                log.seek(self.log_positions[node])
                crashes += [f"{node.name}: {found}" for found in crash.findall(log.read())]
                self.log_positions[node] = log.tell()
        return crashes


@contextmanager
def start_cluster(
    datanodes: int = 4, bare: bool = False, settings: Mapping[str, str] = {}
) -> Iterator[Cluster]:
    # A terminated program must still stop its servers.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))

    options = ["--datanodes", str(datanodes), *(["--bare"] if bare else [])]
    for name, value in settings.items():
        options += ["--set", f"{name} = '{value}'"]
    directory = script("start", *options)
    try:
        yield Cluster(Path(directory))
    finally:
        script("stop", directory)
