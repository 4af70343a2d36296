"""A round is a schema and its queries, all made from one seed."""

from __future__ import annotations

from random import Random

import psycopg2

import large
import plans
import schema
import settings
from answers import FORMS, ORDERED_FORMS, Case, use_canonical_values
from cluster import Cluster, Row, run
from queries import Queries, Query, Relation
from report import Report
from settings import FORCE, MODES, VECTORS
from statements import NARROWING_ERRORS, Statements
from terms import Feature

# The share of queries that may have each.
THEMES = {Feature.ROWS: 0.2, Feature.JSON: 0.15, Feature.GUARDS: 0.15, Feature.OWN: 0.2}
ANALYZED = {
    Feature.LARGE,
    Feature.CORRELATED,
    Feature.SHARED,
    Feature.FIRST_PAGE,
    Feature.FIRST_GROUPS,
}
EXPLAINED_EVERY = 10  # queries
LARGE_EVERY = 5  # seeds
LARGE_SHARE = 0.08  # of the queries in such a round
CONNECTION_ERRORS = ("08001", "08006", "57P02", "57P03")


def has_records(query: Query) -> bool:
    """No table or view can have such a column."""
    return any(output.kind.is_anonymous for output in query.outputs)


class Round:
    def __init__(
        self, cluster: Cluster, seed: int, observed: bool, vectors: bool, report: Report
    ) -> None:
        self.options = " --observed" * observed + " --vectors" * vectors
        self.forces_vectors = vectors
        self.cluster, self.seed, self.report = cluster, seed, report
        cluster.reset()
        if observed:
            settings.vary_observers(Random(seed), cluster)
        rng = Random(seed)
        self.version = cluster.major_version()
        self.tables = schema.random_tables(rng, self.version)
        self.placed, self.plain = schema.load(rng, cluster, self.tables)
        self.has_arrays = any("[]" in c.type for t in self.tables for c in t.columns)
        self.lost_a_node = False  # then every further query would fail too
        self.large = []
        if seed % LARGE_EVERY == 0:
            self.large = large.load(rng, self.placed, self.plain, schema.kinds_of(self.tables))

        # Views, materialized or not, cannot use temporary tables.
        self.lasting = [Relation.of_table(t) for t in self.tables if t.placement != "temporary"]
        self.temporary = [Relation.of_table(t) for t in self.tables if t.placement == "temporary"]
        self.view = view = Queries(rng, self.version, self.lasting).query(0)
        self.lasting.append(Relation.of_query("v", view, row_type="v"))
        for session, timeout in ((self.placed, "60s"), (self.plain, "5s")):
            use_canonical_values(session)
            run(session, f"CREATE VIEW v AS {view.sql}; SET statement_timeout = '{timeout}'")

    def close(self) -> None:
        self.placed.close()
        self.plain.close()

    def case(self, generator: Queries, query: Query, form: str, setup: str) -> Case:
        types = ", ".join(parameter.kind.types[0] for parameter in generator.parameters)
        values = ", ".join(parameter.sql for parameter in generator.parameters)
        sql = FORMS[form].format(
            query=query.sql,
            types=types and f"({types})",
            values=values and f"({values})",
            file=self.cluster.directory / "nodes" / "copy.txt",
        )
        if form == "prepared":
            explain = sql.replace("EXECUTE q", "EXPLAIN () EXECUTE q")
        else:
            explain = f"EXPLAIN () {query.sql}"
        sorted_on = query.sorted_on if form in ORDERED_FORMS else 0
        return Case(setup + sql, setup + explain, sorted_on, generator.features(sql))

    def make_case(self, rng: Random, is_large: bool) -> Case:
        form = rng.choices(list(FORMS), weights=(80, 10, 3, 1, 1, 1, 1, 1))[0]
        setup = settings.for_query(rng, self.has_arrays)
        if is_large:
            if rng.random() < 0.8:  # only an expensive fragment can start over
                setup = "SET LOCAL cpu_tuple_cost = 1; " + setup
            joins = large.LargeQueries(rng, self.version, self.large, form == "prepared")
            return self.case(joins, joins.statement(), form, setup)

        if rng.random() < 0.4:  # so even small tables are worth a stream of keys
            setup = "SET LOCAL cpu_tuple_cost = 1; SET LOCAL cpu_operator_cost = 0.25; " + setup
        relations = self.lasting + ([] if form == "materialized view" else self.temporary)
        generator = Statements(rng, self.version, relations, form == "prepared")
        generator.themes = {theme for theme, share in THEMES.items() if rng.random() < share}
        if form == "select" and rng.random() < 0.02:
            insert, table = generator.narrowing()
            sql, explain = f"{setup}{insert}; TABLE {table}", f"{setup}EXPLAIN () {insert}"
            return Case(sql, explain, 0, generator.features(sql), NARROWING_ERRORS)
        if form == "select" and rng.random() < 0.02:
            # A sample is refused with the whole row of a table that the datanodes lack.
            generator.themes = generator.themes & {Feature.GUARDS} | {Feature.SAMPLES}

        can_display = form in ORDERED_FORMS and generator.themes & {Feature.ROWS, Feature.JSON}
        query = (
            generator.display() if can_display and rng.random() < 0.15 else generator.statement()
        )
        if form not in ORDERED_FORMS and has_records(query):
            form = "select"
        return self.case(generator, query, form, setup)

    def draw_case(self, rng: Random) -> tuple[Case, list[Row] | psycopg2.Error]:
        """A case and its answer on plain tables, if they give one."""
        is_large = bool(self.large) and rng.random() < LARGE_SHARE
        while True:
            case = self.make_case(rng, is_large)
            try:
                expected = case.answer(self.plain, "")
            except psycopg2.Error as error:
                if self.plain.closed:
                    raise
                return case, error
            # An empty answer proves little, and random conditions make many.
            if expected or rng.random() < 0.15:
                return case, expected

    def inspect_plans(self, case: Case, number: int, mode: str) -> None:
        """EXPLAIN must not fail, and shows what the test has reached."""
        if ANALYZED.intersection(case.features) and number % 2 == 0:
            plan = case.plan(self.placed, MODES[mode], "ANALYZE, VERBOSE")
            self.report.count("analyzed", *plans.mechanisms(plan))
        if number % EXPLAINED_EVERY != 0:
            return
        plan = case.plan(self.placed, FORCE, "COSTS OFF")
        self.report.count("explained", "distributed" if plans.is_distributed(plan) else "local")
        plan = case.plan(self.placed, MODES[mode], "VERBOSE")
        if self.forces_vectors or VECTORS in MODES[mode]:
            self.report.count("vectors forced", *["in vectors"] * plans.has_vectors(plan))

    def is_right_without_us(self, case: Case, expected: list[Row]) -> bool:
        """If not, Foreign Scans have the fault too. It is a failure all the same."""
        try:
            got = case.answer(self.placed, "SET LOCAL dist_join.enabled = off;")
        except psycopg2.Error:
            return False
        return not case.difference(expected, got)

    def check(self, number: int, every_mode: bool, verbose: bool) -> None:
        rng = Random(f"{self.seed}/{number}")
        case, expected = self.draw_case(rng)
        modes = list(MODES) if every_mode else [rng.choice(list(MODES))]
        if verbose:
            print(*(f"{t.name}: {t.placement}, key {t.key.name}" for t in self.tables), sep="\n")
            print(f"v: {self.view.sql}\n\n{case.sql}")

        self.report.count("queries")
        if isinstance(expected, psycopg2.Error):
            self.report.skip(str(expected))
            return
        self.report.count(*(feature.value for feature in case.features))
        if not expected:
            self.report.count("empty")

        for mode in modes:
            step = ""
            try:
                if verbose:
                    print(f"\n-- {mode}", *case.plan(self.placed, MODES[mode], "VERBOSE"), sep="\n")
                problem = case.difference(expected, case.answer(self.placed, MODES[mode]))
                if not problem and (
                    verbose or mode == modes[number // EXPLAINED_EVERY % len(modes)]
                ):
                    step = "EXPLAIN: "
                    self.inspect_plans(case, number, mode)
            except psycopg2.Error as error:
                problem = f"{step}{error.pgcode} {error}"
                self.lost_a_node = bool(self.placed.closed) or error.pgcode in CONNECTION_ERRORS
            if problem:
                if not (step or self.lost_a_node or self.is_right_without_us(case, expected)):
                    problem = f"also with dist_join.enabled off: {problem}"
                options = f"--seed {self.seed} --only {number}{self.options}"
                again = f'make differential OPTIONS="{options}"'
                self.report.fail(problem, f'mode "{mode}": {case.sql}\nto repeat: {again}')
                return
