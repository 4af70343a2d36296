-- An expression means on a datanode what it means in the query, or stays here.
\set ECHO none
\i sql/include/compare.sql
\set ECHO all
SET dist_join.force = on;

CREATE PROCEDURE everywhere(command text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE command;
    PERFORM dist_join.run_on_datanodes(command);
END $$;
CALL everywhere($$CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('sad', 'glad');
    CREATE DOMAIN code AS varchar(3); CREATE DOMAIN positive AS int CHECK (VALUE > 0)$$);

CREATE TABLE pets AS SELECT * FROM (VALUES (1, 'rex', 'glad'::mood), (2, NULL, 'sad')) v (id, name, mood);
CREATE TABLE visits AS SELECT * FROM (VALUES (1, 10), (2, 20)) v (id, fee);
CREATE TABLE users AS
SELECT i AS id, 1 AS g, 'Abc'::citext AS e, 'abc'::citext AS f FROM generate_series(1, 100) i;
CALL place('pets', 'id');
CALL place('visits', 'id');
CALL place('users', 'id');

-- Whole rows keep their field names, their type and their way with nulls.
SELECT same('SELECT row_to_json(s) FROM (SELECT name, id FROM pets) s');
SELECT same('SELECT to_jsonb(j) FROM (pets JOIN visits USING (id)) j');
SELECT same($$SELECT name FROM (SELECT name, fee FROM pets JOIN visits USING (id)) s WHERE to_jsonb(s) ->> 'fee' = '10'$$);
SELECT same('SELECT jsonb_agg(s ORDER BY fee) FROM (SELECT name, fee FROM pets JOIN visits USING (id)) s');
SELECT same($$SELECT n FROM (SELECT id, count(*) AS n FROM pets GROUP BY 1) s WHERE to_jsonb(s) ? 'n'$$);
SELECT same('SELECT count(*) FROM (SELECT id, name FROM pets) a, (SELECT id, name FROM pets) b WHERE a = b');
SELECT same('SELECT count(*) FROM pets WHERE ROW(id, name)::record = ROW(id, name)::record');
SELECT same('SELECT id FROM pets p WHERE p NOT IN (SELECT q FROM pets q WHERE id = 2)');
SELECT same('SELECT row_to_json(ROW(id, name, mood)::pets) FROM pets');
SELECT try('SELECT row_to_json(p)::text FROM pets p JOIN visits USING (id)');
SELECT try('SELECT count(DISTINCT (g, e)) FROM users');

-- The datanodes have no type for a table above its partitions.
CREATE TABLE readings (id int, day int) PARTITION BY RANGE (day);
CREATE TABLE readings_early PARTITION OF readings FOR VALUES FROM (0) TO (10);
CREATE TABLE readings_late PARTITION OF readings FOR VALUES FROM (10) TO (20);
INSERT INTO readings VALUES (1, 5), (2, 15);
CREATE TABLE plain.readings AS TABLE readings;
SELECT dist_join.distribute('readings', 'id');
SELECT same('SELECT r, to_jsonb(r) FROM readings r');
SELECT same('SELECT count(b) FROM readings a LEFT JOIN readings b ON a.id = b.id + 1');

-- Some syntax cannot name its operator.
SELECT same('SELECT count(*) FILTER (WHERE e IS DISTINCT FROM f), count(NULLIF(e, f)) FROM users');
SELECT same('SELECT count(*) FROM users WHERE (g, e) < (g, f)');
SELECT same('SELECT count(*) FROM users WHERE (g, e) NOT IN (SELECT g, f FROM users WHERE id < 50)');
SELECT same('SELECT count(*) FROM users WHERE ROW(g, e)::record IS DISTINCT FROM ROW(g, f)::record');
SELECT try('SELECT count(*) FROM users WHERE (e, f) <= (f, e) AND CASE e WHEN f THEN true END');
CREATE TABLE amounts AS SELECT round(1, i % 2) AS n FROM generate_series(1, 20) i;
CALL place('amounts', 'n');
SELECT same('SELECT count(*) FROM (SELECT DISTINCT ON (r) r FROM (SELECT a AS r FROM amounts a) s ORDER BY r USING *<) s');

-- Nor may a Foreign Scan send those, once the server lists the extension.
SELECT format($$ALTER SERVER dn%s OPTIONS (extensions 'citext')$$, n) FROM generate_series(1, 4) n \gexec
SET dist_join.enabled = off;
SET enable_partitionwise_aggregate = on;
SET enable_partitionwise_join = on;
SELECT same('SELECT count(*) FROM users WHERE e IS DISTINCT FROM f OR CASE e WHEN f THEN false ELSE true END');
SELECT same('SELECT count(*) FILTER (WHERE e IS DISTINCT FROM f) FROM users');
SELECT same('SELECT count(*) FROM users a JOIN users b ON a.id = b.id AND a.e IS DISTINCT FROM b.f');
SELECT same('UPDATE users SET g = (e IS DISTINCT FROM f)::int WHERE id = 1 RETURNING g');
SELECT same('SELECT count(*) FROM pets WHERE hashenum(mood) = hashenum(mood::text::mood)');
RESET dist_join.enabled;
RESET enable_partitionwise_aggregate;
RESET enable_partitionwise_join;

-- An assignment checks a length, where a cast cuts short.
CREATE TABLE codes (v varchar(2), c char(2), b bit(2), a varchar(2)[], d code, i int[]);
CREATE FUNCTION shout(c code) RETURNS text IMMUTABLE RETURN upper(c);
SELECT same('INSERT INTO codes (v) SELECT name FROM pets RETURNING v');
SELECT same('INSERT INTO codes (c) SELECT name FROM pets JOIN visits USING (id) RETURNING c');
SELECT same('INSERT INTO codes (b) SELECT id::bit(3) FROM pets RETURNING b');
SELECT same('INSERT INTO codes (a) SELECT ARRAY[name] FROM pets RETURNING a');
SELECT same('INSERT INTO codes (i[2]) SELECT id FROM pets RETURNING i');
SELECT same($$SELECT count(*) FROM pets WHERE shout(name || 'y') = 'REX'$$);
SELECT same('SELECT name::varchar(2), name::char(1), id::bit(1) FROM pets');

-- What only the coordinator has been told.
ALTER DOMAIN positive ADD CHECK (VALUE < 2) NOT VALID;
SELECT same('SELECT max(id::positive) FROM pets');
CREATE FUNCTION mood_json(mood) RETURNS json IMMUTABLE RETURN to_json($1 = 'glad');
CREATE CAST (mood AS json) WITH FUNCTION mood_json(mood);
SELECT same('SELECT to_json(mood), to_json(p), json_build_array(ARRAY[mood]) FROM pets p');
CREATE CAST (int AS text) WITH FUNCTION to_hex(int);
SELECT same('SELECT max(fee::text) FROM visits');
DROP CAST (int AS text);
CREATE TEXT SEARCH DICTIONARY everything (TEMPLATE = simple);
ALTER TEXT SEARCH CONFIGURATION english ALTER MAPPING FOR asciiword WITH everything;
SELECT same($$SELECT to_tsvector('english', 'the ' || name) FROM pets$$);

-- Settings, of the session and of a datanode.
SELECT count(*) FROM dist_join.run_on_datanodes(
    'ALTER DATABASE app SET standard_conforming_strings = off; ALTER DATABASE app SET array_nulls = off');
\connect
SET dist_join.force = on;
SELECT same($$SELECT name || '\n', ARRAY[id] || '{NULL}'::int[], ('{NULL,' || id || '}')::text[] FROM pets$$);
SET timezone = UTC;
SET timezone_abbreviations = 'India';
SET quote_all_identifiers = on;
SET array_nulls = off;
SELECT same($$SELECT (timestamp '2024-01-01' + id * interval '1 hour') AT TIME ZONE 'IST', format('%I', 'c' || id),
    ('{NULL,' || id || '}')::text[], ARRAY[id] || ARRAY[NULL::int] FROM pets$$);
SELECT same($$SELECT id FROM pets WHERE quote_ident(name) = '"rex"' FOR UPDATE$$);
CREATE TABLE lists AS SELECT 1 AS id, ARRAY[NULL::text] AS items;
CALL place('lists', 'id');
SELECT same('SELECT items[1] IS NULL FROM lists');
SELECT items FROM lists FOR UPDATE;
SET bytea_output = escape;
SELECT count(*) FROM dist_join.check() WHERE problem !~ 'statistics';
RESET bytea_output;
RESET timezone_abbreviations;
RESET quote_all_identifiers;
RESET array_nulls;

-- Functions that have a syntax of their own.
SELECT same($$SELECT extract('no such field' FROM date '2024-01-01' + id) FROM pets$$);
SELECT same($$SELECT (name COLLATE "C") IS NFC NORMALIZED, trim(LEADING 'r' FROM name), substring(name FROM id) FROM pets$$);
SELECT same('SELECT id % 2 FROM users ORDER BY id / 3 FETCH FIRST (1 + 1) ROWS WITH TIES');

-- EXECUTE is checked whenever a plan runs.
CREATE ROLE regress_caller;
GRANT SELECT ON pets TO regress_caller;
SELECT dist_join.grant_access('regress_caller');
PREPARE digest AS SELECT max(md5(name)) FROM pets;
SET ROLE regress_caller;
EXECUTE digest;
RESET ROLE;
REVOKE EXECUTE ON FUNCTION md5(text), avg(int), int4mul(int, int), rank() FROM PUBLIC;
SET ROLE regress_caller;
EXECUTE digest;
SELECT avg(id) FROM pets;
SELECT count(*) FROM pets WHERE id * id > 1;
SELECT rank() OVER (ORDER BY id) FROM pets;
RESET ROLE;
REVOKE ALL ON pets FROM regress_caller;
SELECT dist_join.revoke_access('regress_caller');
DROP ROLE regress_caller;

-- What a datanode could not group, or fit into one row.
CREATE TABLE marks AS
SELECT i AS id, (i % 2)::bit(2) AS flags, (7 + i % 3)::text::xid AS stamp FROM generate_series(1, 6000) i;
ALTER TABLE marks ADD PRIMARY KEY (id);
CALL place('marks', 'id');
ALTER TABLE plain.marks ADD PRIMARY KEY (id);
SELECT same('SELECT flags, stamp, count(*) FROM marks GROUP BY GROUPING SETS ((flags), (stamp))');
SELECT same('SELECT flags, stamp, count(*) FROM marks WHERE id < 3 GROUP BY id');
SELECT same((SELECT 'SELECT ' || string_agg(format('avg(id + %s)', i), ' + ') || ' FROM visits'
             FROM generate_series(1, 833) i));

-- Each mention of a subquery that is a key has a plan of its own.
SELECT same('SELECT count(*) FROM users u GROUP BY (SELECT fee FROM visits WHERE id = u.id % 2)
    HAVING (SELECT fee FROM visits WHERE id = u.id % 2) > 0 OR count(*) > 0');
SELECT same('SELECT grouping((SELECT p.id FROM visits WHERE id = p.id)), (SELECT p.id FROM visits WHERE id = p.id) AS s
    FROM pets p GROUP BY GROUPING SETS (name, s)');

-- JSON_ARRAYAGG came with PostgreSQL 16.
SELECT CASE WHEN current_setting('server_version_num')::int < 160000 THEN true
       ELSE EXISTS (SELECT plan_of(query, 'VERBOSE')) AND same(query) !~ 'WRONG|error' END
FROM unnest(ARRAY[
    'SELECT * FROM (SELECT id, JSON_ARRAYAGG(name) FROM pets GROUP BY id) s JOIN visits USING (id)',
    'SELECT (SELECT JSON_ARRAYAGG(fee ORDER BY fee) FROM visits)',
    'SELECT JSON_OBJECTAGG(id: fee) OVER (ORDER BY id) FROM visits']) query;
