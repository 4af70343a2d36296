-- INSERT ... ON CONFLICT on a distributed table.
\set SHOW_CONTEXT never

CREATE TABLE t (
    gone int,
    id int PRIMARY KEY,
    name text,
    n int NOT NULL DEFAULT 0 CHECK (n >= 0),
    twice int GENERATED ALWAYS AS (n * 2) STORED);
ALTER TABLE t DROP gone;
INSERT INTO t SELECT g, 'name' || g FROM generate_series(1, 5) g;
SELECT dist_join.distribute('t');

INSERT INTO t VALUES (1, 'ignored'), (6, 'it''s new') ON CONFLICT (id) DO NOTHING RETURNING *;
INSERT INTO t VALUES (1, 'ignored') ON CONFLICT DO NOTHING RETURNING *;
INSERT INTO t SELECT g, NULL, g FROM generate_series(4, 8) g
    ON CONFLICT ON CONSTRAINT t_pkey DO UPDATE SET n = t.n + excluded.n, name = upper(t.name)
    WHERE t.id <> 5 RETURNING *;

-- The new row is computed on the coordinator.
CREATE FUNCTION only_here(int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN $1 * 100; END';
CREATE TABLE names AS SELECT 1 AS id, 'looked up' AS name;
SET plan_cache_mode = force_generic_plan;
PREPARE put AS INSERT INTO t (id) VALUES ($1) ON CONFLICT (id)
    DO UPDATE SET n = only_here($2), name = (SELECT name FROM names WHERE names.id = t.id);
EXECUTE put(1, 3);
EXECUTE put(2, 4);
EXECUTE put(9, 5);
SELECT * FROM t ORDER BY id;

-- A row of the same transaction is a conflict like any other.
BEGIN;
EXECUTE put(20, 1);
EXECUTE put(20, 2);
SELECT n FROM t WHERE id = 20;
ROLLBACK;

-- Other constraints still hold, and the key stays.
EXECUTE put(1, -1);
INSERT INTO t VALUES (1) ON CONFLICT (id) DO UPDATE SET id = 10;
INSERT INTO t VALUES (1) ON CONFLICT (name) DO NOTHING;

-- Partial keys on expressions, and range partitions.
CREATE TABLE log (day int, id int, name text, n int) PARTITION BY RANGE (day);
CREATE TABLE log_0 (n int, name text, id int, day int);
ALTER TABLE log ATTACH PARTITION log_0 FOR VALUES FROM (0) TO (10);
CREATE UNIQUE INDEX ON log (id, day, lower(name), (n / 10)) WHERE n > 0;
SELECT dist_join.distribute('log', 'id');
CREATE TABLE log_1 PARTITION OF log FOR VALUES FROM (10) TO (20);
INSERT INTO log VALUES (1, 1, 'a', 1), (11, 1, 'a', 1);
INSERT INTO log VALUES (1, 1, 'A', 2), (11, 1, 'A', 3), (11, 1, 'A', 0)
    ON CONFLICT (id, day, lower(name), (n / 10)) WHERE n > 0 DO UPDATE SET name = log.name || excluded.n;
SELECT * FROM log ORDER BY day, n;

-- A trigger can tell an update from an insert.
CREATE FUNCTION mark() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.name := 'updated'; RETURN NEW; END $$;
CREATE TRIGGER mark BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION mark();
INSERT INTO t (id, n) VALUES (10, 7), (11, 7) ON CONFLICT (id) DO UPDATE SET n = 7;
SELECT * FROM t WHERE n = 7 ORDER BY id;

-- SET can set off another upsert, of another row or of the same one.
CREATE TABLE stock (item int PRIMARY KEY, qty int);
INSERT INTO stock SELECT i, 10 FROM generate_series(1, 12) i;
SELECT dist_join.distribute('stock');
WITH w AS (INSERT INTO stock VALUES (2, 0) ON CONFLICT (item) DO UPDATE SET qty = 5 RETURNING *)
INSERT INTO stock VALUES (1, 1) ON CONFLICT (item) DO UPDATE SET qty = (SELECT qty + 1 FROM w) RETURNING *;
WITH w AS (INSERT INTO stock VALUES (3, 0) ON CONFLICT (item) DO UPDATE SET qty = 7 RETURNING *)
INSERT INTO stock VALUES (3, 1) ON CONFLICT (item) DO UPDATE SET qty = (SELECT qty + 1 FROM w) RETURNING *;
CREATE FUNCTION restock(int) RETURNS int LANGUAGE sql
AS 'INSERT INTO stock VALUES ($1, 0) ON CONFLICT (item) DO UPDATE SET qty = 20 RETURNING qty';
INSERT INTO stock VALUES (4, 1) ON CONFLICT (item) DO UPDATE SET qty = restock(5) + 1 RETURNING *;
INSERT INTO stock VALUES (6, 1) ON CONFLICT (item) DO UPDATE SET qty = restock(6) + 1 RETURNING *;
SELECT * FROM stock WHERE qty <> 10 ORDER BY item;

-- The shard takes the statement's keys for arbiters, and no others.
CREATE TABLE twins (id int, a int, n int, CONSTRAINT lax UNIQUE (id, a), CONSTRAINT strict UNIQUE NULLS NOT DISTINCT (id, a));
CREATE TABLE halves (id int, a int, b int);
CREATE UNIQUE INDEX ON halves (id) WHERE a > 0;
CREATE UNIQUE INDEX ON halves (id) WHERE b > 0;
CREATE TABLE words (id int, word text);
CREATE UNIQUE INDEX ON words (id, word text_ops);
CREATE UNIQUE INDEX ON words (id, word bpchar_ops);
SELECT dist_join.distribute('twins'), dist_join.distribute('halves'), dist_join.distribute('words');
INSERT INTO twins VALUES (1, NULL, 1);
INSERT INTO halves VALUES (1, 0, 1);
INSERT INTO words VALUES (1, 'a');
\set VERBOSITY sqlstate
INSERT INTO twins VALUES (1, NULL, 2) ON CONFLICT ON CONSTRAINT lax DO UPDATE SET n = 5;
INSERT INTO twins VALUES (1, NULL, 2) ON CONFLICT (id, a) DO UPDATE SET n = 5 RETURNING n;
INSERT INTO halves VALUES (1, 0, 1) ON CONFLICT (id) WHERE a > 0 AND b > 0 DO NOTHING RETURNING id;
INSERT INTO words VALUES (1, 'a ') ON CONFLICT (id, word text_ops) DO NOTHING;
INSERT INTO words VALUES (1, 'a ') ON CONFLICT (id, word) DO NOTHING RETURNING id;
