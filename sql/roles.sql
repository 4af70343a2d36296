-- One transaction can act as several roles, each with its own rights on the datanodes.
\set SHOW_CONTEXT never
SET client_min_messages = warning;
CREATE ROLE regress_keeper;
CREATE ROLE regress_clerk;
SELECT dist_join.grant_access('regress_keeper'), dist_join.grant_access('regress_clerk');
CREATE TABLE t (id int, note text);
CREATE TABLE secret (id int);
ALTER TABLE secret OWNER TO regress_keeper;
GRANT ALL ON t TO regress_keeper, regress_clerk;
SELECT dist_join.distribute('t', 'id'), dist_join.distribute('secret', 'id');
CREATE VIEW secrets AS SELECT count(*) FROM secret;
CREATE FUNCTION confide(int) RETURNS bigint SECURITY DEFINER LANGUAGE sql
AS 'INSERT INTO secret VALUES ($1); SELECT count(*) FROM t';
ALTER VIEW secrets OWNER TO regress_keeper;
ALTER FUNCTION confide OWNER TO regress_keeper;
GRANT SELECT ON secrets TO regress_clerk;
\pset format unaligned
\pset tuples_only

-- Each sees what the others have written.
BEGIN;
INSERT INTO t VALUES (1, 'superuser');
SET ROLE regress_clerk;
UPDATE t SET note = note || ', clerk';
INSERT INTO t VALUES (2, 'clerk');
SELECT confide(1), confide(2);
TABLE secrets;
SAVEPOINT s;
TABLE secret;
ROLLBACK TO s;
RESET ROLE;
SELECT * FROM t JOIN secret USING (id) ORDER BY id;
COMMIT;

-- A trigger on the shards runs as the user, also when it is deferred, and stays so.
SELECT count(*) FROM dist_join.run_on_datanodes($$
    CREATE FUNCTION public.obey() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN EXECUTE NEW.note; RAISE ''done as %'', right(current_user, 13); END';
    CREATE TRIGGER at_once AFTER INSERT ON public.t
        FOR EACH ROW WHEN (NEW.id = 3) EXECUTE FUNCTION public.obey();
    CREATE CONSTRAINT TRIGGER later AFTER INSERT ON public.t INITIALLY DEFERRED
        FOR EACH ROW WHEN (NEW.id = 4) EXECUTE FUNCTION public.obey()$$);
SET ROLE regress_clerk;
INSERT INTO t VALUES (3, 'SELECT');
INSERT INTO t SELECT generate_series(3, 3), 'SELECT';
INSERT INTO t VALUES (3, 'TABLE public.secret');
INSERT INTO t VALUES (3, 'RESET ROLE');
INSERT INTO t VALUES (3, 'RESET SESSION AUTHORIZATION');
INSERT INTO t VALUES (3, 'DEALLOCATE ALL');
INSERT INTO t VALUES (3, $$SELECT dist_join.serve('', '', '')$$);
INSERT INTO t VALUES (4, 'SELECT');
INSERT INTO t VALUES (4, 'RESET ROLE');
BEGIN;
INSERT INTO t VALUES (4, 'SELECT');
RESET ROLE;
SELECT count(*) FROM t;
COMMIT;

-- The login has its own rights again afterwards.
RESET ROLE;
SELECT DISTINCT result = session_user FROM dist_join.run_on_datanodes('SELECT current_user');

DROP OWNED BY regress_keeper, regress_clerk;
SELECT dist_join.revoke_access('regress_keeper'), dist_join.revoke_access('regress_clerk');
DROP ROLE regress_keeper, regress_clerk;
