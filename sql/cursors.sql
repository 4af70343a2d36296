-- What may happen between DECLARE and FETCH.  Each case runs on plain tables
-- too, and with Foreign Scans, and a difference would show as a second row.
\set SHOW_CONTEXT never
SET client_min_messages = warning;
CREATE SCHEMA plain;
CREATE SCHEMA distributed;
CREATE TABLE plain.t (id int, n int);
CREATE TABLE plain.r (id int, m int);
CREATE TABLE plain.p (id int, n int) PARTITION BY RANGE (n);
CREATE TABLE plain.p1 PARTITION OF plain.p FOR VALUES FROM (0) TO (10);
CREATE TABLE plain.p2 PARTITION OF plain.p FOR VALUES FROM (10) TO (20);
CREATE TABLE distributed.t (id int, n int);
CREATE TABLE distributed.r (id int, m int);
CREATE TABLE distributed.p (id int, n int) PARTITION BY RANGE (n);
CREATE TABLE distributed.p1 PARTITION OF distributed.p FOR VALUES FROM (0) TO (10);
CREATE TABLE distributed.p2 PARTITION OF distributed.p FOR VALUES FROM (10) TO (20);
SELECT dist_join.distribute('distributed.t', 'id'), dist_join.replicate('distributed.r'),
       dist_join.distribute('distributed.p', 'id');
INSERT INTO plain.t SELECT i, i FROM generate_series(1, 6) i;
INSERT INTO plain.r TABLE plain.t;
INSERT INTO plain.p TABLE plain.t;
INSERT INTO distributed.t TABLE plain.t;
INSERT INTO distributed.r TABLE plain.t;
INSERT INTO distributed.p TABLE plain.t;
SET dist_join.force = on;

-- What the first FETCH gives after a command, or the error.
CREATE FUNCTION outcome(schema text, streams bool, query text, command text)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    line record;
BEGIN
    PERFORM set_config('search_path', schema || ', public', true);
    PERFORM set_config('dist_join.enabled', streams::text, true);
    EXECUTE 'DECLARE c CURSOR FOR ' || query;
    EXECUTE command;
    EXECUTE 'FETCH c' INTO line;
    RAISE '%', line;
EXCEPTION WHEN OTHERS THEN
    RETURN CASE WHEN SQLSTATE = 'P0001' THEN SQLERRM ELSE SQLSTATE || ': ' || SQLERRM END;
END
$$;
CREATE FUNCTION all_give(query text, command text) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT outcome('plain', true, query, command)
    UNION SELECT outcome('distributed', true, query, command)
    UNION SELECT outcome('distributed', false, query, command) ORDER BY 1
$$;
\pset format unaligned
\pset tuples_only

-- A cursor keeps its tables from being changed.
\set sum 'SELECT sum(n) FROM t'
SELECT all_give(:'sum', 'TRUNCATE t');
SELECT all_give(:'sum', 'DROP TABLE t');
SELECT all_give(:'sum', 'ALTER TABLE t DROP n');
SELECT all_give(:'sum', 'ALTER TABLE t ALTER n TYPE bigint');
SELECT all_give(:'sum', 'ALTER TABLE t ADD PRIMARY KEY (id)');
SELECT all_give(:'sum', 'CREATE INDEX ON t (n)');
SELECT all_give(:'sum', 'CREATE UNIQUE INDEX ON t (id)');
SELECT all_give(:'sum', 'MOVE c; TRUNCATE t');
SELECT all_give('SELECT n FROM t WHERE id = 1', 'TRUNCATE t');
SELECT outcome('distributed', true, 'SELECT n FROM t TABLESAMPLE SYSTEM (100)', 'TRUNCATE t');
SELECT all_give('SELECT n FROM t FOR UPDATE', 'CREATE INDEX ON t (n)');

-- Wherever in the query the table is.
\set join 'SELECT sum(m) FROM t JOIN r USING (id)'
SELECT all_give(:'join', 'TRUNCATE r');
SELECT all_give(:'join', 'DROP TABLE r');
SELECT all_give(:'join', 'ALTER TABLE r DROP m');
SELECT all_give(:'join', 'CREATE INDEX ON r (m)');
SELECT all_give('SELECT * FROM (SELECT n FROM t GROUP BY n) s JOIN p USING (n)', 'TRUNCATE t');
SELECT all_give('SELECT n FROM t WHERE n = 1 OR n > (SELECT max(m) FROM r WHERE r.id < t.id)', 'TRUNCATE r');

