"""Compares each kernel with core's function, on random and edge values.

For two types there is a table of pairs, both distributed and plain. An expression must give
the same text for each pair, and the same error where core raises one.
"""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import product
from random import Random, randrange

import psycopg2
from psycopg2.extras import execute_values

from cluster import Row, Session, run, start_cluster
from values import TYPES

INTEGERS = ("int2", "int4", "int8")
PAIRS = [
    *product(INTEGERS, INTEGERS),
    *((name, name) for name in TYPES if name not in INTEGERS),
    ("date", "timestamp"),
    ("date", "int4"),
]
COMPARISONS = ("=", "<>", "<", "<=", ">", ">=")
PATTERNS = ("", "%", "a", "a%", "%a", "%ab%", "ab%ab", "%a%b%a%", "a%%b", "%é%", "% ", "a_", r"%\%")
SETS = ("tame", "sparse", "wild")  # the second is tame, with nulls
ERRORS_TRIED = 3

SETUP = """
CREATE FUNCTION failures(expression text) RETURNS TABLE (id int, state text, message text)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT count((%s)::text) FROM plain', expression);
EXCEPTION WHEN data_exception THEN
    EXECUTE format('CREATE FUNCTION pg_temp.try(row_id int) RETURNS void LANGUAGE plpgsql AS %L',
                   format('BEGIN PERFORM %s FROM plain WHERE plain.id = row_id; END', expression));
    FOR id IN SELECT plain.id FROM plain LOOP
        BEGIN
            PERFORM pg_temp.try(id);
        EXCEPTION WHEN data_exception THEN
            state := SQLSTATE;
            message := SQLERRM;
            RETURN NEXT;
        END;
    END LOOP;
    DROP FUNCTION pg_temp.try;
END $$;
SET dist_join.force = on;
SET dist_join.force_vector = on;
SET extra_float_digits = 3
"""


def literal(value: str, type_name: str) -> str:
    return f"$${value}$$::{type_name}"


def expressions(rng: Random, left: str, right: str) -> Iterator[str]:
    if (left, right) == ("date", "int4"):
        yield from ("a + b", "a - b")
        return
    yield from (f"a {operator} b" for operator in COMPARISONS)

    members = [rng.choice((TYPES[right].tame, TYPES[right].wild))(rng) for _ in range(5)]
    listed = ", ".join(literal(value, right) for value in (*members, *TYPES[right].edges[:5]))
    yield from (f"a IN ({listed})", f"a NOT IN ({listed})", f"a IN ({listed}, NULL)")

    if left in (*INTEGERS, "float4", "float8", "numeric"):
        yield from (f"a {operator} b" for operator in "+-*/")
    if left != right:
        return
    yield from ("coalesce(a, b)", "CASE WHEN a < b THEN a WHEN a IS NULL THEN NULL ELSE b END")
    if left in INTEGERS:
        yield from ("a % b", "CASE WHEN b > 0 THEN a / b END", "b > 0 AND a / b > 1")
        yield from (f"a::{other}" for other in (*INTEGERS, "float8", "numeric"))
    elif left == "numeric":
        yield from ("a::float8", "numeric_send(a)", "1 - a", "a * (1 - b) * (1 + a)")
    elif left == "date":
        yield from ("a - b", *(f"extract({field} FROM a)" for field in ("year", "month", "day")))
    elif left == "bool":
        yield from ("a AND b", "a OR b", "NOT a", "(a OR b) AND (NOT a OR b IS NOT NULL)")
    elif left in ("text", "bpchar"):
        for pattern in PATTERNS:
            yield f"a {rng.choice(('', 'NOT '))}LIKE {literal(pattern, 'text')}"
        yield from ("md5(a::text)", "substr(a, 1, 2)", "substr(a, 3, 126)", "substr(a, 126, 3)")


def summaries(left: str, right: str) -> Iterator[str]:
    """Queries on a table {t} whose results hash keys and aggregate."""
    if (left, right) == ("date", "int4"):
        return
    yield "SELECT count(*), sum(x.id * y.id) FROM {t} x JOIN {t} y ON x.a = y.b"
    if left != right:
        return
    yield "SELECT count(*), sum(id) FROM {t} GROUP BY a"
    yield "SELECT kind, count(DISTINCT b) FROM {t} GROUP BY kind"
    if left in (*INTEGERS, "numeric"):
        totals = "SELECT sum(a)::text, avg(a)::text FROM {t} WHERE "
        yield totals + "a::numeric <> 1e131071 GROUP BY id / 8"
        yield totals + "abs(a::numeric) < 1e1000 GROUP BY kind"
    if left in ("float4", "float8"):  # few enough to be summed in one order
        yield "SELECT sum(a)::text FROM {t} WHERE abs(a) < 1e30 GROUP BY id"
    if left in (*INTEGERS, "numeric", "date", "timestamp", "timestamptz"):
        yield "SELECT min(a) = max(b), min(a) < max(a), count(a) FROM {t} GROUP BY id / 8"
        shown = "trim_scale" if left == "numeric" else ""  # any of equal values will do
        yield f"SELECT {shown}(min(a))::text, {shown}(max(a))::text FROM {{t}} GROUP BY id / 8"


