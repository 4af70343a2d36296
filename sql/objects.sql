-- The types, functions and other objects that tables need are kept alike on the datanodes.
\set ECHO none
\i sql/include/admin.sql
\i sql/include/compare.sql
\set ECHO all
SET client_min_messages = warning;
CREATE VIEW drift AS SELECT string_agg(datanode, ' ' ORDER BY datanode), detail FROM dist_join.check()
    WHERE problem <> 'stale statistics' GROUP BY detail ORDER BY detail COLLATE "C";
CREATE VIEW sent AS SELECT datanodes, result COLLATE "C" FROM on_nodes($$
    SELECT type || ' ' || identity FROM dist_join_internal.own_objects(), pg_identify_object(class, object, 0)
    WHERE identity !~ 'dist_join|postgres_fdw|^public$'
      AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid) = (class, object) AND deptype IN ('e', 'i'))$$)
    ORDER BY 2;

-- One of each kind, and some that no table needs.
CREATE SCHEMA "odd kinds";
CREATE SCHEMA lib;
CREATE EXTENSION citext SCHEMA lib;
CREATE TYPE "odd kinds".mood AS ENUM ('sad', 'it''s ok', 'glad');
CREATE COLLATION lib.bytewise FROM "C";
CREATE FUNCTION lib.is_small(int) RETURNS bool IMMUTABLE RETURN $1 < 1000;
CREATE DOMAIN small AS int DEFAULT 1 CHECK (lib.is_small(VALUE));
CREATE DOMAIN smaller AS small;
CREATE TYPE pair AS (gone int, m "odd kinds".mood, note varchar(9) COLLATE lib.bytewise);
ALTER TYPE pair DROP ATTRIBUTE gone;
CREATE FUNCTION gap(float8, float8) RETURNS float8 IMMUTABLE RETURN $1 - $2;
CREATE TYPE span AS RANGE (SUBTYPE = float8, SUBTYPE_DIFF = gap, MULTIRANGE_TYPE_NAME = lib.spans);
CREATE FUNCTION rank_of("odd kinds".mood) RETURNS int IMMUTABLE RETURN length($1::text);
CREATE CAST ("odd kinds".mood AS int) WITH FUNCTION rank_of;
CREATE FUNCTION abs_cmp(int, int) RETURNS int IMMUTABLE RETURN btint4cmp(abs($1), abs($2));
CREATE FUNCTION abs_lt(int, int) RETURNS bool IMMUTABLE RETURN abs($1) < abs($2);
CREATE FUNCTION abs_eq(int, int) RETURNS bool IMMUTABLE RETURN abs($1) = abs($2);
CREATE OPERATOR |<| (FUNCTION = abs_lt, LEFTARG = int, RIGHTARG = int, COMMUTATOR = |>|);
CREATE OPERATOR |=| (FUNCTION = abs_eq, LEFTARG = int, RIGHTARG = int, COMMUTATOR = |=|, RESTRICT = eqsel);
CREATE OPERATOR CLASS abs_ops FOR TYPE int USING btree AS OPERATOR 1 |<|, OPERATOR 3 |=|, FUNCTION 1 abs_cmp;
CREATE TEXT SEARCH DICTIONARY terse (TEMPLATE = simple, STOPWORDS = english);
CREATE TEXT SEARCH CONFIGURATION prose (PARSER = default);
ALTER TEXT SEARCH CONFIGURATION prose ADD MAPPING FOR asciiword WITH terse;
CREATE FUNCTION squeeze(text) RETURNS text LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN btrim($1); END';
CREATE FUNCTION norm(text) RETURNS text LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN lower(squeeze($1)); END';
CREATE TYPE unused AS ENUM ();
CREATE FUNCTION for_default() RETURNS int RETURN 7;

CREATE TABLE t (
    id int PRIMARY KEY, n smaller DEFAULT for_default(), m "odd kinds".mood CHECK (m::int > 0), p pair[],
    s lib.spans, name lib.citext, key text GENERATED ALWAYS AS (norm(name::text)) STORED,
    words tsvector GENERATED ALWAYS AS (to_tsvector('prose', name::text)) STORED);
