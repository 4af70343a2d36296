-- Moving a distributed table to another key or to other datanodes.
\set ECHO none
\i sql/include/admin.sql
\i sql/include/compare.sql
\set ECHO all
SET client_min_messages = warning;
CREATE ROLE regress_mover;
CREATE ROLE regress_reader;
SELECT dist_join.grant_access('regress_reader');
CREATE VIEW problems AS SELECT problem, table_name, detail FROM dist_join.check();
CREATE VIEW leftovers AS
    SELECT nspname::text COLLATE "default" FROM pg_namespace WHERE nspname LIKE 'dist\_join\_move%'
    UNION ALL
    SELECT result FROM on_nodes($$SELECT nspname FROM pg_namespace WHERE nspname LIKE 'dist\_join\_move%'$$);

CREATE TABLE t (
    gone int,
    id int GENERATED ALWAYS AS IDENTITY,
    grp int,
    "Name" text COLLATE "C",
    twice int GENERATED ALWAYS AS (id * 2) STORED,
    wide text,
    UNIQUE (id, grp, "Name"),
    CHECK (id > 0)) WITH (fillfactor = 60, toast.autovacuum_enabled = off);
ALTER TABLE t DROP gone, ALTER wide SET STORAGE EXTERNAL, REPLICA IDENTITY FULL, OWNER TO regress_mover;
INSERT INTO t (grp, "Name", wide)
SELECT nullif(i % 9, 0), 'n' || i % 31, CASE WHEN i % 50 = 0 THEN repeat(md5(i::text), 500) END
FROM generate_series(1, 300) i;
ALTER TABLE t ADD CONSTRAINT small CHECK (id < 100) NOT VALID;
CREATE INDEX ON t (lower("Name")) WITH (fillfactor = 50) WHERE grp > 2;
GRANT SELECT (id) ON t TO regress_reader;
CREATE VIEW over_t AS TABLE t;
CALL place('t', 'id');

-- None of these may fire, filter or stand in the way.
CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'fired'; END $$;
CREATE TRIGGER each_row BEFORE INSERT OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION fail();
CREATE TRIGGER statement AFTER INSERT OR DELETE OR TRUNCATE ON t EXECUTE FUNCTION fail();
CREATE RULE nothing AS ON INSERT TO t DO INSTEAD NOTHING;
CREATE POLICY few ON t USING (id <= 10);
ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
REVOKE SELECT ON t FROM regress_mover;

CREATE VIEW definition AS
    SELECT concat_ws(' ', oid, relacl, relowner, relrowsecurity, relforcerowsecurity) FROM pg_class WHERE relname = 't'
    UNION ALL SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = 't'::regclass
    UNION ALL SELECT concat_ws(' ', oid, conname, convalidated) FROM pg_constraint WHERE conrelid = 't'::regclass
    UNION ALL SELECT concat_ws(' ', datanodes, result) FROM remote_shape('t')
    UNION ALL SELECT concat_ws(' ', datanode, result) FROM dist_join.run_on_datanodes($$
        SELECT dist_join_internal.storage_options(oid), relowner, relreplident, relpersistence,
               ARRAY(SELECT (attstorage, attacl) FROM pg_attribute WHERE attrelid = c.oid ORDER BY attnum)
        FROM pg_class c WHERE oid = 't'::regclass$$);
CREATE TABLE before AS TABLE definition;

SELECT dist_join.distribute('t', 'grp');
SELECT pg_get_partkeydef('t'::regclass), try('TABLE t'), try('SELECT * FROM t WHERE grp = 3');
SELECT dist_join.distribute('t', 'Name');
SELECT pg_get_partkeydef('t'::regclass), try('TABLE t'), try('SELECT id FROM t WHERE id >= 100');
(TABLE before EXCEPT TABLE definition) UNION ALL (TABLE definition EXCEPT TABLE before);
TABLE problems;
TABLE leftovers;
SET ROLE regress_reader;
SELECT count(id) FROM t;
RESET ROLE;
SELECT count(*) FROM over_t;

-- The shards guard the new key, and no longer the old.
SELECT * FROM on_nodes($$SELECT attname FROM pg_trigger JOIN pg_attribute ON (attrelid, attnum) = (tgrelid, tgattr[0])
                         WHERE tgrelid = 't'::regclass$$);
UPDATE t SET grp = grp + 1 WHERE id = 1;
UPDATE plain.t SET grp = grp + 1 WHERE id = 1;

-- A failure, before the switch or in it, changes nothing.
SELECT dist_join.distribute('t', 'wide');
SELECT count(*) FROM dist_join.run_on_datanodes('CREATE VIEW in_the_way AS TABLE t');
\set VERBOSITY sqlstate
SELECT dist_join.distribute('t', 'id');
\set VERBOSITY default
SELECT count(*) FROM dist_join.run_on_datanodes('DROP VIEW in_the_way');
BEGIN;
SELECT dist_join.distribute('t', 'id');
SELECT dist_join.distribute('t', 'grp');
ROLLBACK;
SELECT pg_get_partkeydef('t'::regclass), try('TABLE t');
TABLE leftovers;

