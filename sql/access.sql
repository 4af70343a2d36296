-- Roles, privileges and policies on distributed and replicated tables.
\set ECHO none
\i sql/include/admin.sql
\set ECHO all

CREATE ROLE regress_owner;
CREATE ROLE regress_reader;
CREATE ROLE regress_writer;
CREATE ROLE regress_staff;
CREATE SCHEMA app AUTHORIZATION regress_owner;
GRANT USAGE ON SCHEMA app TO PUBLIC;

-- The rights of our roles on the datanodes.
CREATE VIEW remote_rights AS SELECT * FROM on_nodes($$
    SELECT substring(grantee FROM 'regress.*'), table_name,
           string_agg(privilege, ' ' ORDER BY privilege)
    FROM (SELECT grantee::regrole::text, relname, privilege_type
          FROM pg_class, aclexplode(relacl) WHERE grantee <> relowner AND relname IN ('t', 'r')
          UNION ALL
          SELECT grantee::regrole::text, attrelid::regclass::name, privilege_type || '(' || attname || ')'
          FROM pg_attribute, aclexplode(attacl) WHERE attrelid::regclass::text IN ('t', 'r')
    ) rights (grantee, table_name, privilege)
    GROUP BY 1, 2$$);

SET search_path = app, public;
SET ROLE regress_owner;
CREATE TABLE t (id int, who name, secret text);
CREATE TABLE r (id int);
INSERT INTO t VALUES (1, 'regress_writer', 'a'), (2, 'somebody', 'b');
INSERT INTO r VALUES (1);
GRANT SELECT (id, who) ON t TO regress_reader;
GRANT SELECT ON r TO regress_reader;
GRANT SELECT, INSERT, UPDATE, DELETE ON t, r TO regress_staff;
SELECT dist_join.distribute('t');
SELECT dist_join.run_on_datanodes('SELECT 1');
SELECT conninfo FROM dist_join.link_catalog;
RESET ROLE;
SELECT dist_join.distribute('t'), dist_join.replicate('r');

-- One call gives a role what it needs, and no more.
SET ROLE regress_reader;
SELECT id FROM t;
RESET ROLE;
SELECT dist_join.grant_access('regress_reader'), dist_join.grant_access('regress_writer');
TABLE remote_rights;
SET ROLE regress_reader;
SET dist_join.force = on;
SELECT a.id, b.who FROM t a JOIN t b ON a.id + 1 = b.id JOIN r ON r.id = a.id;
RESET dist_join.force;
SELECT secret FROM t;
SELECT DISTINCT umoptions FROM pg_user_mappings;
RESET ROLE;

-- Later grants, revocations and memberships follow.
GRANT regress_staff TO regress_writer;
SET ROLE regress_owner;
REVOKE ALL ON t FROM regress_reader;
GRANT DELETE ON ALL TABLES IN SCHEMA app TO regress_reader;
RESET ROLE;
TABLE remote_rights;

-- So does a membership that comes and goes with a role in between.
CREATE ROLE regress_between IN ROLE regress_staff ROLE regress_reader;
SELECT count(*) FROM remote_rights WHERE result ~ 'reader.*INSERT';
DROP ROLE regress_between;
SELECT count(*) FROM remote_rights WHERE result ~ 'reader.*INSERT';

-- The owner alters the table, loads it and analyzes it.
SET ROLE regress_owner;
BEGIN;
ALTER TABLE t ADD n int, ADD PRIMARY KEY (id);
ALTER TABLE r ADD n int;
UPDATE t SET n = id;
UPDATE r SET n = id;
GRANT SELECT ON t TO regress_reader;
COMMIT;
CREATE INDEX ON t (n);
VACUUM ANALYZE t;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON t USING (who = current_user);
CREATE POLICY positive ON t AS RESTRICTIVE WITH CHECK (id > 0);
CREATE VIEW everything AS SELECT * FROM t;
GRANT SELECT ON everything TO regress_writer;

-- The owner adds the first partition to a table in a schema that is new.
RESET ROLE;
CREATE SCHEMA logs AUTHORIZATION regress_owner CREATE TABLE log (day int, id int) PARTITION BY RANGE (day);
SELECT dist_join.distribute('logs.log', 'id');
SET ROLE regress_owner;
BEGIN;
CREATE TABLE logs.log_0 PARTITION OF logs.log DEFAULT;
INSERT INTO logs.log VALUES (1, 1), (2, 2);
COMMIT;
SELECT count(*) FROM logs.log;
DROP TABLE logs.log;

-- Policies hold for rows that are read and for rows that are written.
SET ROLE regress_writer;
INSERT INTO t VALUES (3, current_user), (4, current_user);
INSERT INTO t VALUES (5, current_user), (6, 'somebody');
INSERT INTO t VALUES (-1, current_user);
UPDATE t SET who = 'somebody' WHERE id = 3;
WITH sneaked AS (INSERT INTO t VALUES (7, NULL)) SELECT;
UPDATE t SET secret = 'mine';
DELETE FROM t WHERE id IN (2, 4);
SELECT * FROM t ORDER BY id;
SELECT * FROM dist_join_shards.t_dn1;
INSERT INTO r VALUES (2, 2);

-- Another owner's view sees the transaction's writes.
SELECT count(*) FROM everything;
BEGIN;
INSERT INTO t VALUES (8, current_user);
SELECT count(*) FROM everything;
ROLLBACK;
RESET ROLE;
SELECT * FROM on_nodes('SELECT count(*) FROM r');

-- A role may read the columns that a policy needs, but only as long as there is one.
CREATE TABLE guarded (id int, tenant text);
SELECT dist_join.distribute('guarded', 'id');
GRANT SELECT (id) ON guarded TO regress_reader;
\set readable 'SELECT count(*) FROM pg_attribute WHERE attname = ''tenant'' AND cardinality(attacl) > 0'
CREATE POLICY own ON guarded USING (tenant = current_user);
SELECT * FROM on_nodes(:'readable');
DROP POLICY own ON guarded;
SELECT * FROM on_nodes(:'readable');
DROP TABLE guarded;

-- Another owner.
SELECT dist_join.revoke_access('regress_owner');
REASSIGN OWNED BY regress_owner TO regress_staff;
SELECT dist_join.revoke_access('regress_owner'), dist_join.revoke_access('regress_reader');
SELECT * FROM on_nodes($$SELECT substring(tableowner FROM 'regress.*') FROM pg_tables WHERE tablename = 't'$$);
TABLE remote_rights;
SET ROLE regress_writer;
ALTER TABLE t DROP n CASCADE;
RESET ROLE;

-- A new datanode gets the roles too.
\getenv spare DN5_CONNINFO
SELECT dist_join.add_datanode('dn5', :'spare');
SELECT dist_join.distribute('t');
SET ROLE regress_writer;
SELECT count(*) FROM t JOIN r USING (id);
RESET ROLE;
SELECT * FROM dist_join.check();

SET client_min_messages = warning;
DROP OWNED BY regress_owner, regress_reader, regress_writer, regress_staff CASCADE;
DROP ROLE regress_owner, regress_reader, regress_writer, regress_staff;
SELECT count(*) FROM dist_join.tables;
