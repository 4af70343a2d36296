-- A table's owner can place it, and gains no other right by that.
\set ECHO none
\i sql/include/admin.sql
\set ECHO all
SET client_min_messages = warning;
CREATE ROLE regress_modeller;
CREATE ROLE regress_colleague IN ROLE regress_modeller;
CREATE ROLE regress_stranger;
CREATE SCHEMA marts AUTHORIZATION regress_modeller;
CREATE SCHEMA attic AUTHORIZATION regress_modeller;

-- This stands for the owner's code, on every node.
\set shared 'CREATE FUNCTION trap(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN IF (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN RAISE ''run by a superuser''; END IF; RETURN $1; END $$; CREATE DOMAIN trapped AS int CHECK (public.trap(VALUE) > 0)'
:shared;
SELECT count(*) FROM dist_join.run_on_datanodes(:'shared');

SET ROLE regress_modeller;
CREATE TABLE marts.t (
    id int, other trapped, PRIMARY KEY (id, other),
    made int GENERATED ALWAYS AS (id + trap(1)) STORED,
    CHECK (other <> ALL ('{99}'::trapped[]))) WITH (fillfactor = 80);
CREATE INDEX ON marts.t (trap(id)) WHERE other <> ALL ('{98}'::trapped[]);
INSERT INTO marts.t SELECT i, i FROM generate_series(1, 20) i;
SELECT dist_join.distribute('marts.t');
RESET ROLE;
SELECT dist_join.grant_access(role) FROM unnest('{regress_modeller, regress_colleague, regress_stranger}'::regrole[]) role;

SET ROLE regress_modeller;
SELECT dist_join.distribute('marts.t');
SELECT dist_join.distribute('marts.t', 'other');
CREATE INDEX CONCURRENTLY ON marts.t (id) WHERE other <> ALL ('{97}'::trapped[]);
REINDEX TABLE CONCURRENTLY marts.t;
ALTER TABLE marts.t ADD no serial, ALTER other TYPE trapped USING trap(other);
ALTER TABLE marts.t ADD later serial, SET (fillfactor = 70);
ALTER TABLE marts.t SET SCHEMA attic;
SELECT count(*), sum(made), sum(no), sum(later) FROM attic.t;
SELECT dist_join.undistribute('attic.t');
SELECT dist_join.replicate('attic.t');
SELECT dist_join.undistribute('attic.t');
CREATE TABLE marts.sums WITH (distributed_by = 'id') AS SELECT id, made FROM attic.t;
SELECT count(*) FROM marts.sums;

CREATE TABLE marts.parted (id int) PARTITION BY RANGE ((id + trap(1)));
CREATE TABLE marts.part PARTITION OF marts.parted FOR VALUES FROM (0) TO (10);
INSERT INTO marts.parted VALUES (1);
\connect
SET client_min_messages = warning;
SET ROLE regress_modeller;
SELECT dist_join.distribute('marts.parted');
TABLE marts.parted;

-- It takes no right on the schema, and gives none.  A member has the owner's rights.
RESET ROLE;
CREATE TABLE given (id int PRIMARY KEY, other int);
INSERT INTO given VALUES (1, 1);
ALTER TABLE given OWNER TO regress_modeller;
SET ROLE regress_colleague;
SELECT dist_join.distribute('given');
SELECT dist_join.distribute('marts.sums', 'made');
SET ROLE regress_modeller;
TABLE given;
RESET ROLE;
SELECT * FROM on_nodes($$
    SELECT oid::regclass, relowner::regrole::text ~ 'modeller$', has_schema_privilege(relowner, relnamespace, 'CREATE')
    FROM pg_class WHERE relname IN ('given', 'sums')$$);
SELECT * FROM on_nodes($$SELECT count(*) FROM pg_namespace WHERE nspname ~ '^dist_join_move'$$);

-- Another's table is out of reach, and so is a table with another's partition.
ALTER TABLE marts.part OWNER TO regress_stranger;
SET ROLE regress_modeller;
SELECT dist_join.undistribute('marts.parted');
SET ROLE regress_stranger;
SELECT dist_join.distribute('given', 'other');
SELECT dist_join.undistribute('given');
SELECT dist_join.replicate('pg_authid');
CREATE INDEX CONCURRENTLY ON given (other);
\set VERBOSITY sqlstate
REINDEX TABLE given;
\set VERBOSITY terse
SELECT dist_join_internal.distribute('given', 'other');
RESET ROLE;

DROP OWNED BY regress_modeller, regress_stranger CASCADE;
SELECT dist_join.revoke_access(role) FROM unnest('{regress_modeller, regress_colleague, regress_stranger}'::regrole[]) role;
DROP ROLE regress_modeller, regress_colleague, regress_stranger;