-- Only the partitions that it reads, and only while it is open.
\set part 'SELECT sum(n) FROM p WHERE n < 10'
SELECT all_give(:'part', 'TRUNCATE p');
SELECT all_give(:'part', 'ALTER TABLE p ALTER n SET NOT NULL');
SELECT all_give(:'part', 'ALTER TABLE p ADD PRIMARY KEY (id, n)');
SELECT all_give(:'part', 'TRUNCATE p2');
SELECT all_give(:'part', 'CREATE UNIQUE INDEX ON p2 (id)');
SELECT all_give(:'part', 'CREATE TABLE p3 PARTITION OF p FOR VALUES FROM (20) TO (30)');
SELECT all_give(:'sum', $$TRUNCATE r; ANALYZE t; GRANT SELECT ON t TO PUBLIC; COMMENT ON TABLE t IS ''$$);
SELECT all_give(:'sum', 'CLOSE c; TRUNCATE t; DECLARE c CURSOR FOR SELECT count(*) FROM t');

-- A running query does the same.
CREATE FUNCTION run(command text) RETURNS int LANGUAGE plpgsql
AS 'BEGIN EXECUTE command; RETURN 1; END';
SELECT all_give('SELECT 1', $$SELECT run('TRUNCATE t') FROM t$$);

-- The datanodes are asked by name, so these differ: they are refused.
SELECT all_give(:'sum', 'ALTER TABLE t RENAME n TO k');
SELECT all_give(:'sum', 'ALTER TABLE t RENAME TO u');
SELECT all_give(:'sum', 'ALTER TABLE t SET SCHEMA public');
SELECT all_give(:'sum', $$SELECT run(format('ALTER SCHEMA %I RENAME TO other', current_schema))$$);
SELECT all_give(:'part', 'ALTER TABLE p RENAME n TO k');

-- Other names do not matter.
CREATE INDEX t_n ON plain.t (n);
CREATE INDEX t_n ON distributed.t (n);
SELECT all_give(:'sum', 'ALTER INDEX t_n RENAME TO t_k');
SELECT all_give(:'part', 'ALTER TABLE p RENAME TO q; ALTER TABLE p2 RENAME TO q2');
SELECT all_give(:'join', 'ALTER TABLE r RENAME m TO k; ALTER TABLE r RENAME id TO m');
SELECT all_give(:'join', 'ALTER TABLE r RENAME TO s');
SELECT all_give(:'join', 'ALTER TABLE r SET SCHEMA public');

-- Nor can the rows be taken away from under it.
SELECT outcome('distributed', true, :'sum', $$SELECT dist_join.undistribute('t')$$) ~ '^55006';
SELECT outcome('distributed', true, :'sum', $$SELECT dist_join.remove_datanode('dn4')$$) ~ '^55006';
SELECT outcome('distributed', true, :'join', $$SELECT dist_join.undistribute('r')$$);

-- It reads with the rights of the role that has declared it.
CREATE ROLE regress_fetcher;
SELECT all_give(:'sum', 'SET LOCAL ROLE regress_fetcher');
SELECT dist_join.grant_access('regress_fetcher');
SELECT all_give(:'sum', 'SET LOCAL ROLE regress_fetcher');
SELECT all_give(:'join', 'SET LOCAL ROLE regress_fetcher');
SELECT all_give('SELECT sum(a.n) FROM t a JOIN t b USING (n)', 'SET LOCAL ROLE regress_fetcher');
SELECT all_give('SELECT n, current_user FROM t WHERE id = 1', 'SET LOCAL ROLE regress_fetcher');

-- And locks with them, though the datanodes do not know the other role.
SELECT dist_join.revoke_access('regress_fetcher');
DROP ROLE regress_fetcher;
CREATE ROLE regress_stranger;
SELECT all_give('SELECT n FROM t WHERE id = 1 FOR UPDATE', 'SET LOCAL ROLE regress_stranger');
CREATE FOREIGN TABLE distributed.f (m int) SERVER dn1 OPTIONS (schema_name 'distributed', table_name 'r');
CREATE TABLE plain.f AS SELECT m FROM plain.r;
SELECT all_give('SELECT sum(m) FROM f', 'SET LOCAL ROLE regress_stranger');
CREATE TABLE distributed.h (m int) PARTITION BY LIST (m);
ALTER TABLE distributed.h ATTACH PARTITION distributed.f DEFAULT;
CREATE TABLE plain.h AS TABLE plain.f;
SELECT all_give('SELECT m FROM h WHERE m = 1 FOR UPDATE', 'SET LOCAL ROLE regress_stranger');
DROP ROLE regress_stranger;
