-- COPY, INSERT ... SELECT, ANALYZE and VACUUM on distributed tables.
\set ECHO none
\i sql/include/admin.sql
\set ECHO all

-- What a statement does to a table in schema "plain" and to its distributed twin.
CREATE SCHEMA plain;
CREATE FUNCTION outcome(statement text, schema text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
    detail text;
    context text;
BEGIN
    PERFORM set_config('search_path', schema || ', public', true);
    TRUNCATE t;
    BEGIN
        EXECUTE statement;
    EXCEPTION WHEN OTHERS THEN
        GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, context = PG_EXCEPTION_CONTEXT;
        result := concat_ws(' ', SQLSTATE, SQLERRM, nullif(detail, ''), substring(context FROM '^COPY t, line \d+'));
    END;
    RETURN concat_ws(' ', result, (SELECT coalesce(string_agg(t::text, ' ' ORDER BY t::text), 'no rows') FROM t));
END
$$;
CREATE FUNCTION compare(statement text, OUT same boolean, OUT outcome text) LANGUAGE sql AS $$
    SELECT plain = spread, spread FROM outcome(statement, 'plain') plain, outcome(statement, 'public') spread
$$;
CREATE FUNCTION compare_file(content bytea, options text, OUT same boolean, OUT outcome text)
LANGUAGE plpgsql AS $$
DECLARE
    file text := current_setting('data_directory') || '/load.csv';
    object oid := lo_from_bytea(0, content);
BEGIN
    PERFORM lo_export(object, file);
    SELECT * INTO same, outcome FROM compare(format('COPY t FROM %L %s', file, options));
END
$$;

CREATE TABLE t (gone int, id int NOT NULL, name text, price numeric CHECK (price >= 0));
ALTER TABLE t DROP gone;
CREATE TABLE plain.t (LIKE t INCLUDING ALL);
SELECT dist_join.distribute('t');

-- A CSV as people save it.
\pset format unaligned
SELECT form, same, outcome
FROM (VALUES
    ('plain', E'1,a,1.5\n2,b,2\n'::bytea, 'CSV'),
    ('CRLF', E'1,a,1.5\r\n2,b,2\r\n', 'CSV'),
    ('CR, no last line end', E'1,a,1.5\r2,b,2', 'CSV'),
    ('mixed line ends', E'1,a,1.5\n2,b,2\r\n', 'CSV'),
    ('semicolons', E'1;a,b;1.5\n', $$CSV DELIMITER ';'$$),
    ('semicolons, unannounced', E'1;a;1.5\n', 'CSV'),
    ('tabs', E'1\ta b\t\\\\N\n', ''),
    ('header', E'id,name,price\n1,a,1\n', '(FORMAT csv, HEADER match)'),
    ('header, unannounced', E'id,name,price\n1,a,1\n', 'CSV'),
    ('byte order mark', E'\\357\\273\\277id,name,price\n1,a,1\n', 'CSV HEADER'),
    ('Windows-1252', E'1,caf\\351 \\200,1\n', $$CSV ENCODING 'WIN1252'$$),
    ('Windows-1252, unannounced', E'1,caf\\351,1\n', 'CSV'),
    ('quotes', E'"1","say ""hi"", then\ttab",1\n', 'CSV'),
    ('single quotes', E'1,''a,b'',1\n', $$CSV QUOTE ''''$$),
    ('empty cells', E'1,,\n2,"",\n', 'CSV'),
    ('NA', E'1,NA,NA\n', $$CSV NULL 'NA' FORCE NOT NULL name$$),
    ('empty key', E'1,a,1\n,b,2\n', 'CSV'),
    ('empty line', E'1,a,1\n\n2,b,2\n', 'CSV'),
    ('decimal comma', E'1,a,1\n2,b,"2,5"\n', 'CSV'),
    ('failed check', E'1,a,1\n2,b,-2\n', 'CSV'),
    ('filter', E'1,a,1\n2,b,2\n', 'CSV WHERE id > 1'),
    ('empty file', '', 'CSV')
) AS files (form, content, options), compare_file(content, options);
\pset format aligned

-- A bad line after many batches loads nothing, and the session goes on.
SELECT * FROM compare_file(
    (SELECT string_agg(g || ',name,1', E'\n') || E'\nlast,x,1' FROM generate_series(1, 50000) g)::bytea, 'CSV');
CREATE UNIQUE INDEX ON t (id);
CREATE UNIQUE INDEX ON plain.t (id);
SELECT outcome FROM compare_file(
    (SELECT E'1,twice,1\n' || string_agg(g || ',name,1', E'\n') FROM generate_series(1, 50000) g)::bytea, 'CSV');
SELECT * FROM compare($$INSERT INTO t SELECT g, 'x', 40000 - g FROM generate_series(1, 50000) g$$);

-- Shards that are new in the transaction are packed as well as a plain table.
CREATE TABLE packed AS SELECT g AS id, repeat('x', 200) AS filler FROM generate_series(1, 100000) g;
SELECT pg_relation_size('packed') AS plain_bytes \gset
SELECT dist_join.distribute('packed');
SELECT bytes < 1.1 * :plain_bytes AS packed FROM dist_join.tables WHERE table_name = 'packed'::regclass;
DROP TABLE packed;

-- Values keep their meaning under any settings, in either form of transfer.
CREATE TABLE binary_types (id int, t text, j jsonb, a text[], d date, i interval, f float8);
CREATE TABLE text_types (LIKE binary_types, p point, r regclass);
SELECT dist_join.distribute('binary_types'), dist_join.distribute('text_types');
CREATE TABLE source AS
SELECT g AS id, t, to_jsonb(t) AS j, ARRAY[t, NULL] AS a, date '2024-03-01' AS d,
       interval '-1 day +2 hours' AS i, 1 / 3::float8 AS f
FROM unnest(ARRAY[E'a\tb\nc\rd\\.', '\N', E'\\.', '', NULL, U&'\00E9\4E16', repeat('wide', 100000)])
     WITH ORDINALITY AS v (t, g);
SET datestyle = 'SQL, DMY';
SET intervalstyle = sql_standard;
SET extra_float_digits = -5;
INSERT INTO binary_types TABLE source;
INSERT INTO text_types SELECT *, '(1,2)', 'pg_class' FROM source;
SET client_encoding = latin1;
INSERT INTO binary_types TABLE source;
RESET ALL;
SELECT count(*) FROM binary_types NATURAL JOIN (SELECT id, t, j, a, d, i, f FROM source) s;
SELECT count(*) FROM text_types NATURAL JOIN source;
SELECT count(*) FROM binary_types WHERE t IS NULL;

-- Triggers see the rows so far, and defaults are the coordinator's.
CREATE TABLE counted (id serial, seen bigint, note text);
SELECT dist_join.distribute('counted');
COPY counted (note) FROM STDIN;
a
b
\.
CREATE FUNCTION count_rows() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN RAISE NOTICE '% rows', (SELECT count(*) FROM counted); RETURN NULL; END $$;
CREATE TRIGGER count_rows AFTER INSERT ON counted EXECUTE FUNCTION count_rows();
COPY counted (note) FROM STDIN;
c
\.
DELETE FROM counted WHERE id > 1;
COPY counted TO STDOUT (FORMAT csv, HEADER);
COPY counted (note) TO STDOUT;

-- A load leaves statistics, if it grew the table enough.
CREATE VIEW planner_knows AS
SELECT reltuples, (SELECT count(*) FROM pg_stats WHERE (schemaname, tablename) = ('public', 't') AND inherited) AS columns
FROM pg_class WHERE oid = 't'::regclass;
TRUNCATE t;
TABLE planner_knows;
INSERT INTO t SELECT g, 'x', g FROM generate_series(1, 40000) g;
TABLE planner_knows;
INSERT INTO t SELECT id + 40000, name, price FROM t WHERE id <= 1000;
TABLE planner_knows;
SET dist_join.analyze_after_load = off;
INSERT INTO t SELECT id + 50000, name, price FROM t;
RESET dist_join.analyze_after_load;
SELECT problem, table_name, detail, remedy FROM dist_join.check();
ANALYZE;
TABLE planner_knows;
SELECT sum(reltuples) FROM pg_class WHERE relname LIKE 't\_dn_';

-- ANALYZE fetches samples: a domain counts the values that arrive here.
CREATE SEQUENCE arrivals;
CREATE DOMAIN noticed AS int;
CREATE TABLE big (id int, n noticed[]);
INSERT INTO big SELECT g, ARRAY[g % 5] FROM generate_series(1, 40000) g;
SELECT dist_join.distribute('big');
ALTER DOMAIN noticed ADD CHECK (nextval('public.arrivals') > 0) NOT VALID;
SET default_statistics_target = 5;
ANALYZE big;
SELECT last_value BETWEEN 1000 AND 3000 AS sampled, n_distinct
FROM arrivals, pg_stats WHERE tablename = 'big' AND attname = 'n';
RESET default_statistics_target;

-- VACUUM and REINDEX reach the shards.
DELETE FROM t WHERE id > 100;
BEGIN;
VACUUM t;
ROLLBACK;
VACUUM (FULL, ANALYZE) t, plain.t;
SELECT * FROM on_nodes($$SELECT pg_relation_size('t') / current_setting('block_size')::int$$);
TABLE planner_knows;
VACUUM (FREEZE, PARALLEL 0, INDEX_CLEANUP auto);
SELECT * FROM on_nodes($$SELECT vacuum_count FROM pg_stat_user_tables WHERE relname = 'big'$$);
CREATE TABLE files AS SELECT * FROM dist_join.run_on_datanodes($$SELECT pg_relation_filenode('t_id_idx')$$);
REINDEX INDEX CONCURRENTLY t_id_idx;
SELECT count(*) FROM files NATURAL JOIN dist_join.run_on_datanodes($$SELECT pg_relation_filenode('t_id_idx')$$);
REINDEX TABLE t;

-- A statement does not read its own writes, though its scans start one by one.
CREATE TABLE days (day int, id int) PARTITION BY RANGE (day);
CREATE TABLE days_0 PARTITION OF days FOR VALUES FROM (0) TO (1);
CREATE TABLE days_1 PARTITION OF days FOR VALUES FROM (1) TO (9);
INSERT INTO days SELECT 0, generate_series(1, 100);
SELECT dist_join.distribute('days', 'id');
SET dist_join.enabled = off;
SET enable_async_append = off;
WITH added AS (INSERT INTO days SELECT day + 1, id FROM days RETURNING day)
SELECT count(*), max(day) FROM added;
WITH moved AS (DELETE FROM days RETURNING *) INSERT INTO days SELECT day, id + 1 FROM moved RETURNING 1 \g /dev/null
SELECT count(*), min(id), max(id) FROM days;

-- Rows that are deleted one at a time go by ctid, which is unique in a shard.
WITH gone AS (DELETE FROM days WHERE day = 0 AND random() < 2 RETURNING 1) SELECT count(*) FROM gone;
DELETE FROM days d USING days other WHERE d.id = other.id + 1;
SELECT * FROM days;

-- A trigger or a default of COPY may run the session's first GATHER, with a stream.
CREATE TABLE known AS SELECT i AS id FROM generate_series(1, 30) i;
CREATE TABLE child (id int PRIMARY KEY, peers bigint);
SELECT dist_join.distribute('known'), dist_join.distribute('child');
CREATE FUNCTION peers() RETURNS bigint LANGUAGE plpgsql SET dist_join.force = on AS $$
BEGIN
    RETURN (SELECT count(*) FROM known a JOIN known b ON a.id = b.id + 1);
END $$;
ALTER TABLE child ALTER peers SET DEFAULT peers();
\connect
COPY child (id) FROM PROGRAM 'seq 3';
SELECT * FROM child ORDER BY id;

-- A default that catches errors must not catch that of the rows before it.
CREATE TABLE padded (id int PRIMARY KEY, pad text DEFAULT repeat('x', 40000), seen bigint);
SELECT dist_join.distribute('padded');
CREATE FUNCTION seen() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT count(*) FROM known);
EXCEPTION WHEN OTHERS THEN
    RETURN NULL;
END $$;
ALTER TABLE padded ALTER seen SET DEFAULT seen();
\set VERBOSITY sqlstate
COPY padded (id) FROM PROGRAM 'yes 1 | head -n 3';
\set VERBOSITY default
COPY padded (id) FROM PROGRAM 'seq 20';
SELECT count(*), min(seen) FROM padded;

-- A sample has only so many wide values, and counts the others all the same.
CREATE TABLE documents AS
SELECT i AS id, CASE WHEN i % 4 > 0 THEN repeat(md5(i::text), 200) END AS body,
       ARRAY(SELECT generate_series(1, 500 + i % 2)) AS words
FROM generate_series(1, 1000) i;
SET default_statistics_target = 10;
SELECT dist_join.distribute('documents');
RESET default_statistics_target;
SELECT attname, null_frac, n_distinct, (most_common_elems::text::int[])[1] IS NOT NULL AS has_elements
FROM pg_stats WHERE tablename = 'documents' ORDER BY attname;
