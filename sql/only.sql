-- ONLY means what it did before the table was distributed.
\set ECHO none
\i sql/include/admin.sql
\set ECHO all
SET client_min_messages = warning;
CREATE TABLE t AS SELECT i AS id, 10 AS n FROM generate_series(1, 30) i;
CREATE VIEW own_rows AS SELECT * FROM ONLY t;
CREATE FUNCTION inlined() RETURNS SETOF t STABLE BEGIN ATOMIC TABLE ONLY t; END;
CREATE TABLE commands (id int);
CREATE RULE forward AS ON INSERT TO commands DO INSTEAD DELETE FROM ONLY t WHERE id = NEW.id;
SELECT dist_join.distribute('t');

SELECT (SELECT count(*) FROM ONLY t) AS direct, (SELECT count(*) FROM own_rows) AS view,
       (SELECT count(*) FROM inlined()) AS function,
       (SELECT count(*) FROM (TABLE ONLY t UNION ALL TABLE own_rows) u) AS twice,
       (SELECT max(id) FROM ONLY t);
EXPLAIN (COSTS OFF) SELECT * FROM inlined() WHERE id = 1;
SELECT * FROM ONLY t WHERE id = 1 FOR KEY SHARE;
UPDATE ONLY t SET n = 11 WHERE id = 1 RETURNING *;
UPDATE own_rows SET id = 102 WHERE id = 2 RETURNING *;
WITH gone AS (DELETE FROM ONLY t WHERE id = 3 RETURNING *) TABLE gone;
INSERT INTO commands VALUES (4);
MERGE INTO ONLY t USING ONLY t s ON t.id = s.id + 100 WHEN MATCHED THEN DELETE;
SET dist_join.enabled = off;
SELECT count(*), sum(n) FROM own_rows;
RESET dist_join.enabled;

ALTER TABLE ONLY t ADD note text DEFAULT 'new', ALTER n SET NOT NULL, ADD CHECK (n > 0), ADD PRIMARY KEY (id);
ALTER TABLE ONLY t RENAME note TO remark;
CREATE INDEX ON ONLY t (n);
SELECT * FROM remote_shape('t');
SELECT bool_and(indisvalid) FROM pg_index WHERE indrelid = 't'::regclass;
BEGIN;
LOCK ONLY t;
SELECT count(*) FROM pg_locks JOIN pg_inherits ON inhrelid = relation WHERE mode = 'AccessExclusiveLock';
TRUNCATE ONLY t;
COMMIT;
SELECT count(*) FROM t;
SELECT pg_get_viewdef('own_rows') ~ 'ONLY t' AS kept;

-- A table that is partitioned by range has no rows of its own, but its partitions do.
CREATE TABLE log (id int, day int) PARTITION BY RANGE (day);
CREATE TABLE log_0 PARTITION OF log FOR VALUES FROM (0) TO (10);
INSERT INTO log SELECT i, i FROM generate_series(0, 9) i;
SELECT dist_join.distribute('log');
SELECT (SELECT count(*) FROM ONLY log) AS parent, (SELECT count(*) FROM ONLY log_0) AS partition;
UPDATE ONLY log SET id = 0 RETURNING *;
DELETE FROM ONLY log USING log_0 WHERE log.id = log_0.id RETURNING *;
MERGE INTO ONLY log USING (VALUES (1)) s (id) ON log.id = s.id
WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.id, 2);
SELECT * FROM log WHERE id = 1 ORDER BY day;
TRUNCATE ONLY log;
CREATE INDEX by_day ON ONLY log (day);
SELECT indisvalid FROM pg_index WHERE indexrelid = 'by_day'::regclass;
CREATE INDEX by_day_0 ON ONLY log_0 (day);
ALTER INDEX by_day ATTACH PARTITION by_day_0;
SELECT indisvalid FROM pg_index WHERE indexrelid = 'by_day'::regclass;
SELECT problem, detail FROM dist_join.check();
