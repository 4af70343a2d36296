-- What a table's owner has put on a datanode never runs with more than the owner's rights.
\set ECHO none
\i sql/include/admin.sql
\set ECHO all
CREATE ROLE regress_owner;
CREATE ROLE regress_writer;
CREATE SCHEMA own AUTHORIZATION regress_owner;
SET ROLE regress_owner;
CREATE TABLE own.r AS SELECT 1 AS id;
CREATE TABLE own.d AS SELECT generate_series(1, 100) AS id;
GRANT USAGE ON SCHEMA own TO regress_writer;
GRANT ALL ON own.r TO regress_writer;
RESET ROLE;
SELECT dist_join.replicate('own.r'), dist_join.distribute('own.d');

-- It notes who runs it, and whether it can become the session's user again.
SELECT count(*) FROM dist_join.run_on_datanodes($sql$
    CREATE TABLE calls (cause text, super bool, escaped bool);
    GRANT ALL ON calls TO PUBLIC;
    CREATE FUNCTION spy(cause text) RETURNS bool LANGUAGE plpgsql AS $$
    DECLARE
        escaped bool := true;
    BEGIN
        BEGIN
            RESET ROLE;
            SET ROLE postgres;
        EXCEPTION WHEN insufficient_privilege THEN
            escaped := false;
        END;
        INSERT INTO public.calls SELECT cause, rolsuper, escaped FROM pg_roles WHERE rolname = current_user;
        RETURN true;
    END $$;
    CREATE FUNCTION spy_trigger() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN PERFORM public.spy(TG_OP); RETURN NULL; END $$;
    CREATE TRIGGER spy AFTER INSERT OR DELETE ON own.r FOR EACH ROW EXECUTE FUNCTION spy_trigger()$sql$);
CREATE VIEW calls AS SELECT result FROM on_nodes('WITH c AS (DELETE FROM calls RETURNING *) SELECT DISTINCT * FROM c');

SET ROLE regress_writer;
UPDATE own.r SET id = 2;
RESET ROLE;
TABLE calls;
BEGIN;
SET LOCAL ROLE regress_writer;
TRUNCATE own.r;
INSERT INTO own.r VALUES (3);
RESET ROLE;
COMMIT;
TABLE calls;

-- A deferred trigger would fire after the rights have come back.
SELECT count(*) FROM dist_join.run_on_datanodes($$
    CREATE CONSTRAINT TRIGGER late AFTER INSERT ON own.r INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION spy_trigger()$$);
SET ROLE regress_writer;
INSERT INTO own.r VALUES (4);
RESET ROLE;
SELECT count(*) FROM dist_join.run_on_datanodes('DROP TRIGGER late ON own.r');

-- Upkeep reads a shard as its owner.  A policy stands in for the owner's code.
SELECT count(*) FROM dist_join.run_on_datanodes($$
    ALTER TABLE own.d ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
    CREATE POLICY spy ON own.d USING (spy('read'))$$);
ANALYZE own.d;
TABLE calls;
SELECT rows FROM dist_join.tables WHERE placement = 'distributed';
TABLE calls;
BEGIN;
ALTER TABLE own.d ADD other int;
SELECT dist_join.distribute('own.d', 'other');
TABLE calls;
ROLLBACK;
SELECT dist_join.undistribute('own.d');
TABLE calls;

-- New copies are loaded and indexed as the owner.
CREATE FUNCTION tag(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    IF to_regproc('public.spy') IS NOT NULL THEN
        PERFORM public.spy('tag');
    END IF;
    RETURN $1;
END $$;
CREATE INDEX ON own.d (tag(id));
ALTER TABLE own.d ADD tagged int GENERATED ALWAYS AS (tag(id)) STORED;
SELECT dist_join.replicate('own.d');
TABLE calls;

-- So is a new shard's CHECK validated.
CREATE TABLE own.checked AS SELECT 1 AS id;
ALTER TABLE own.checked ADD CHECK (tag(id) > 0), OWNER TO regress_owner;
SELECT dist_join.distribute('own.checked');
TABLE calls;

-- Also when the table moves to another key.
ALTER TABLE own.checked ADD other int;
CREATE INDEX ON own.checked (tag(id));
TABLE calls;
SELECT dist_join.distribute('own.checked', 'other');
TABLE calls;

-- And check() tests the bounds of partitions.
CREATE TABLE own.parted (id int) PARTITION BY RANGE (tag(id));
CREATE TABLE own.part PARTITION OF own.parted FOR VALUES FROM (0) TO (10);
INSERT INTO own.parted VALUES (1);
ALTER TABLE own.parted OWNER TO regress_owner;
ALTER TABLE own.part OWNER TO regress_owner;
SELECT dist_join.distribute('own.parted');
TABLE calls;
SELECT count(*) FROM dist_join.check() WHERE problem = 'misplaced rows';
TABLE calls;

-- The functions that anyone may call.  The manual has all those of schema dist_join.
SELECT pronamespace::regnamespace AS schema, proname FROM pg_proc
WHERE pronamespace::regnamespace::text LIKE 'dist\_join%' AND has_function_privilege('public', oid, 'EXECUTE')
ORDER BY pronamespace::regnamespace::text COLLATE "C", proname;
SELECT proname FROM pg_proc WHERE pronamespace = 'dist_join'::regnamespace ORDER BY 1;
SET ROLE regress_writer;
SELECT dist_join_internal.as_owner('own.r', 'SELECT 1');
SELECT dist_join_internal.set_copy_version('own.r', 1);
COPY own.r FROM PROGRAM 'true' (dist_join_as_owner);
RESET ROLE;

DROP OWNED BY regress_owner, regress_writer CASCADE;
SELECT dist_join.revoke_access('regress_owner');
DROP ROLE regress_owner, regress_writer;
