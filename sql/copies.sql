-- A copy is read only while it is the table that the statement sees.
\set ECHO none
\i sql/include/compare.sql
\set ECHO all

CREATE TABLE r AS SELECT i AS id, 0 AS v FROM generate_series(1, 5) i;
CREATE TABLE d AS SELECT i AS id, i % 5 + 1 AS r FROM generate_series(1, 10000) i;
CALL place('r');
CALL place('d', 'id');
SET dist_join.force = on;
SET plan_cache_mode = force_generic_plan;
CREATE FUNCTION total() RETURNS bigint LANGUAGE plpgsql
AS $$ BEGIN RETURN (SELECT sum(v) / 2000 FROM d JOIN r ON r.id = d.r); END $$;
SELECT total();

-- Triggers, whatever their names, and volatile functions see the changes so far.
CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN RAISE NOTICE '% sees %', TG_NAME, total(); RETURN NEW; END $$;
CREATE TRIGGER audit AFTER UPDATE ON r FOR EACH ROW EXECUTE FUNCTION look();
CREATE TRIGGER early BEFORE UPDATE ON r FOR EACH ROW EXECUTE FUNCTION look();
SELECT total();
UPDATE r SET v = 1 WHERE id <= 2;
DROP TRIGGER audit ON r;
DROP TRIGGER early ON r;
SELECT total();
UPDATE r SET v = total() WHERE id >= 4 RETURNING v;
CREATE TRIGGER audit AFTER TRUNCATE ON r EXECUTE FUNCTION look();
SELECT total();
BEGIN;
TRUNCATE r;
ROLLBACK;

-- A cursor that was opened before the change does not.
BEGIN;
DECLARE c CURSOR FOR SELECT sum(v) / 2000 FROM d JOIN r ON r.id = d.r;
DELETE FROM r;
FETCH c;
ROLLBACK;

-- A fragment refuses a copy that has changed since its session last asked.
SELECT count(*) FROM dist_join.run_on_datanodes($$
    UPDATE r SET v = 100; SELECT dist_join_internal.set_copy_version('r', 1)$$);
UPDATE plain.r SET v = current.v FROM r current WHERE current.id = r.id;
SELECT sum(v) FROM d JOIN r ON r.id = d.r;

-- From then on it is passed over, by every kind of fragment.
SELECT same('SELECT sum(v) FROM d JOIN r ON r.id = d.r');
SELECT same('SELECT count(*) FROM d, r');
SELECT same('SELECT sum(v) FROM d a JOIN r ON r.id = a.r JOIN d b ON b.id = a.r + v');
SELECT same('SELECT sum((SELECT v FROM r WHERE r.id = d.r)) FROM d WHERE id < 50');
SELECT same('SELECT v FROM d JOIN r ON r.id = d.r WHERE d.id = 4');
SELECT same('SELECT count(*) FROM (SELECT v FROM d JOIN r ON r.id = d.r LIMIT 3) s');
PREPARE one (int) AS SELECT v FROM d JOIN r ON r.id = d.r WHERE d.id = $1;
EXECUTE one (4);
SELECT count(*) FROM plan_of('SELECT v FROM d JOIN r ON r.id = d.r', 'ANALYZE') line WHERE line ~ 'Spawn on: Coordinator';
SELECT problem, datanode FROM dist_join.check() ORDER BY 2;

-- The next write mends it.
UPDATE r SET v = 3 WHERE id = 3;
SELECT total(), (SELECT count(*) FROM dist_join.check());
SELECT count(*) FROM plan_of('SELECT v FROM d JOIN r ON r.id = d.r', 'ANALYZE') line WHERE line ~ 'Spawn on: Coordinator';

-- Changes that undo each other are not sent.
SELECT count(*) FROM dist_join.run_on_datanodes($$
    CREATE SEQUENCE writes;
    CREATE FUNCTION count_write() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN PERFORM nextval(''public.writes''); RETURN NULL; END';
    CREATE TRIGGER counted AFTER INSERT OR DELETE ON r FOR EACH ROW EXECUTE FUNCTION count_write()$$);
DO $$ BEGIN FOR i IN 1 .. 500 LOOP UPDATE r SET v = v + 1 WHERE id = 1; END LOOP; END $$;
SELECT DISTINCT total(), result FROM dist_join.run_on_datanodes('SELECT last_value FROM writes');

-- A publication on the datanodes gets the changes to copies and shards.
ALTER TABLE d REPLICA IDENTITY FULL;
CREATE TABLE e AS SELECT 1 AS k, 1 AS v;
ALTER TABLE e REPLICA IDENTITY FULL;
SELECT dist_join.distribute('e');
SELECT count(*) FROM dist_join.run_on_datanodes('CREATE PUBLICATION changes FOR ALL TABLES');
UPDATE r SET v = 0;
UPDATE d SET r = 1 WHERE id < 10;
DELETE FROM e;
SELECT dist_join.undistribute('r');
