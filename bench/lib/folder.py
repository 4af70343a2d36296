"""The user's own schema, queries and rows: see "Your own queries" in docs/benchmarks.md."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

from engines import Engine

PLACEMENT = re.compile(r"-- placement: (?:hash\((\w+)\)|replicated)\s+CREATE TABLE (\w+)", re.I)


class Folder:
    def __init__(self) -> None:
        if not os.environ.get("SUITE"):
            print("Skipped: SUITE names no folder of queries.")
            sys.exit()
        self.path = Path(os.environ["SUITE"])
        self.data = Path(os.environ.get("DATA") or self.path)
        self.queries = {
            file.stem: file.read_text() for file in sorted(self.path.glob("queries/*.sql"))
        }
        if not self.queries or not (self.path / "schema.sql").is_file():
            sys.exit(f"{self.path} must have schema.sql and queries/*.sql")

    def file_of(self, table: str) -> Path:
        for file in (self.data / f"{table}.{suffix}" for suffix in ("tbl", "dat")):
            if file.is_file():
                return file
        sys.exit(f"{self.data} has neither {table}.tbl nor {table}.dat")

    def load(self, engine: Engine) -> None:
        schema = (self.path / "schema.sql").read_text()
        encoding = os.environ.get("ENCODING") or "UTF8"
        engine.sql(schema)
        for key, table in PLACEMENT.findall(schema):
            with self.file_of(table).open("rb") as rows, engine.connect().cursor() as cursor:
                copy = f"COPY {table} FROM STDIN (DELIMITER '|', NULL '', ENCODING %s)"
                cursor.copy_expert(cursor.mogrify(copy, [encoding]).decode(), rows, 1 << 20)
            engine.place(table, key)
        engine.analyze()
