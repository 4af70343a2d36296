"""Seeded values of each type: tame ones, on which kernels take their quickest path, and wild."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from random import Random
from uuid import UUID

Maker = Callable[[Random], str]


@dataclass(frozen=True)
class Type:
    tame: Maker
    wild: Maker
    edges: tuple[str, ...]


def around(*limits: int) -> tuple[str, ...]:
    return tuple(
        str(sign * (limit + step)) for limit in limits for sign in (1, -1) for step in (-1, 0)
    )


def integer(bits: int) -> Type:
    top = 2 ** (bits - 1)
    inner = around(1, 2, *(2**n for n in (15, 21, 31, 53, 57, 62) if n < bits - 1))
    return Type(
        lambda rng: str(rng.randint(-99, 99)),
        lambda rng: str(rng.randrange(-top, top) >> rng.randrange(bits)),
        (*inner, str(top - 1), str(-top)),
    )


def floating(largest: str, least: str, exponents: int) -> Type:
    return Type(
        lambda rng: f"{rng.uniform(-99, 99):.3f}",
        lambda rng: f"{rng.uniform(-9, 9):.15f}e{rng.randint(-exponents, exponents)}",
        ("0", "-0", "1", "NaN", "Infinity", "-Infinity", largest, f"-{largest}", least),
    )


def scaled(units: int, scale: int) -> str:
    digits = str(abs(units)).rjust(scale + 1, "0")
    return f"{'-' * (units < 0)}{digits[:len(digits) - scale]}.{digits[len(digits) - scale:]}"


def wild_numeric(rng: Random) -> str:
    units = rng.randint(-9999, 9999) * 10 ** rng.randrange(18)
    if rng.random() < 0.6:
        units = rng.randrange(10 ** rng.randint(1, 22)) * rng.choice((1, -1))
    return scaled(units, rng.choice((0, 1, 2, 2, 3, 4, 5, 8, 16, rng.randrange(36))))


def day(rng: Random, span: int) -> str:
    return str(date(2000, 1, 1) + timedelta(rng.randint(-span, span)))


def moment(rng: Random, span: int) -> str:
    return f"{day(rng, span)} {rng.choice(('00:00', '00:00:00.000001', '23:59:59.999999'))}"


def words(rng: Random, letters: str, longest: int) -> str:
    return "".join(rng.choices(letters, k=rng.randint(0, longest)))


TEXT = Type(
    lambda rng: words(rng, "ab", 3),
    lambda rng: words(rng, rng.choice(("ab ", "ab", "aAé %_\\", "a日b")), rng.choice((4, 9, 20))),
    # The last three have a long header, are compressed, and are stored outside the row.
    ("", " ", "a", "a ", "a" + " " * 8, " " * 17, "ab" * 63, "ab" * 64, "ab" * 3000, "ba" * 300000),
)
MOMENTS = ("infinity", "-infinity", "2000-01-01", "4714-11-24 BC", "294276-12-31")
TIMESTAMP = Type(lambda rng: moment(rng, 5), lambda rng: moment(rng, 700_000), MOMENTS)
TYPES = {
    "bool": Type(lambda rng: rng.choice("tf"), lambda rng: rng.choice("tf"), ("t", "f")),
    "int2": integer(16),
    "int4": integer(32),
    "int8": integer(64),
    "float4": floating("3.4e38", "1.5e-45", 36),
    "float8": floating("1.7e308", "5e-324", 300),
    "numeric": Type(
        lambda rng: scaled(rng.randint(-99999, 99999), 2),
        wild_numeric,
        (
            *("0", "0.000", "1", "1.0", "1." + "0" * 40, "10000", "0.0001", "1e-31", "1e-32"),
            *("NaN", "Infinity", "-Infinity", "1e100", "1e-70", "0." + "0" * 31, "1e131071"),
            *around(2**31, 2**57),
            *(scaled(2**57 - 1, scale) for scale in (1, 17, 31)),
        ),
    ),
    "date": Type(
        lambda rng: day(rng, 5),
        lambda rng: day(rng, 700_000),
        (*MOMENTS, "0001-01-01", "0001-12-31 BC", "294277-01-01", "5874897-12-31"),
    ),
    "time": Type(
        lambda rng: f"0{rng.randrange(3)}:00", lambda rng: f"{rng.randrange(24)}:30", ("24:00",)
    ),
    "timestamp": TIMESTAMP,
    "timestamptz": TIMESTAMP,
    "uuid": Type(
        lambda rng: str(UUID(int=rng.randrange(4))),
        lambda rng: str(UUID(int=rng.randrange(256) << rng.randrange(121))),
        (str(UUID(int=0)), str(UUID(int=2**128 - 1))),
    ),
    "text": TEXT,
    "bpchar": TEXT,
}
