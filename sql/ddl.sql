-- DDL on a distributed table reaches its shards, or is refused.
\set ECHO none
\i sql/include/admin.sql
\set ECHO all
SET timezone = 'Asia/Kolkata';
SET datestyle = 'ISO';

CREATE TABLE t (id int, old text, n int, at timestamp);
INSERT INTO t SELECT g, 'old', g, '2024-01-01' FROM generate_series(1, 20) g;
SELECT dist_join.distribute('t');

-- Columns.  Old values do not return, and old rows get the default.
ALTER TABLE t DROP old, ADD old text;
ALTER TABLE t ADD a text NOT NULL DEFAULT 'first', ALTER a SET DEFAULT 'later';
ALTER TABLE t ADD b timestamptz DEFAULT now(), ADD c uuid DEFAULT gen_random_uuid(),
    ADD d int GENERATED ALWAYS AS (id * 2) STORED;
ALTER TABLE t ADD IF NOT EXISTS a text DEFAULT 'ignored';
SELECT count(old) AS old, min(a) AS a, count(DISTINCT b) AS b, count(DISTINCT c) AS c, sum(d) AS d FROM t;
INSERT INTO t (id) VALUES (21) RETURNING a, d;
ALTER TABLE t ALTER n SET NOT NULL;
DELETE FROM t WHERE n IS NULL;
ALTER TABLE t ALTER n SET NOT NULL, ALTER a DROP NOT NULL, ALTER d DROP EXPRESSION, DROP b, DROP c;
ALTER TABLE t ALTER a SET STORAGE EXTERNAL, ALTER a SET STATISTICS 7, ALTER a SET COMPRESSION pglz;
SELECT * FROM on_nodes($$SELECT attstorage, attstattarget, attcompression FROM pg_attribute WHERE attrelid = 't'::regclass AND attname = 'a'$$);
ALTER TABLE t ALTER a SET STORAGE EXTENDED, ALTER a SET STATISTICS -1, ALTER a SET COMPRESSION DEFAULT;

-- Constraints and indexes.
ALTER TABLE t ADD CHECK (n < 20);
ALTER TABLE t ADD CONSTRAINT small CHECK (n < 20) NOT VALID;
ALTER TABLE t VALIDATE CONSTRAINT small;
DELETE FROM t WHERE n = 20;
ALTER TABLE t VALIDATE CONSTRAINT small;
ALTER TABLE t ADD PRIMARY KEY (id);
CREATE UNIQUE INDEX ON t (n, id);
CREATE INDEX ON t (n) WHERE n > 3;
CREATE INDEX doomed ON t (a);
DROP INDEX doomed;
INSERT INTO t (id, n) VALUES (1, 1);
SELECT * FROM remote_shape('t');

-- Types, in the session's time zone.
BEGIN;
ALTER TABLE t ALTER n TYPE bigint USING -n, ALTER at TYPE timestamptz, ALTER d TYPE int USING n + d;
SELECT id, n, d, at FROM t WHERE id = 2;
SELECT * FROM on_nodes('SELECT at FROM t LIMIT 1');
COMMIT;
SELECT reltuples FROM pg_class WHERE oid = 't'::regclass;

-- Names.
ALTER TABLE t RENAME id TO key;
ALTER TABLE t RENAME CONSTRAINT small TO little;
ALTER INDEX t_n_idx RENAME TO partial;
ALTER INDEX t_pkey RENAME TO u_pkey;
ALTER TABLE t RENAME TO u;
CREATE SCHEMA one;
ALTER TABLE u SET SCHEMA one;
ALTER SCHEMA one RENAME TO two;
ALTER SERVER dn1 RENAME TO first;
SELECT * FROM remote_shape('two.u');
SELECT table_name, key, rows FROM dist_join.tables;
ALTER SERVER first RENAME TO dn1;
ALTER TABLE two.u SET SCHEMA public;

-- It all rolls back together.
BEGIN;
ALTER TABLE u DROP n;
SAVEPOINT s;
DROP TABLE u;
ROLLBACK TO s;
SELECT * FROM u WHERE key = 2;
ROLLBACK;
SELECT sum(n) FROM u;