-- Core keeps the key of a table that is new in the transaction in its cache.
BEGIN;
CREATE TABLE fresh WITH (distributed_by = 'a') AS SELECT i AS a, i * 7 AS b FROM generate_series(1, 20) i;
SELECT dist_join.distribute('fresh', 'b');
INSERT INTO fresh SELECT i, i * 7 FROM generate_series(21, 40) i;
SAVEPOINT s;
SELECT dist_join.distribute('fresh', 'a');
INSERT INTO fresh VALUES (0, 0);
ROLLBACK TO s;
INSERT INTO fresh SELECT i, i * 7 FROM generate_series(41, 60) i;
COMMIT;
ANALYZE fresh;
SELECT count(*) FROM fresh;
TABLE problems;

-- The old key can be dropped, and the new one cannot.
ALTER TABLE fresh DROP b;
ALTER TABLE fresh DROP a;

-- A tree whose partitions differ in their columns' order, and an enum as its key.
CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
SELECT count(*) FROM dist_join.run_on_datanodes($$CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad')$$);
CREATE SCHEMA other;
CREATE TABLE tree (id int, day int, m mood) PARTITION BY RANGE (day);
CREATE TABLE part PARTITION OF tree FOR VALUES FROM (0) TO (10) PARTITION BY LIST (m);
CREATE TABLE part_sad PARTITION OF part FOR VALUES IN ('sad');
CREATE TABLE part_rest PARTITION OF part DEFAULT;
CREATE TABLE other.part_sad (m mood, day int, id int);
ALTER TABLE tree ATTACH PARTITION other.part_sad FOR VALUES FROM (10) TO (20);
CREATE INDEX ON tree (day);
INSERT INTO tree SELECT i, i % 20, (enum_range(NULL::mood))[i % 3 + 1] FROM generate_series(1, 200) i;
CREATE TABLE plain.tree AS TABLE tree;
SELECT dist_join.distribute('tree', 'id');
SELECT dist_join.distribute('tree', 'm');
SELECT same($$SELECT count(*), sum(id) FROM tree WHERE m = 'glad'$$);
TABLE problems;
SELECT dist_join.distribute('tree', 'day');
CREATE TABLE later PARTITION OF tree FOR VALUES FROM (20) TO (30);
SELECT DISTINCT key FROM dist_join.table_catalog WHERE relid IN (SELECT dist_join_internal.tree('tree'));
SELECT try('TABLE tree');

-- Other keys that hash by OID.  The owner has no right on the schema of their types.
\set types 'CREATE SCHEMA types; CREATE TYPE types.odd AS ENUM ($$it''s$$, $$NULL$$, $$a, "b"$$, $$$$);'
\set types :types 'CREATE DOMAIN types.odder AS types.odd; CREATE TYPE types.empty AS ENUM ()'
:types;
CREATE TABLE kinds AS
    SELECT i AS id, e, e::types.odder AS d, ARRAY[e] AS a, NULL::types.empty AS nothing
    FROM generate_series(1, 100) i, LATERAL (SELECT (enum_range(NULL::types.odd))[i % 5]) s (e);
ALTER TABLE kinds OWNER TO regress_mover;
CALL place('kinds', 'id');
RESET client_min_messages;
SELECT dist_join.distribute('kinds', 'd');
TABLE problems;
SELECT dist_join.distribute('kinds', 'e');
TABLE problems;
SELECT dist_join.distribute('kinds', 'a');
TABLE problems;
SELECT dist_join.distribute('kinds', 'nothing');
TABLE problems;
SELECT dist_join.distribute('kinds', 'd');
SET client_min_messages = warning;
SELECT try('TABLE kinds');
TABLE problems;

-- No query can run on the datanodes as a predefined role.
CREATE TABLE common AS SELECT i AS a, -i AS b FROM generate_series(1, 50) i;
ALTER TABLE common OWNER TO pg_database_owner;
CALL place('common', 'a');
SELECT dist_join.distribute('common', 'b');
SELECT pg_get_partkeydef('common'::regclass);

-- Onto fewer datanodes, and onto one whose links are not committed yet.
SELECT dist_join.remove_datanode('dn1');
\getenv spare DN5_CONNINFO
BEGIN;
SELECT dist_join.add_datanode('dn5', :'spare');
SELECT dist_join.distribute('t');
COMMIT;
SELECT table_name, key, datanodes, rows FROM dist_join.tables
WHERE table_name::text IN ('t', 'tree', 'common', 'fresh') ORDER BY table_name::text;
SELECT try('TABLE t'), try('TABLE tree'), try('TABLE common'), try('TABLE kinds');
TABLE problems;
TABLE leftovers;

DROP OWNED BY regress_mover, regress_reader CASCADE;
SELECT dist_join.revoke_access('regress_mover'), dist_join.revoke_access('regress_reader');
DROP ROLE regress_mover, regress_reader;
