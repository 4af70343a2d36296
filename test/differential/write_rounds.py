"""A round of the write mode: tables and the episodes that change them, all from one seed."""

from __future__ import annotations

from random import Random

import routines
from cluster import Cluster, Row, run
from episodes import Episode
from lockstep import Differs, Stage
from outcomes import execute, row_difference
from placement import WriteReport
from twins import Contents, all_rows, both_sides
from world import World, random_rows

ROUTINES = 12  # functions, and as many prepared statements
FEWEST_ROWS, MOST_ROWS = 6, 60


class WriteRound:
    def __init__(self, cluster: Cluster, seed: int, is_control: bool, report: WriteReport) -> None:
        self.seed = seed
        self.transcript: list[str] = []  # of the latest episode
        rng = Random(seed)
        self.world = world = World(rng, cluster.major_version())
        functions = [routines.stored(rng, world, f"f{n}") for n in range(ROUTINES)]
        prepared = [routines.prepared(rng, world, f"p{n}") for n in range(ROUTINES)]
        self.script = world.script() + [line for f in functions for line in f.definition]
        self.sides = both_sides(cluster, seed, is_control)
        sessions = []
        for side in self.sides:
            side.create(world.tables, self.script)
            side.load(world.contents)
            if rng.random() < 0.7:
                run(side.loader, f"ANALYZE {', '.join(table.name for table in world.tables)}")
            sessions.append(side.connect())
            run(sessions[-1], "; ".join(p.definition[0] for p in prepared))
        self.stage = Stage(world, sessions[0], sessions[1], functions, prepared, report)

    def close(self) -> None:
        for side in self.sides:
            side.close()

    def describe(self) -> list[str]:
        tables = self.world.tables
        return [line for t in tables for line in t.definition() + t.placing()] + self.script

    def contents(self, rows: list[Row]) -> dict[str, list[Row]]:
        rows = sorted(rows, key=repr)
        return {t.name: [row[1:6] for row in rows if row[0] == t.name] for t in self.world.tables}

    def replacements(self, rng: Random, contents: Contents) -> Contents:
        """New rows for the tables that have become too small to test much, or too slow."""
        new = {"trail": []} if len(contents["trail"]) > MOST_ROWS else dict[str, list[Row]]()
        for table in self.world.targets:
            if not FEWEST_ROWS <= len(contents[table.name]) <= MOST_ROWS:
                new[table.name] = random_rows(rng, table, 20)
        return new

    def check(self, number: int) -> tuple[int, str | None]:
        """Plays an episode. Returns its length and what went wrong."""
        rng = Random(f"{self.seed}/{number}")
        stage, episode, problem = self.stage, Episode(rng, self.stage), None
        self.transcript = episode.transcript
        try:
            episode.play()
        except Differs as differs:
            problem = str(differs)
        for session in (stage.plain, stage.tested):
            run(session, "ROLLBACK; CLOSE ALL; RESET ROLE")

        everything = all_rows(self.world.tables)
        expected = run(stage.plain, everything.sql)
        if not problem:
            got = execute(stage.tested, everything)
            if rows := row_difference(expected, got.rows):
                problem = f"wrong contents afterwards {got if got.sqlstate else ''}\n{rows}"
        contents = self.contents(expected)
        if problem:  # or all later episodes would fail too
            self.sides[1].load(contents)
        if new := self.replacements(rng, contents):
            for side in self.sides:
                side.load(new)
        return episode.statements, problem
