-- The forms of ALTER TABLE that PostgreSQL refuses to a partitioned table.
\set ECHO none
\i sql/include/admin.sql
\set ECHO all
CREATE TABLE t AS SELECT i AS id, 'n' || i AS name FROM generate_series(1, 30) i;
SELECT dist_join.distribute('t');
CREATE VIEW files AS SELECT * FROM dist_join.run_on_datanodes($$SELECT relfilenode FROM pg_class WHERE relname ~ '^t_'$$);

-- A key takes over an index, which is not built again.
CREATE UNIQUE INDEX t_id ON t (id);
CREATE UNIQUE INDEX t_both ON t (id, name);
CREATE TEMP TABLE old_files AS TABLE files;
ALTER TABLE t ADD CONSTRAINT t_pkey PRIMARY KEY USING INDEX t_id, ADD UNIQUE USING INDEX t_both DEFERRABLE;
SELECT count(*) FROM (TABLE files INTERSECT TABLE old_files) kept;
SELECT * FROM on_nodes($$SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint
                         WHERE conrelid = 't'::regclass AND contype <> 'n'$$);
INSERT INTO t VALUES (1, 'again');
ALTER TABLE t DROP CONSTRAINT t_both;

-- A wider key hashes alike, so its rows stay.  Others move, and the notice tells.
ALTER TABLE t ALTER id TYPE bigint USING id::bigint;
INSERT INTO t VALUES (5000000000, 'wide');
SELECT * FROM t WHERE id IN (7, 5000000000) ORDER BY id;
SELECT relkind, reltuples FROM pg_class WHERE oid = 't'::regclass;
SELECT * FROM on_nodes('UPDATE t SET id = -id');
ALTER TABLE t ALTER id TYPE bigint USING CASE id WHEN 8 THEN 9 ELSE id END;
ALTER TABLE t ALTER id TYPE bigint USING id + 100;
SELECT * FROM t WHERE id = 107;
ALTER TABLE t ALTER id TYPE varchar(12);
ALTER TABLE t ALTER id TYPE varchar(20);
ALTER TABLE t ALTER id TYPE text;
SELECT * FROM t WHERE id = '107';
ALTER TABLE t ALTER id TYPE varbit USING id::bigint::bit(40);
ALTER TABLE t DROP id;

-- Sequences number the rows where they are.
ALTER TABLE t ADD up serial, ADD down int GENERATED ALWAYS AS IDENTITY (INCREMENT -2);
SELECT count(DISTINCT up), min(up), max(up), count(DISTINCT down), min(down), max(down) FROM t;
INSERT INTO t VALUES ('next') RETURNING up, down;
ALTER TABLE t ADD short int GENERATED ALWAYS AS IDENTITY (MAXVALUE 31);
ALTER TABLE t ADD turn int GENERATED ALWAYS AS IDENTITY (MAXVALUE 2 CYCLE);
SELECT turn, count(*) FROM t GROUP BY 1 ORDER BY 1;

-- Storage parameters and the replica identity go wherever the rows do.
CREATE VIEW storage AS SELECT * FROM on_nodes($$
    SELECT CASE relkind WHEN 't' THEN 'toast' ELSE relname END, reloptions, indisreplident
    FROM pg_class LEFT JOIN pg_index ON indexrelid = oid WHERE reloptions IS NOT NULL AND relkind <> 'v'$$);
ALTER TABLE t SET (fillfactor = 70, parallel_workers = 2, toast.autovacuum_enabled = off);
ALTER TABLE t RESET (parallel_workers), REPLICA IDENTITY USING INDEX t_pkey;
ALTER TABLE t SET (fillfactor = 7);
ALTER TABLE t ADD CONSTRAINT t_pair UNIQUE (id, up) WITH (fillfactor = 50);
ALTER INDEX t_pkey SET (fillfactor = 60);
SELECT relname, reloptions FROM pg_class WHERE relname IN ('t', 't_pkey') ORDER BY 1;
TABLE storage;
SET client_min_messages = warning;
SELECT dist_join.remove_datanode('dn4');
TABLE storage;
SELECT dist_join.undistribute('t');
SELECT reloptions, (SELECT reloptions FROM pg_class WHERE oid = c.reltoastrelid), relreplident
FROM pg_class c WHERE oid = 't'::regclass;
SELECT dist_join.replicate('t');
ALTER TABLE t RESET (fillfactor);
ALTER INDEX t_pkey RESET (fillfactor);
CREATE UNIQUE INDEX t_other ON t (id, down);
ALTER TABLE t DROP CONSTRAINT t_pair, ADD CONSTRAINT t_pair UNIQUE USING INDEX t_other;
TABLE storage;

-- A table with partitions of its own.
CREATE TABLE log (id int, day int, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
CREATE TABLE log_0 PARTITION OF log FOR VALUES FROM (0) TO (10);
CREATE TABLE log_rest PARTITION OF log DEFAULT;
INSERT INTO log SELECT i, i FROM generate_series(1, 20) i;
SELECT dist_join.distribute('log');
ALTER TABLE log ALTER id TYPE bigint, ADD no bigserial;
ALTER TABLE log ALTER id TYPE numeric;
SELECT count(DISTINCT no), max(no), (SELECT day FROM log WHERE id = 17) FROM log;
CLUSTER log_0 USING log_0_pkey;
SELECT * FROM on_nodes('SELECT indexrelid::regclass FROM pg_index WHERE indisclustered');
COPY log_0 FROM '/dev/null' (FREEZE);
SELECT problem, detail FROM dist_join.check();

-- A partition that is distributed already gets its parent's key.
CREATE TABLE event (id int, day int, PRIMARY KEY (id, day)) PARTITION BY RANGE (day) WITH (distributed_by = 'id');
CREATE TABLE event_1 (LIKE event) WITH (distributed_by = 'id');
INSERT INTO event_1 VALUES (1, 1);
ALTER TABLE event ATTACH PARTITION event_1 FOR VALUES FROM (0) TO (10);
INSERT INTO event VALUES (1, 1);

-- Renaming an index keeps nobody out, on any node.
BEGIN;
ALTER INDEX event_1_pkey RENAME TO first_key;
SELECT * FROM on_nodes($$SELECT conname, (SELECT count(*) FROM pg_locks WHERE mode = 'AccessExclusiveLock')
                         FROM pg_constraint WHERE conrelid = 'event_1'::regclass AND contype = 'p'$$);
SELECT count(*) FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND locktype = 'relation';
COMMIT;

-- What could not work is refused at once.
ALTER TABLE event ADD UNIQUE (day);
CREATE TRIGGER t AFTER INSERT ON event REFERENCING NEW TABLE n EXECUTE FUNCTION suppress_redundant_updates_trigger();
CREATE CONSTRAINT TRIGGER t AFTER INSERT ON event FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
