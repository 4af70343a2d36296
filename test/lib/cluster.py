"""Clusters made by test/cluster, for the tests and benchmarks written in Python."""

from __future__ import annotations

import re
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg2
import psycopg2.extensions

SCRIPT = Path(__file__).resolve().parents[1] / "cluster"

Row = tuple[Any, ...]
Session = psycopg2.extensions.connection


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

    def reset(self) -> None:
        """Gives every node a new database."""
        subprocess.run([SCRIPT, "reset", self.directory], check=True)

    def crashes(self) -> list[str]:
        """What the logs say about each backend that crashed."""
        crash = re.compile(r".*terminated by signal.*\n.*")
        return [
            f"{node.name}: {found}"
            for node in self.nodes
            for found in crash.findall(node.log.read_text(errors="replace"))
        ]


@contextmanager
def start_cluster(
    datanodes: int = 4, bare: bool = False, settings: Mapping[str, str] = {}
) -> Iterator[Cluster]:
    # A terminated program must still stop its servers.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))

    options = ["--datanodes", str(datanodes), *(["--bare"] if bare else [])]
    for name, value in settings.items():
        options += ["--set", f"{name} = '{value}'"]
    directory = subprocess.check_output([SCRIPT, "start", *options], text=True).strip()
    try:
        yield Cluster(Path(directory))
    finally:
        subprocess.run([SCRIPT, "stop", directory], check=True)