-- What goes by cascade goes on the shards too.
CREATE DOMAIN small_int AS int;
SELECT count(*) FROM dist_join.run_on_datanodes('CREATE DOMAIN small_int AS int');
BEGIN ISOLATION LEVEL REPEATABLE READ;
ALTER TABLE u ADD s small_int, DROP CONSTRAINT u_pkey, DROP old;
COMMIT;
DROP DOMAIN small_int CASCADE;
SELECT * FROM remote_shape('u');

-- The rest is refused.
CREATE UNIQUE INDEX ON u (n);
ALTER TABLE u SET UNLOGGED;
ALTER INDEX partial SET TABLESPACE pg_default;
ALTER FOREIGN TABLE dist_join_shards.t_dn1 OPTIONS (SET table_name 'other');
ALTER TABLE u DETACH PARTITION dist_join_shards.t_dn1;
DROP FOREIGN TABLE dist_join_shards.t_dn1;
DROP EXTENSION postgres_fdw CASCADE;
SELECT * FROM dist_join.run_on_datanodes('COMMIT');
SELECT * FROM dist_join.check();

TRUNCATE u;
SELECT * FROM on_nodes('SELECT count(*) FROM u');
ALTER TABLE u ADD e serial;
INSERT INTO u (key, n) VALUES (1, 1) RETURNING e;
DROP TABLE u;
SELECT * FROM on_nodes($$SELECT to_regclass('u')$$);

-- A table partitioned by range and list, and its later partitions.
CREATE TABLE log (day int, kind text, id int, PRIMARY KEY (id, day, kind)) PARTITION BY RANGE (day);
CREATE TABLE log_0 PARTITION OF log FOR VALUES FROM (0) TO (10);
CREATE TABLE log_1 PARTITION OF log FOR VALUES FROM (10) TO (20) PARTITION BY LIST (kind);
CREATE TABLE log_1a PARTITION OF log_1 FOR VALUES IN ('a');
CREATE TABLE log_rest PARTITION OF log DEFAULT;
INSERT INTO log SELECT day, 'a', day FROM generate_series(0, 29) day;
SELECT dist_join.distribute('log_0');
SELECT dist_join.distribute('log');
SELECT dist_join.undistribute('log_0');

CREATE TABLE log_1b PARTITION OF log_1 FOR VALUES IN ('b');
SET client_min_messages = error;
CREATE TABLE log_2 PARTITION OF log FOR VALUES FROM (20) TO (30);
CREATE TABLE log_3 (id int NOT NULL, kind text NOT NULL, day int NOT NULL);
INSERT INTO log_3 VALUES (30, 'z', 30), (31, 'z', 31);
ALTER TABLE log ATTACH PARTITION log_3 FOR VALUES FROM (30) TO (40);
RESET client_min_messages;
INSERT INTO log VALUES (15, 'b', 1), (35, 'b', 1);
ALTER TABLE log ADD note text DEFAULT 'new';
CREATE INDEX ON log (note);
UPDATE log SET day = 6 WHERE id = 5;
UPDATE log_0 SET day = 16 WHERE id = 5;
SELECT shard_name, count(*), sum(rows) FROM dist_join.shards GROUP BY 1 ORDER BY shard_name::text;
SELECT * FROM remote_shape('log_3');
SELECT * FROM dist_join.check();

ALTER TABLE log DETACH PARTITION log_0;
UPDATE log_0 SET day = 16 WHERE id = 5;
DROP TABLE log_1;
SELECT table_name, rows FROM dist_join.tables ORDER BY table_name::text;
SELECT dist_join.undistribute('log');
INSERT INTO log VALUES (30, 'z', 30) ON CONFLICT (id, day, kind) DO NOTHING;
SELECT tableoid::regclass, count(*) FROM log GROUP BY 1 ORDER BY 2;
SELECT * FROM on_nodes($$SELECT string_agg(tablename, ' ') FROM pg_tables WHERE schemaname = 'public'$$);
