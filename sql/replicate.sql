-- Every way of writing to a replicated table reaches its copies.
\set ECHO none
\i sql/include/admin.sql
\set ECHO all

CREATE FUNCTION copies_match(name text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    query text := format('SELECT count(*) || md5(coalesce(string_agg(t::text, '' '' ORDER BY t::text), '''')) FROM %s t', name);
    local text;
BEGIN
    EXECUTE query INTO local;
    RETURN (SELECT bool_and(result = local) FROM dist_join.run_on_datanodes(query));
END
$$;

-- No key, duplicates, NULLs, and a type without equality.
CREATE TABLE r (gone int, n int, t text, j json, twice int GENERATED ALWAYS AS (n * 2) STORED);
ALTER TABLE r DROP COLUMN gone;
INSERT INTO r VALUES (1, 'a', '{}'), (1, 'a', '{}'), (1, 'a', '{}'), (2, NULL, NULL), (2, '', NULL);
SELECT dist_join.replicate('r');
SELECT * FROM on_nodes('SELECT count(*) FROM r');

DELETE FROM r WHERE ctid = (SELECT min(ctid) FROM r WHERE n = 1);
UPDATE r SET n = 3 WHERE t IS NULL;
INSERT INTO r VALUES (4, E'tab\t"quote" \\ (paren)', '[1,  2]'), (5, repeat('toast', 100000), NULL);
COPY r FROM STDIN;
6	copied	\N
\.
MERGE INTO r USING (VALUES (4), (5), (7)) v (n) ON r.n = v.n
    WHEN MATCHED AND v.n = 4 THEN DELETE
    WHEN MATCHED THEN UPDATE SET j = '5'
    WHEN NOT MATCHED THEN INSERT (n) VALUES (v.n);
SELECT copies_match('r'), count(*) FROM r;

-- Savepoints, and a row that comes and goes.
BEGIN;
INSERT INTO r VALUES (10);
SAVEPOINT s;
DELETE FROM r;
ROLLBACK TO s;
SAVEPOINT s;
TRUNCATE r;
ROLLBACK TO s;
UPDATE r SET n = 11 WHERE n = 10;
COMMIT;
BEGIN;
INSERT INTO r VALUES (20);
SAVEPOINT s;
INSERT INTO r VALUES (21);
ROLLBACK TO s;
DELETE FROM r WHERE n = 20;
COMMIT;
BEGIN;
DELETE FROM r;
ROLLBACK;
SELECT copies_match('r'), count(*) FROM r;

-- More changes than fit into memory.
SET work_mem = '64kB';
INSERT INTO r (n) SELECT generate_series(100, 5000);
RESET work_mem;
SELECT copies_match('r'), count(*) FROM r;
TRUNCATE r;
SELECT copies_match('r'), count(*) FROM r;

-- Upserts, cascades, and a trigger that changes the rows of its own statement.
CREATE TABLE parent (id int PRIMARY KEY, day date, f float8);
CREATE TABLE child (id int REFERENCES parent ON DELETE CASCADE ON UPDATE CASCADE, n int);
SELECT dist_join.replicate('parent'), dist_join.replicate('child');
CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN UPDATE child SET n = n + 1; RETURN NULL; END $$;
CREATE TRIGGER bump AFTER INSERT ON child FOR EACH ROW EXECUTE FUNCTION bump();
SET datestyle = 'SQL, DMY';
SET extra_float_digits = -3;
INSERT INTO parent SELECT g, date '2024-03-01' + g, g / 7.0 FROM generate_series(1, 3) g;
INSERT INTO parent VALUES (3), (4) ON CONFLICT (id) DO UPDATE SET id = 30;
INSERT INTO child VALUES (1, 0), (2, 0), (30, 0);
DELETE FROM parent WHERE id = 1;
UPDATE parent SET id = 20 WHERE id = 2;
RESET datestyle;
RESET extra_float_digits;
SELECT * FROM on_nodes('SELECT * FROM child');
SELECT * FROM on_nodes('SELECT * FROM parent');

-- The triggers cannot be switched off.
SET session_replication_role = replica;
INSERT INTO r VALUES (1);
RESET session_replication_role;
ALTER TABLE r DISABLE TRIGGER ALL;
INSERT INTO r VALUES (2);
ALTER TABLE r ENABLE TRIGGER ALL;
SET session_replication_role = replica;
INSERT INTO r VALUES (3);
RESET session_replication_role;
SELECT copies_match('r'), count(*) FROM r;

-- DDL, also amid changes that have not been sent.
BEGIN;
UPDATE r SET t = 'filled';
ALTER TABLE r ALTER t SET NOT NULL, ADD id serial, DROP j;
INSERT INTO r (n, t) VALUES (4, 'new');
ALTER TABLE r ALTER t TYPE text USING upper(t);
COMMIT;
CREATE INDEX CONCURRENTLY r_t ON r (t);
ALTER TABLE r ADD PRIMARY KEY (id);
CREATE SCHEMA other;
BEGIN;
DELETE FROM r WHERE n = 1;
ALTER TABLE r RENAME t TO label;
ALTER TABLE r RENAME TO s;
ALTER TABLE s SET SCHEMA other;
COMMIT;
SELECT * FROM remote_shape('other.s');
SELECT * FROM on_nodes('SELECT * FROM other.s');
DROP INDEX CONCURRENTLY other.r_t;

-- A copy that was changed behind our back is mended by the next miss.
SELECT count(*) FROM dist_join.run_on_datanodes('DELETE FROM other.s');
DELETE FROM other.s WHERE n = 2;
SELECT copies_match('other.s'), count(*) FROM other.s;

-- A datanode that comes later gets its copies.
\getenv spare DN5_CONNINFO
SELECT dist_join.add_datanode('dn5', :'spare');
INSERT INTO other.s (n, label) VALUES (9, 'later');
SELECT * FROM on_nodes('SELECT count(*) FROM other.s');
SELECT * FROM remote_shape('other.s');

-- What would get past the triggers is refused.
CREATE TABLE heir () INHERITS (parent);
CREATE TABLE ranges (id int, n int) PARTITION BY RANGE (id);
ALTER TABLE ranges ATTACH PARTITION child DEFAULT;
SELECT dist_join.replicate('ranges');
CREATE TYPE mood AS ENUM ('calm');
CREATE TEMP TABLE moods (m mood);
SELECT dist_join.replicate('moods');

DROP SCHEMA other CASCADE;
SELECT * FROM on_nodes($$SELECT to_regclass('other.s')$$);
