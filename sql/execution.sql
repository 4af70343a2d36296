-- Streaming joins in transactions, cursors, rescans and errors.
\set ECHO none
\i sql/include/compare.sql
\set ECHO all

CREATE TABLE a AS SELECT i AS id, i * 7 % 5003 AS ref FROM generate_series(1, 5000) i;
CREATE TABLE b AS SELECT i AS id, i * 11 % 5003 AS ref, repeat(md5(i::text), 8) AS pad
    FROM generate_series(1, 20000) i;
CALL place('a', 'id');
CALL place('b', 'id');
SET dist_join.force = on;

-- A join sees its transaction's writes and rollbacks, and still streams.
\set mine 'SELECT a.id, b.id FROM a JOIN b ON a.ref = b.ref WHERE a.ref < 0 ORDER BY 1, 2'
BEGIN;
INSERT INTO a VALUES (-1, -1), (-2, -2);
INSERT INTO b VALUES (-10, -1);
SELECT movement(:'mine');
:mine;
SAVEPOINT s;
INSERT INTO b VALUES (-20, -2);
:mine;
ROLLBACK TO s;
:mine;
ROLLBACK;
:mine;

-- Stopping early cancels the fragment and keeps the writes.  In full, this join
-- would return 2 * 10^12 rows.
\set endless 'SELECT a.id FROM a, b x, b y'
BEGIN;
INSERT INTO a VALUES (-1, -1);
SELECT EXISTS (:endless);
SELECT count(*) FROM (:endless LIMIT 10) q;
SELECT count(*) FROM (SELECT * FROM (:endless OFFSET 0) e WHERE random() >= 0 LIMIT 10) q;
COMMIT;
DELETE FROM a WHERE id = -1 RETURNING id;

-- So does a timeout, inside a savepoint.
BEGIN;
INSERT INTO a VALUES (-1, -1);
SAVEPOINT s;
SET LOCAL statement_timeout = '300ms';
SELECT count(*) FROM (:endless) q;
ROLLBACK TO s;
SELECT count(*) FROM a JOIN b ON a.id = -b.id;
ROLLBACK;

-- Cursors, interleaved with each other, with writes and with stock scans.
BEGIN;
DECLARE up CURSOR FOR SELECT a.id, b.id FROM a JOIN b ON a.ref = b.ref ORDER BY 1, 2;
DECLARE down SCROLL CURSOR WITH HOLD FOR
    SELECT a.id, b.id FROM a JOIN b ON a.ref = b.ref ORDER BY 1 DESC, 2;
FETCH 2 FROM up;
FETCH 2 FROM down;
UPDATE a SET ref = ref WHERE id = 1;
SAVEPOINT s;
FETCH 2 FROM up;
ROLLBACK TO s;
FETCH 1 FROM up;
CLOSE up;
FETCH BACKWARD 1 FROM down;
COMMIT;
FETCH LAST FROM down;
CLOSE down;

-- A function that needs the sessions while a join is streaming.
CREATE FUNCTION matches(wanted int) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT count(*) FROM a JOIN b USING (ref) WHERE a.id = wanted);
END $$;
SELECT try('SELECT b.pad, CASE WHEN b.id % 5000 = 1 THEN matches(a.id) END FROM a JOIN b USING (ref)');

-- A statement that writes what it joins.
CREATE TABLE c (id int, ref int);
SELECT dist_join.distribute('c');
INSERT INTO c SELECT b.id, a.id FROM a JOIN b USING (ref);
SELECT count(*) = (SELECT count(*) FROM plain.a JOIN plain.b USING (ref)) FROM c;

-- A GATHER that is rescanned, with a new parameter each time.
SELECT try('SELECT g, q.* FROM generate_series(1, 4) g,
            LATERAL (SELECT b.id, random() < 2 FROM a JOIN b USING (ref) WHERE a.ref = g ORDER BY 1 LIMIT 2) q');

-- Streams that a datanode rescans, sorts, or never reads.
SET enable_hashjoin = off;
SELECT try('SELECT count(*) FROM a JOIN b USING (ref)');
SET enable_mergejoin = off;
SET enable_material = off;
SELECT try('SELECT count(*) FROM a JOIN b USING (ref) WHERE a.id < 40 AND b.id < 900');
RESET enable_hashjoin;
RESET enable_mergejoin;
RESET enable_material;
SELECT try('SELECT count(*) FROM a JOIN b ON a.id = b.ref WHERE a.ref + 0 = 7');

-- Spools spill past work_mem, on the datanodes and in an ordered merge.
SET work_mem = '64kB';
SET dist_join.enable_broadcast = off;
SELECT try('SELECT x.pad, y.pad FROM b x FULL JOIN b y ON x.ref = y.ref + 4000');
SELECT try('SELECT b.pad, a.id FROM a JOIN b USING (ref) ORDER BY 1, 2');
RESET work_mem;

-- Values far larger than a batch.
CREATE TABLE big AS
    SELECT i AS id, i % 3 AS ref, string_agg(md5((i * j)::text), '') AS body
    FROM generate_series(1, 6) i, generate_series(1, 20000) j GROUP BY i;
CALL place('big', 'id');
SELECT try('SELECT md5(x.body || y.body) FROM big x JOIN big y USING (ref)');
RESET dist_join.enable_broadcast;

-- A datanode's error arrives with its SQLSTATE and the node's name.
\set SHOW_CONTEXT errors
SELECT count(*) FROM a JOIN b ON a.ref = b.ref / (b.id - 7);
\echo :LAST_ERROR_SQLSTATE
\set SHOW_CONTEXT never
SELECT try('SELECT count(*) FROM a JOIN b USING (ref)');

-- A function cannot swallow the error of the join that calls it.
CREATE FUNCTION careless(int) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT count(*) FROM a WHERE id = $1);
EXCEPTION WHEN OTHERS THEN
    RETURN 0;
END $$;
SELECT sum(careless(1) * n) FROM (SELECT 1 / (id - 19999) AS n, pad FROM b OFFSET 0) q;

-- Values mean the same whatever the session's settings and encoding.
SELECT count(*) FROM dist_join.run_on_datanodes($$CREATE TYPE public.mood AS ENUM ('ça va', 'ñ')$$);
CREATE TYPE mood AS ENUM ('ça va', 'ñ');
CREATE TABLE events AS
    SELECT i AS id, timestamptz '2024-03-01 00:00+00' + i * interval '5 hours' AS at,
           (enum_range(NULL::mood))[1 + i % 2] AS mood, i / 3.0::float8 AS third
    FROM generate_series(1, 100) i;
CALL place('events', 'id');
SET client_encoding = 'LATIN1';
SET timezone = 'Asia/Kolkata';
SET datestyle = 'SQL, DMY';
SET intervalstyle = 'sql_standard';
SET extra_float_digits = -3;
SELECT try($$SELECT x.mood, x.at::text, y.third::text, (x.at - y.at)::text
             FROM events x JOIN events y ON date_trunc('day', x.at) = date_trunc('day', y.at)
             WHERE x.at > '02/03/2024' AND y.third <> 1 / 3.0::float8 AND x.at < now()$$);
RESET ALL;

-- None of that stays in the sessions.
BEGIN;
SET LOCAL timezone = 'Asia/Kolkata';
SELECT count(*) FROM events WHERE at::date = '2024-03-02';
SELECT DISTINCT result IN ('UTC', 'GMT') FROM dist_join.run_on_datanodes('SHOW timezone');
COMMIT;

-- What a datanode has to say about the user's statement reaches the client.
SELECT count(*) FROM events WHERE id = 1 AND to_tsvector('simple', repeat('x', 3000 + id)) = '';
