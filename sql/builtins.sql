-- Each built-in function, operator, cast and aggregate that is sent to the
-- datanodes gives there what it gives here, under unusual settings.
\set ECHO none
\i sql/include/compare.sql
\set ECHO all

\set types 'CREATE TYPE mood AS ENUM (''sad'', ''glad''); CREATE TYPE pair AS (m mood, t timestamptz)'
:types;
SELECT count(*) FROM dist_join.run_on_datanodes(:'types');

-- Each type has a column of its name, with these three values.
CREATE TABLE samples (type regtype, texts text[]);
INSERT INTO samples VALUES
    ('bool', '{t,f,t}'), ('"char"', '{a,r,b}'), ('name', '{abc,UTF8,Select}'), ('oid', '{1,16400,3}'),
    ('int2', '{1,2,-3}'), ('int4', '{2,1,-3}'), ('int8', '{3,1,-2}'), ('numeric', '{1.50,2,-0.3}'),
    ('float4', '{0.1,2,-0.3}'), ('float8', '{0.1,2,-0.3}'), ('money', '{1.5,2,-3}'),
    ('text', '{hour,IST,"a\\b %s"}'), ('varchar', '{1,now,"{NULL}"}'), ('bpchar', '{"a ",B,1}'),
    ('bytea', '{"\\x00ff",a,""}'), ('bit varying', '{101,1,0}'), ('bit', '{1,0,1}'),
    ('date', '{2024-03-01,1999-12-31,infinity}'), ('time', '{12:00,01:02:03.5,00:00}'),
    ('timetz', '{12:00+01,01:02-08,00:00+00}'), ('interval', '{"-1 day 02:00","1 mon",1.5s}'),
    ('timestamp', '{"2024-03-01 02:00","1999-12-31 23:59",-infinity}'),
    ('timestamptz', '{"2024-03-01 22:00+00","1999-12-31 23:59+00",infinity}'),
    ('uuid', ARRAY[md5('a'), md5('b'), md5('c')]), ('pg_lsn', '{1/2,0/FF,A/0}'), ('tid', '{"(1,2)","(0,1)","(3,3)"}'),
    ('xid', '{5,6,7}'), ('xid8', '{5,6,7}'), ('inet', '{10.0.0.1/8,::1,1.2.3.4}'), ('cidr', '{10.0.0.0/8,::1,1.2.3.0/24}'),
    ('macaddr', '{08002b010203,08002b010204,ffffffffffff}'), ('macaddr8', '{08002b010203,08002b010204,ffffffffffff}'),
    ('json', ARRAY['{"hour": 1}', '[1, "a"]', '1']), ('jsonb', ARRAY['{"hour": 1}', '[1, "a"]', '1']),
    ('jsonpath', '{$.hour,"$[0] > 0",$}'), ('tsvector', '{"a:1 b:2",c,""}'), ('tsquery', '{"a & b",!c,a}'),
    ('point', ARRAY['(0.1,2)', '(3,4)', '(0,0)']), ('box', ARRAY['(0.1,2),(3,4)', '(0,0),(1,1)', '(5,5),(6,7)']),
    ('lseg', ARRAY['(0.1,2),(3,4)', '(0,0),(1,1)', '(5,5),(6,7)']), ('line', ARRAY['{1,2,3}', '{0,1,0}', '{1,0,0}']),
    ('path', ARRAY['[(0,0),(1,1)]', '((0,0),(1,1),(2,0))', '[(3,3),(4,5)]']), ('circle', ARRAY['0,0,1', '1,1,0.1', '5,5,2']),
    ('polygon', ARRAY['(0,0),(1,1),(2,0)', '(0,0),(5,5),(9,0)', '(3,3),(4,5),(6,1)']),
    ('int4[]', ARRAY['{1,2}', '{1}', '{NULL}']), ('text[]', ARRAY['{hour,a}', '{0}', '{NULL}']),
    ('float8[]', ARRAY['{1,2,3}', '{1,2,3,4,5,6}', '{}']), ('int8[]', ARRAY['{1,2}', '{0,0}', '{}']),
    ('tstzrange', ARRAY['[2024-03-01,2024-04-01)', '(,2000-01-01]', 'empty']),
    ('tstzmultirange', ARRAY['{[2024-03-01,2024-04-01)}', '{(,2000-01-01]}', '{}']),
    ('mood', '{sad,glad,sad}'), ('mood[]', ARRAY['{sad,glad}', '{glad}', '{NULL}']),
    ('pair', ARRAY['(sad,2024-03-01)', '(glad,)', '(,)']);