CREATE INDEX ON t (id abs_ops);
INSERT INTO t SELECT i, i, m, ARRAY[(m, 'x')::pair], multirange(span(0, i)), ' The Cat '
FROM generate_series(1, 30) i, LATERAL (SELECT (enum_range(NULL::"odd kinds".mood))[i % 3 + 1]) s (m);
CALL place('t', 'id');
TABLE sent;
SELECT * FROM t WHERE id = 1;

-- Labels, also within a transaction; a rollback undoes all.
ALTER TYPE "odd kinds".mood ADD VALUE 'grim' BEFORE 'sad';
ALTER TYPE "odd kinds".mood ADD VALUE 'merry';
BEGIN;
ALTER TYPE "odd kinds".mood RENAME VALUE 'glad' TO 'happy';
ALTER TYPE "odd kinds".mood ADD VALUE 'never';
SELECT same($$SELECT max(m), count(*) FILTER (WHERE m = 'happy') FROM t$$);
ROLLBACK;
SELECT same($$UPDATE t SET m = 'grim' WHERE m = 'glad' AND id < 6 RETURNING id, m < 'sad', p$$);

-- Attributes.
ALTER TYPE pair ADD ATTRIBUTE more int;
ALTER TYPE pair RENAME ATTRIBUTE note TO remark;
SELECT same('SELECT p, p[1].remark FROM t WHERE id < 3 AND p[1].more IS NULL');
ALTER TYPE pair DROP ATTRIBUTE m;
SELECT same($$UPDATE t SET p = p || ('y', 2)::pair WHERE id < 3 RETURNING p$$);

-- A domain's new constraints are checked against the shards' rows.
DROP TABLE plain.t;
ALTER DOMAIN small ADD CHECK (VALUE < 30);
ALTER DOMAIN small ADD CONSTRAINT below CHECK (VALUE < 30) NOT VALID;
SELECT max(n), count(*) FROM (SELECT n FROM t OFFSET 0) t;
INSERT INTO t (id, n) VALUES (31, 31);
BEGIN;
UPDATE t SET id = 31 WHERE id = 30 RETURNING n;
ANALYZE t;
SELECT dist_join.undistribute('t');
SELECT dist_join.replicate('t');
ROLLBACK;
TABLE drift;
ALTER DOMAIN small VALIDATE CONSTRAINT below;
UPDATE t SET n = NULL WHERE id = 30;
ALTER DOMAIN small VALIDATE CONSTRAINT below;
ALTER DOMAIN small RENAME CONSTRAINT below TO under;
ALTER DOMAIN small SET NOT NULL;
ALTER DOMAIN smaller ADD CHECK (VALUE IS NOT NULL);
DELETE FROM t WHERE id = 30;
ALTER DOMAIN small SET NOT NULL;

-- One that reads a table stays with the coordinator, which sees all of that.
CREATE TABLE allowed WITH (distributed_by = 'n') AS SELECT generate_series(2, 29) AS n;
CREATE FUNCTION is_allowed(int) RETURNS bool LANGUAGE sql AS 'SELECT $1 IN (SELECT n FROM allowed)';
ALTER DOMAIN smaller ADD CONSTRAINT listed CHECK (is_allowed(VALUE));
INSERT INTO allowed VALUES (1);
ALTER DOMAIN smaller ADD CONSTRAINT listed CHECK (is_allowed(VALUE));
INSERT INTO t (id, n) SELECT 100 + i, i FROM generate_series(1, 8) i;
UPDATE t SET n = n - 1;
ALTER TABLE allowed ADD other int DEFAULT 0;
ALTER TABLE allowed ALTER other TYPE smaller;
ALTER TABLE t ADD copy smaller GENERATED ALWAYS AS (id) STORED;
ALTER DOMAIN smaller DROP CONSTRAINT listed;