class Trial:
    def __init__(self, session: Session, rng: Random) -> None:
        self.session, self.rng = session, rng
        self.counts: Counter[str] = Counter()

    def load(self, left: str, right: str, size: int) -> None:
        rng, a, b = self.rng, TYPES[left], TYPES[right]

        def maybe(value: str) -> str | None:
            return value if rng.random() < 0.8 else None

        rows = [("tame", a.tame(rng), b.tame(rng)) for _ in range(size)]
        others = [("sparse", maybe(a.tame(rng)), maybe(b.tame(rng))) for _ in range(size // 4)]
        others += [("wild", maybe(a.wild(rng)), maybe(b.wild(rng))) for _ in range(size)]
        others += [("wild", *pair) for pair in product(a.edges, b.edges)]
        run(
            self.session,
            f"""DROP TABLE IF EXISTS plain, placed;
                CREATE TABLE plain (id serial PRIMARY KEY, kind text, a {left}, b {right})""",
        )
        with self.session.cursor() as cursor:
            execute_values(cursor, "INSERT INTO plain (kind, a, b) VALUES %s", [*rows, *others])
        run(
            self.session,
            "CREATE TABLE placed AS TABLE plain; SELECT dist_join.distribute('placed', 'id')",
        )

    def outcome(self, query: str) -> Counter[Row] | tuple[str | None, str | None]:
        try:
            return Counter(run(self.session, query))
        except psycopg2.DataError as error:
            return error.pgcode, error.diag.message_primary

    def compare(self, template: str) -> None:
        query = template.replace("{t}", "placed")
        expected, got = self.outcome(template.replace("{t}", "plain")), self.outcome(query)
        self.counts["errors" if isinstance(expected, tuple) else "results"] += 1
        if got == expected:
            return
        self.counts["failed"] += 1
        if isinstance(got, Counter) and isinstance(expected, Counter):
            got, expected = got - expected, expected - got
        print(f"FAILED: {query:.300}\n  got {str(got):.400}\n  not {str(expected):.400}")

    def require_vectors(self, template: str, node: str) -> None:
        query = template.replace("{t}", "placed")
        if not any(node in line for (line,) in run(self.session, f"EXPLAIN {query}")):
            self.counts["failed"] += 1
            print(f"FAILED: no {node} in the plan of {query:.300}")

    def try_expression(self, expression: str) -> None:
        """Under an aggregate, since the coordinator would compute a select list itself."""
        failures = run(self.session, f"SELECT * FROM failures($q${expression}$q$)")
        failing = ",".join(str(row[0]) for row in failures)
        select = f"SELECT id, max(({expression})::text) FROM {{t}} WHERE "
        self.require_vectors(f"{select} true GROUP BY id", "Vector Hash Aggregate")
        for kind in SETS:
            self.compare(f"{select} kind = '{kind}' AND id <> ALL ('{{{failing}}}') GROUP BY id")

        # One bad row at a time, in a batch of good ones.
        by_message = {message: id_ for id_, _, message in self.rng.sample(failures, len(failures))}
        chosen = self.rng.sample(failures, min(ERRORS_TRIED, len(failures)))
        for id_ in {*by_message.values(), *(row[0] for row in chosen)}:
            self.compare(f"{select} id = {id_} OR id <> ALL ('{{{failing}}}') GROUP BY id")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=randrange(10**6), help="default: random")
    parser.add_argument("--rows", type=int, default=2500, help="of a kind; default: %(default)s")
    args = parser.parse_args()

    with start_cluster(2) as cluster:
        trial = Trial(cluster.coordinator.connect(), Random(args.seed))
        run(trial.session, SETUP)
        for left, right in PAIRS:
            trial.load(left, right, args.rows)
            for expression in expressions(trial.rng, left, right):
                trial.try_expression(expression)
            for query in summaries(left, right):
                trial.require_vectors(query, "Vector Seq Scan")
                trial.compare(query)
        crashes = cluster.new_crashes()

    counts = trial.counts
    print(*crashes, sep="\n")
    print(
        f"seed {args.seed}: {counts['results']} results and {counts['errors']} errors compared, "
        f"{counts['failed']} failed"
    )
    return int(bool(counts["failed"] or crashes or not counts["errors"]))


if __name__ == "__main__":
    sys.exit(main())