SELECT format('CREATE TABLE vals AS SELECT id, %s FROM generate_series(1, 3) id',
              string_agg(format('(%L::text[])[id]::%s AS %I', texts, type, type::text), ', ')) AS create_vals
FROM samples \gset
:create_vals;
CALL place('vals', 'id');

-- The columns to pass for some types; NULL if there is none for one of them.
CREATE FUNCTION arguments(types regtype[]) RETURNS text[] RETURN (
    SELECT CASE WHEN count(*) = count(samples.type) THEN array_agg(quote_ident(samples.type::text) ORDER BY n) END
    FROM unnest(types) WITH ORDINALITY wanted (type, n) LEFT JOIN samples ON samples.type = CASE
        WHEN wanted.type::text ~ 'any.*multirange' THEN 'tstzmultirange'
        WHEN wanted.type::text ~ 'any.*range' THEN 'tstzrange'
        WHEN wanted.type::text ~ 'anyarray|anycompatiblearray' THEN 'mood[]'
        WHEN wanted.type::text ~ '"any"|record' THEN 'pair'
        WHEN wanted.type::text ~ '^any' THEN 'mood'
        ELSE wanted.type END);

CREATE TABLE calls (kind text, call text);
INSERT INTO calls
SELECT CASE prokind WHEN 'f' THEN 'function' ELSE 'aggregate' END,
       format('%I(%s)', proname, array_to_string(args, ', '))
FROM pg_proc, arguments(proargtypes::oid[]) args
WHERE oid < 10000 AND provolatile <> 'v' AND NOT proretset AND args IS NOT NULL
  AND (prokind = 'f' OR oid IN (SELECT aggfnoid FROM pg_aggregate WHERE aggkind = 'n'))
  AND oid NOT IN (SELECT oprcode FROM pg_operator)
UNION ALL
SELECT 'operator', concat(CASE WHEN oprleft <> 0 THEN args[1] END, ' ', oprname, ' ', args[cardinality(args)])
FROM pg_operator, arguments(array_remove(ARRAY[oprleft, oprright], 0)) args
WHERE oid < 10000 AND args IS NOT NULL
UNION ALL
SELECT 'cast', format('%I::%s', source.type::text, target.type)
FROM samples source, samples target
WHERE (source.type, target.type) IN (SELECT castsource, casttarget FROM pg_cast)
   OR source.type = 'varchar'::regtype;

-- A filter that cannot be sent keeps the whole scan from a GATHER.
SET dist_join.force = on;
DELETE FROM calls
WHERE kind <> 'aggregate' AND outcome(format('EXPLAIN SELECT FROM vals WHERE (%s)::text IS NULL', call), 'public') !~ 'GATHER';
SELECT kind, count(*) > minimum
FROM calls JOIN (VALUES ('aggregate', 100), ('cast', 100), ('function', 700), ('operator', 700)) m (kind, minimum) USING (kind)
GROUP BY kind, minimum ORDER BY kind;

SET timezone = 'Asia/Kolkata';
SET timezone_abbreviations = 'India';
SET datestyle = 'SQL, DMY';
SET intervalstyle = sql_standard;
SET extra_float_digits = -2;
SET bytea_output = escape;
SET array_nulls = off;
SET quote_all_identifiers = on;
SELECT call, id, verdict
FROM calls, generate_series(1, 3) id, same(format('SELECT (%s)::text FROM vals WHERE id = %s', call, id)) verdict
WHERE verdict ~ '^WRONG';