-- A shard cannot call such a function itself, whether or not its text tells.
ALTER TABLE t ADD CHECK (is_allowed(id)) NOT VALID;
CREATE OR REPLACE FUNCTION squeeze(text) RETURNS text LANGUAGE sql IMMUTABLE AS 'SELECT max(n)::text FROM allowed';
CREATE FUNCTION size_of(text) RETURNS int LANGUAGE plpgsql
    AS $$ DECLARE n int; BEGIN EXECUTE 'SELECT count(*) FROM public.' || $1 INTO n; RETURN n; END $$;
ALTER TABLE t ADD CHECK (size_of('allowed') > id);

-- Functions follow, and bring along what they come to need.
CREATE OR REPLACE FUNCTION squeeze(text) RETURNS text LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN later($1); END';
CREATE FUNCTION later(text) RETURNS text IMMUTABLE RETURN replace($1, ' ', '_');
ALTER TEXT SEARCH DICTIONARY terse (STOPWORDS);
ALTER TEXT SEARCH CONFIGURATION prose ADD MAPPING FOR uint WITH simple;
INSERT INTO t (id, name) VALUES (40, 'The 2 Cats') RETURNING key, words;
ALTER FUNCTION later STRICT;
ALTER OPERATOR |=| (int, int) SET (RESTRICT = NONE, JOIN = eqjoinsel);
ALTER OPERATOR FAMILY abs_ops USING btree ADD FUNCTION 4 (int, int) btequalimage(oid);
TABLE drift;

-- So do names.
ALTER SCHEMA "odd kinds" RENAME TO kinds;
ALTER TYPE kinds.mood RENAME TO temper;
ALTER TYPE pair SET SCHEMA kinds;
ALTER TYPE lib.spans RENAME TO many;
ALTER DOMAIN small RENAME TO tiny;
CREATE SCHEMA fresh;
ALTER EXTENSION citext SET SCHEMA fresh;
ALTER FUNCTION rank_of RENAME TO grade;
ALTER FUNCTION gap SET SCHEMA fresh;
ALTER OPERATOR |<| (int, int) SET SCHEMA lib;
ALTER OPERATOR CLASS abs_ops USING btree RENAME TO size_ops;
ALTER COLLATION lib.bytewise RENAME TO raw;
ALTER TEXT SEARCH CONFIGURATION prose SET SCHEMA lib;
TABLE sent;
TABLE drift;

-- A new datanode gets them all, and one that is removed can come back after changes.
\getenv spare DN5_CONNINFO
SELECT dist_join.add_datanode('dn5', :'spare');
SELECT dist_join.remove_datanode('dn5');
ALTER TYPE kinds.temper RENAME VALUE 'merry' TO 'jolly';
SELECT dist_join.add_datanode('dn5', :'spare');
SELECT dist_join.distribute('t');
TABLE drift;
SELECT dist_join.remove_datanode('dn5');

-- Drift is reported, and put right.
SELECT count(*) FROM dist_join.run_on_datanodes($$
    ALTER DOMAIN tiny DROP CONSTRAINT under; ALTER DOMAIN tiny ADD CHECK (VALUE <> 99);
    ALTER FUNCTION later CALLED ON NULL INPUT; ALTER FUNCTION norm RESET search_path;
    DROP OPERATOR |=| (int, int) CASCADE$$);
TABLE drift;
SELECT dist_join.sync_objects();
SELECT count(*) FROM dist_join.run_on_datanodes('CREATE INDEX t_id_idx ON t (id size_ops)');
TABLE drift;

-- What is dropped goes from the datanodes, after the columns that go with it.
DROP EXTENSION citext CASCADE;
DROP SCHEMA kinds, lib, fresh CASCADE;
DROP FUNCTION abs_cmp, abs_eq, abs_lt, norm, squeeze, later CASCADE;
DROP DOMAIN tiny CASCADE;
DROP TEXT SEARCH DICTIONARY terse;
DROP OPERATOR FAMILY abs_ops USING btree;
TABLE sent;
TABLE drift;

-- A script may repeat each change on the datanodes, before or after the coordinator's.
CREATE PROCEDURE migrate(script text, datanodes_first bool) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM dist_join.run_on_datanodes(script) WHERE datanodes_first;
    EXECUTE script;
    PERFORM dist_join.run_on_datanodes(script) WHERE NOT datanodes_first;
