CREATE TYPE mood AS ENUM ('sad', 'glad');

CREATE TYPE pair AS (number integer, feeling mood);

-- Between them, these have every encoding and alignment of a column.
CREATE TABLE shapes AS VALUES
    ($$SELECT$$),
    ($$VALUES (1, 2::int8), (NULL, 3)$$),
    ($$VALUES (true, 1::int2, 'x'::"char", 1.5::float8), (NULL, 2::int2, NULL, 0)$$),
    ($$VALUES (true, interval '1 day', '(1,2)'::tid, 'n'::name, gen_random_uuid())$$),
    ($$VALUES (12.50, 1), (1e30, 2), (-0.0001, NULL)$$),
    ($$VALUES ('a', 1.5, '{1}'::int8[]), (repeat('b', 200), NULL, '{}')$$),
    ($$SELECT rolname::text, description FROM pg_roles, pg_description LIMIT 2$$),
    ($$VALUES ('sad'::mood, '{glad}'::mood[], (1, 'sad')::pair, 'x')$$),
    ($$VALUES ('pg_class'::regclass, '{}'::aclitem[], 1)$$);

CREATE FUNCTION fuzz(target text, seconds integer) RETURNS void
LANGUAGE C AS 'targets';

