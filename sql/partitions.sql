-- DDL on one partition, and constraints that need care on shards.
\set ECHO none
\i sql/include/admin.sql
\set ECHO all
SET client_min_messages = error;

CREATE TABLE log (id int, day int, kind text, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
CREATE TABLE log_0 PARTITION OF log FOR VALUES FROM (0) TO (10);
CREATE TABLE log_1 PARTITION OF log FOR VALUES FROM (10) TO (20);
SELECT dist_join.distribute('log');

-- It locks no other partition, and so has described none.
CREATE VIEW locked AS
SELECT DISTINCT relation::regclass::text COLLATE "C" FROM pg_locks JOIN pg_class c ON c.oid = relation
WHERE pid = pg_backend_pid() AND relkind = 'p' ORDER BY 1;
BEGIN;
CREATE TABLE log_2 PARTITION OF log FOR VALUES FROM (20) TO (30);
CREATE INDEX ON log_2 (kind);
TABLE locked;
COMMIT;

-- The bounds of a default partition, and of its own partitions, follow the others.
CREATE TABLE log_rest PARTITION OF log DEFAULT PARTITION BY RANGE (day);
CREATE TABLE log_far PARTITION OF log_rest DEFAULT;
INSERT INTO log VALUES (1, 35), (2, 99);
CREATE TABLE log_3 PARTITION OF log FOR VALUES FROM (30) TO (40);
CREATE TABLE log_4 PARTITION OF log FOR VALUES FROM (40) TO (50);
UPDATE log_far SET day = 45 WHERE id = 2;
DROP TABLE log_4;
UPDATE log_far SET day = 45 WHERE id = 2;
ALTER TABLE log DETACH PARTITION log_2;
INSERT INTO log VALUES (3, 25);
INSERT INTO log_2 VALUES (4, 1000);

-- One that is attached with rows and partitions of its own.
CREATE TABLE log_5 (LIKE log) PARTITION BY RANGE (day);
CREATE TABLE log_5a PARTITION OF log_5 FOR VALUES FROM (50) TO (55);
INSERT INTO log_5 VALUES (5, 50);
ALTER TABLE log ATTACH PARTITION log_5 FOR VALUES FROM (50) TO (60);
ALTER TABLE log DROP kind;
SELECT * FROM log ORDER BY id;
SELECT * FROM dist_join.check();
DROP TABLE log, log_2;
SELECT * FROM on_nodes($$SELECT count(*) FROM pg_class WHERE relname LIKE 'log%'$$);

-- Rows that violate a constraint which is NOT VALID can still be found.
CREATE TABLE stock AS SELECT i AS id, i - 2 AS qty FROM generate_series(1, 9) i;
ALTER TABLE stock ADD CHECK (qty >= 0) NOT VALID;
SELECT dist_join.distribute('stock');
SELECT * FROM stock WHERE qty < 0;
ALTER TABLE stock ADD PRIMARY KEY (id);
DELETE FROM stock WHERE qty < 0 RETURNING id;
ALTER TABLE stock VALIDATE CONSTRAINT stock_qty_check;
SELECT bool_and(convalidated) FROM pg_constraint WHERE conname = 'stock_qty_check';

-- Keys that one shard cannot enforce.  "a" and "a " are equal under bpchar_ops.
CREATE TABLE padded (code text);
CREATE UNIQUE INDEX ON padded (code bpchar_ops);
SELECT dist_join.distribute('padded');
DROP INDEX padded_code_idx;
CREATE UNIQUE INDEX ON padded (code text_pattern_ops);
SELECT dist_join.distribute('padded');

-- Each of these statements must end with the given SQLSTATE, from PostgreSQL 18 on.
CREATE EXTENSION btree_gist;
SELECT count(*) FROM dist_join.run_on_datanodes('CREATE EXTENSION btree_gist');
CREATE FUNCTION ending(statement text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
    RETURN '00000';
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE;
END $$;
SELECT statement, got
FROM (VALUES
    ('00000', 'CREATE TABLE booking (room int, during int4range, PRIMARY KEY (room, during WITHOUT OVERLAPS))'),
    ('0A000', $$SELECT dist_join.distribute('booking', 'during')$$),
    ('00000', $$SELECT dist_join.distribute('booking', 'room')$$),
    ('00000', $$INSERT INTO booking VALUES (1, '[1,5)'), (2, '[1,5)')$$),
    ('23P01', $$INSERT INTO booking VALUES (1, '[4,9)')$$),
    ('00000', $$INSERT INTO booking VALUES (1, '[4,9)') ON CONFLICT ON CONSTRAINT booking_pkey DO NOTHING$$),
    ('0A000', $$SELECT dist_join.distribute('booking', 'during')$$),
    ('00000', 'ALTER TABLE booking DROP CONSTRAINT booking_pkey'),
    ('00000', 'ALTER TABLE booking ADD UNIQUE (room, during WITHOUT OVERLAPS)'),
    ('23P01', $$INSERT INTO booking VALUES (1, '[4,9)')$$),

    ('00000', 'CREATE TABLE gaps AS SELECT 1 AS id, NULL::int AS a, NULL::int AS b'),
    ('00000', 'ALTER TABLE gaps ADD CONSTRAINT has_a NOT NULL a NOT VALID'),
    ('00000', $$SELECT dist_join.replicate('gaps'), dist_join.undistribute('gaps'), dist_join.distribute('gaps')$$),
    ('00000', 'ALTER TABLE gaps ADD CONSTRAINT has_b NOT NULL b NOT VALID'),
    ('23502', 'INSERT INTO gaps VALUES (2, NULL, 1)'),
    ('23502', 'UPDATE gaps SET a = 1'),
    ('00000', 'SELECT 1 / count(*) FROM gaps WHERE a IS NULL'),
    ('23502', 'ALTER TABLE gaps VALIDATE CONSTRAINT has_b'),
    ('00000', 'UPDATE gaps SET a = 1, b = 1'),
    ('00000', 'ALTER TABLE gaps VALIDATE CONSTRAINT has_b'),
    ('23502', 'UPDATE gaps SET b = NULL'),
    ('00000', 'ALTER TABLE gaps DROP CONSTRAINT has_a, DROP CONSTRAINT has_b'),
    ('00000', 'UPDATE gaps SET a = NULL, b = NULL'),
    ('22012', 'SELECT 1 / count(*) FROM dist_join.check()')
) step (wanted, statement), ending(statement) got
WHERE current_setting('server_version_num')::int >= 180000 AND got <> wanted;