END $$;
CREATE FUNCTION migrate_all(first bool) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    CALL migrate($s$CREATE SCHEMA s; CREATE TYPE s.state AS ENUM ('a', 'b'); CREATE DOMAIN s.d AS int;
                    CREATE TYPE s.c AS (x int)$s$, first);
    CREATE TABLE s.u WITH (distributed_by = 'id') AS SELECT 1 AS id, 'a'::s.state AS v, 1::s.d AS d, ROW(1)::s.c AS c;
    CALL migrate($s$ALTER TYPE s.state RENAME VALUE 'a' TO 'x'; ALTER TYPE s.state RENAME VALUE 'b' TO 'a';
                    ALTER TYPE s.state RENAME VALUE 'x' TO 'b'$s$, first);
    CALL migrate($s$ALTER TYPE s.state ADD VALUE 'c'; ALTER TYPE s.state ADD VALUE 'd' BEFORE 'c' -- last$s$, first);
    CALL migrate($s$ALTER TYPE s.c ADD ATTRIBUTE y int; ALTER TYPE s.c ADD ATTRIBUTE z int$s$, first);
    CALL migrate('ALTER TYPE s.c DROP ATTRIBUTE y', first);
    CALL migrate($s$CREATE FUNCTION s.ok(int) RETURNS bool RETURN $1 > 0;
                    ALTER DOMAIN s.d ADD CHECK (s.ok(VALUE)); ALTER FUNCTION s.ok RENAME TO fine$s$, first);
    CALL migrate($s$ALTER TYPE s.state RENAME TO old; CREATE TYPE s.state AS ENUM ('c', 'b')$s$, first);
    ALTER TABLE s.u ALTER v TYPE s.state USING v::text::s.state;
    CALL migrate('CREATE TYPE lone AS ()', first);
    CALL migrate('/* two */ DROP TYPE s.old, lone; ALTER SCHEMA s RENAME TO z', first);
    RETURN QUERY SELECT u::text FROM z.u WHERE v > 'c' UNION ALL SELECT detail FROM drift;
    DROP TABLE z.u;
    CALL migrate('DROP SCHEMA z CASCADE', first);
END $$;
SELECT migrate_all(true);
SELECT migrate_all(false);
TABLE sent;

-- Its result is as ever, and an error that is not for that stays an error.
CREATE TYPE color AS ENUM ('red', 'blue');
CREATE TABLE paints (id int, c color) WITH (distributed_by = 'id');
SELECT * FROM on_nodes($$CREATE TYPE public.color AS ENUM ('red', 'blue')$$);
SELECT * FROM on_nodes('CREATE DOMAIN twice AS int; CREATE DOMAIN twice AS int');

-- A function that is replaced there still finds the others by their bare names.
CREATE FUNCTION first(color) RETURNS bool LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN true; END';
CREATE FUNCTION second() RETURNS bool IMMUTABLE RETURN true;
ALTER TABLE paints ADD CHECK (first(c));
CALL migrate($$CREATE OR REPLACE FUNCTION first(color) RETURNS bool LANGUAGE plpgsql IMMUTABLE
               AS 'BEGIN RETURN second(); END'$$, false);
SELECT * FROM on_nodes($$SELECT proconfig FROM pg_proc WHERE proname = 'first'$$);

-- A conversion by a cast that the datanodes lack, and a configuration that they have otherwise.
CREATE CAST (varchar AS color) WITH INOUT AS ASSIGNMENT;
CREATE TABLE coats WITH (distributed_by = 'id') AS SELECT 1 AS id, 'red'::varchar AS c, '' AS note;
ALTER TABLE coats ALTER c TYPE color;
TABLE coats;
CREATE TEXT SEARCH DICTIONARY everything (TEMPLATE = simple);
ALTER TEXT SEARCH CONFIGURATION english ALTER MAPPING FOR asciiword WITH everything;
CREATE INDEX ON coats USING gin (to_tsvector('english', note));

