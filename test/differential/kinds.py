"""The data types that generated tables and expressions have.

Some values are equal though written differently, such as 1.0 and 1.00, and it is open which of
them a GROUP BY returns. Only a value that comes straight from a table may be turned into text,
and answers.py does not tell them apart.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from hashlib import md5

# Run on every node.
TYPES = """
    CREATE TYPE tier AS ENUM ('tin', 'bronze', 'silver', 'gold', 'amber');
    CREATE TYPE tagged AS (n int4, t tier);
    CREATE DOMAIN moderate AS int4 CHECK (VALUE < 1000000);
    CREATE DOMAIN small AS int4 CHECK (VALUE < 9);
    CREATE DOMAIN short AS varchar(3);
    CREATE SCHEMA ext;
    DO $$ BEGIN
      CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
      CREATE COLLATION natural_order (provider = icu, locale = 'und-u-kn');
    EXCEPTION WHEN feature_not_supported THEN  -- a build without ICU
      CREATE COLLATION nocase FROM "C";
      CREATE COLLATION natural_order FROM "C";
    END $$;
"""
TIERS = ("tin", "bronze", "silver", "gold", "amber")


@dataclass(frozen=True, eq=False)
class Kind:
    """Types whose values can share an output column."""

    types: tuple[str, ...]  # the first one is that of literals
    value: Callable[[int], str | None]  # the nth value, as text
    collation: str = ""
    has_min: bool = False
    is_exact: bool = True  # equal values are written alike
    has_less: bool = True  # the operator "<"
    extension: str = ""
    fields: tuple[tuple[str, Kind], ...] = ()  # of a whole row

    @property
    def is_anonymous(self) -> bool:
        return self.types[0] == "record"

    def literal(self, n: int) -> str:
        return f"({quote(self.value(n))}::{self.types[0]}{self.collation})"


def quote(text: str | None) -> str:
    return "NULL" if text is None else "'" + text.replace("'", "''") + "'"


def row_kind(
    name: str,
    fields: Sequence[tuple[str, Kind]],
    value: Callable[[int], str | None] = lambda _: None,
) -> Kind:
    is_exact = all(kind.is_exact for _, kind in fields)
    return Kind((name,), value, is_exact=is_exact, fields=tuple(fields))


def special(values: dict[int, str], otherwise: Callable[[int], str]) -> Callable[[int], str]:
    return lambda n: values[n] if n in values else otherwise(n)


def either_case(n: int) -> str:
    return f"{'nN'[n % 2]}{n // 2}"


def moment(n: int) -> str:
    return f"2024-02-{1 + n // 4 % 28:02} {n % 4 * 7:02}:00"


INT = Kind(("int4", "int2", "int8", "moderate"), lambda n: str(n - 3), has_min=True)
NUMERIC = Kind(
    ("numeric", "numeric(12,2)"),
    special({5: "NaN", 6: "1", 7: "1.000"}, lambda n: str(n / 2)),
    has_min=True,
    is_exact=False,
)
# Quarters, so that a sum does not depend on the order of its terms.
FLOAT = Kind(
    ("float8", "float4"),
    special({3: "-0", 5: "NaN", 7: "Infinity"}, lambda n: str(n / 4)),
    has_min=True,
    is_exact=False,
)
TEXT = Kind(
    ("text", "varchar(20)"),
    special({3: "", 4: "it's", 5: "k1 ", 6: "a\\b\n%s $1", 7: "é世", 8: "n1"}, lambda n: f"k{n}"),
    has_min=True,
)
CHAR = Kind(("char(6)", "char(9)"), lambda n: f"k{n}", has_min=True, is_exact=False)
NOCASE = Kind(("text",), either_case, " COLLATE public.nocase", has_min=True, is_exact=False)
NATURAL = Kind(("text",), lambda n: f"k{n}", " COLLATE public.natural_order", True)
DATE = Kind(("date",), special({9: "infinity"}, lambda n: moment(4 * n)[:10]), has_min=True)
TIMESTAMP = Kind(("timestamp",), moment, has_min=True)
TIMESTAMPTZ = Kind(("timestamptz",), lambda n: moment(n) + "+00", has_min=True)
INTERVAL = Kind(
    ("interval",),
    special({2: "1 mon", 3: "30 days", 4: "24 hours"}, lambda n: f"{n} days"),
    has_min=True,
    is_exact=False,
)
BOOL = Kind(("bool",), lambda n: "ft"[n % 2])
UUID = Kind(("uuid",), lambda n: md5(str(n).encode()).hexdigest())
BYTEA = Kind(("bytea",), lambda n: "\\x" + "005c" * (n % 3) + f"{n % 256:02x}")
JSONB = Kind(("jsonb",), special({3: "null", 4: "[]"}, lambda n: f'{{"a": {n}}}'))
ARRAY = Kind(("int4[]",), special({3: "{}", 4: "{1,NULL}"}, lambda n: f"{{{n % 3},{n}}}"))
RANGE = Kind(("int4range",), special({3: "empty"}, lambda n: f"[{n % 3},{n + 3})"))
ENUM = Kind(("public.tier",), lambda n: TIERS[n % 5], has_min=True)
ENUM_ARRAY = Kind(("public.tier[]",), lambda n: f"{{{TIERS[n % 5]},{TIERS[n % 3]}}}")
COMPOSITE = Kind(("public.tagged",), lambda n: f"({n % 4},{TIERS[n % 5]})")
CITEXT = Kind(("ext.citext",), either_case, has_min=True, is_exact=False, extension="citext")
HSTORE = Kind(
    ("ext.hstore",),
    special({3: "", 4: "k=>NULL"}, lambda n: f"k=>{n % 3}, v=>{n}"),
    has_less=False,
    extension="hstore",
)
LTREE = Kind(("ext.ltree",), special({3: ""}, lambda n: f"top.k{n % 3}.v{n}"), extension="ltree")

# A schema takes a few of these groups, so that its tables have columns to join on.
GROUPS = (
    (NUMERIC,),
    (NUMERIC, FLOAT),
    (TEXT,),
    (TEXT, CHAR),
    (TEXT, NOCASE),
    (NATURAL,),
    (DATE, TIMESTAMP),
    (DATE, TIMESTAMPTZ),
    (TIMESTAMP, TIMESTAMPTZ),
    (INTERVAL,),
    (BOOL,),
    (UUID,),
    (BYTEA,),
    (JSONB,),
    (ARRAY,),
    (RANGE,),
    (ENUM,),
    (ENUM_ARRAY,),
    (COMPOSITE,),
)
EXTENSION_GROUPS = ((CITEXT,), (CITEXT,), (CITEXT, HSTORE), (CITEXT, LTREE), (HSTORE, LTREE))
FAMILIES = ({INT, NUMERIC, FLOAT}, {TEXT, CHAR}, {TEXT, NOCASE}, {DATE, TIMESTAMP, TIMESTAMPTZ})


def comparable(a: Kind, b: Kind) -> bool:
    return a is b or any(a in family and b in family for family in FAMILIES)