-- A type that was made by hand is completed, but never put in another order.
SELECT count(*) FROM dist_join.run_on_datanodes($$CREATE TYPE part AS ENUM ('b'); CREATE TYPE turned AS ENUM ('b', 'a')$$);
CREATE TYPE part AS ENUM ('a', 'b', 'c');
CREATE TYPE turned AS ENUM ('a', 'b');
ALTER TABLE paints ADD p part;
ALTER TABLE paints ADD t turned;
SELECT * FROM on_nodes('SELECT enum_range(NULL::part)');

-- What a datanode's own table uses stays there.
SELECT count(*) FROM dist_join.run_on_datanodes('CREATE TABLE own (p part)');
DROP TYPE part CASCADE;

-- A column may have the row type of a local table.
CREATE TABLE address (street text);
ALTER TABLE paints ADD a address;
ALTER TABLE address ADD city text;
INSERT INTO paints VALUES (1, 'red', ('High St', 'Ely')) RETURNING *;
TABLE drift;

-- An attribute that is dropped and added at once loses its values, and only once.
CREATE TYPE entry AS (a text, b int);
CREATE TABLE entries WITH (distributed_by = 'id') AS SELECT 1 AS id, ('old', 1)::entry AS e;
\set renew 'ALTER TYPE entry DROP ATTRIBUTE a, ADD ATTRIBUTE a text'
:renew;
INSERT INTO entries VALUES (2, (2, 'new'));
SELECT count(*) FROM dist_join.run_on_datanodes(:'renew');
SELECT * FROM entries ORDER BY id;
ALTER TYPE entry DROP ATTRIBUTE a, ADD ATTRIBUTE a date;
SELECT * FROM entries ORDER BY id;

-- A range's constructors keep their names.
CREATE TYPE stretch AS RANGE (SUBTYPE = int);
ALTER TYPE stretch RENAME TO extent;
ALTER TABLE entries ADD x extent GENERATED ALWAYS AS (stretch(id, 5)) STORED;
ALTER FUNCTION stretch(int, int) RENAME TO make_extent;
SELECT id, x FROM entries WHERE x @> make_extent(id, 3) ORDER BY id;
DROP TYPE extent CASCADE;

-- An extension's function finds its bare names.
CREATE EXTENSION earthdistance CASCADE;
CREATE INDEX ON entries USING gist (ll_to_earth(id, id));
SELECT id FROM entries WHERE earth_distance(ll_to_earth(id, id), ll_to_earth(1, 1)) < 1000;
DROP EXTENSION cube CASCADE;

-- What would quietly give a shard another result is refused.
CREATE FUNCTION tenant(int) RETURNS bool LANGUAGE sql AS $$ SELECT $1 = current_setting('app.tenant', true)::int $$;
CREATE FUNCTION as_xml(int) RETURNS bool RETURN table_to_xml('entries'::text::regclass, true, true, '') IS NULL;
CREATE FUNCTION words(text) RETURNS tsvector LANGUAGE sql IMMUTABLE AS 'SELECT to_tsvector($1)';
CREATE FUNCTION counted(int) RETURNS int LANGUAGE plpgsql IMMUTABLE
    AS $$ BEGIN EXECUTE 'SELECT count(*) FROM entries' INTO $1; RETURN $1; END $$;
CREATE FUNCTION tried(int) RETURNS int LANGUAGE plpgsql IMMUTABLE
    AS 'BEGIN RETURN counted($1); EXCEPTION WHEN OTHERS THEN RETURN 0; END';
CREATE TABLE unshared (id int CHECK (tenant(id) AND as_xml(id)), t text CHECK (t = current_setting('app.name', true)),
    w tsvector GENERATED ALWAYS AS (words(t)) STORED, n int GENERATED ALWAYS AS (tried(id)) STORED);
SELECT dist_join.distribute('unshared');
CREATE FUNCTION parsed(text) RETURNS date LANGUAGE plpgsql
    AS 'BEGIN RETURN $1::date; EXCEPTION WHEN OTHERS THEN RETURN now(); END';
ALTER TABLE entries ADD CHECK (parsed(id::text) <= current_date + 1);
TABLE drift;
