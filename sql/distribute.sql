-- distribute(), undistribute() and remove_datanode().
\set ECHO none
\i sql/include/admin.sql
\set ECHO all

-- Bad input changes nothing.
CREATE TABLE t (id int, p point, twice int GENERATED ALWAYS AS (id * 2) STORED);
CREATE VIEW not_a_table AS SELECT 1;
CREATE TABLE no_columns ();
SELECT dist_join.distribute('t', 'nothing');
SELECT dist_join.distribute('t', 'ctid');
SELECT dist_join.distribute('t', 'p');
SELECT dist_join.distribute('t', 'twice');
SELECT dist_join.distribute('not_a_table');
SELECT dist_join.distribute('no_columns');
SELECT dist_join.distribute(NULL);
SELECT dist_join.undistribute('t');
SELECT dist_join.distribute('nowhere');
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT dist_join.distribute('t');
ROLLBACK;
BEGIN;
SELECT dist_join.distribute('t');
ROLLBACK;
SELECT relkind, on_nodes($$SELECT to_regclass('t')$$) FROM pg_class WHERE oid = 't'::regclass;

-- An empty table has not been analyzed; the default key is the first column.
SELECT dist_join.distribute('t');
SELECT pg_get_partkeydef(oid), reltuples FROM pg_class WHERE oid = 't'::regclass;
SELECT dist_join.distribute('t');
SELECT dist_join.replicate('t');
DROP TABLE t;

-- Everything that cannot be kept is listed at once.
CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
CREATE FUNCTION is_fit(int) RETURNS boolean IMMUTABLE RETURN $1 > 0;
CREATE TABLE target (id int PRIMARY KEY);
CREATE TABLE awkward (
    id int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED CHECK (is_fit(id)),
    email text UNIQUE,
    ref int REFERENCES target,
    m mood CHECK (m <> 'sad') NO INHERIT,
    span int4range, EXCLUDE USING gist (span WITH &&));
CREATE TABLE referrer (email text REFERENCES awkward (email));
CREATE TABLE heir () INHERITS (awkward);
CREATE FUNCTION do_nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER batch AFTER INSERT ON awkward REFERENCING NEW TABLE AS new EXECUTE FUNCTION do_nothing();
SELECT count(*) FROM dist_join.run_on_datanodes('CREATE TABLE awkward ()');
SELECT dist_join.distribute('awkward');

-- A real schema keeps all that it has.
CREATE ROLE regress_shop_owner;
CREATE ROLE regress_shop_clerk LOGIN;
CREATE SCHEMA "Shop; Inc" AUTHORIZATION regress_shop_owner;
SET search_path = "Shop; Inc", public;
SET ROLE regress_shop_owner;
CREATE TABLE "Order's ""%s""" (
    gone int,
    note text COLLATE "POSIX" DEFAULT 'none' CHECK (note <> ''),
    "Key %I" int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    number serial,
    price numeric(8,2) NOT NULL,
    taxed numeric GENERATED ALWAYS AS (price * 1.2) STORED,
    UNIQUE (number, "Key %I")) WITH (fillfactor = 80, toast.autovacuum_enabled = off);
\set orders '"Order''s ""%s"""'
ALTER TABLE :orders DROP gone;
INSERT INTO :orders (price) SELECT generate_series(1, 1000);
ALTER TABLE :orders ADD late int DEFAULT 7, ADD CONSTRAINT small CHECK (price < 500) NOT VALID;
UPDATE :orders SET note = (SELECT string_agg(md5(g::text), '') FROM generate_series(1, 9000) g) WHERE price = 1;
CREATE INDEX by_note ON :orders (lower(left(note, 9))) WHERE price > 10;
COMMENT ON TABLE :orders IS 'of the shop';
COMMENT ON INDEX by_note IS 'for searches';
GRANT SELECT ON :orders TO regress_shop_clerk;
CREATE POLICY cheap ON :orders USING (price < 10);
CREATE VIEW by_key AS SELECT "Key %I", price FROM :orders GROUP BY "Key %I";
CREATE FUNCTION price_of(o :orders) RETURNS numeric RETURN o.price;
CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.note := upper(NEW.note); RETURN NEW; END';
CREATE TRIGGER shout BEFORE INSERT ON :orders FOR EACH ROW EXECUTE FUNCTION shout();
RESET ROLE;
CREATE VIEW digest AS SELECT count(*), md5(string_agg(o::text, '' ORDER BY o::text)) FROM :orders o WHERE "Key %I" <= 1000;
CREATE VIEW kept AS
SELECT relowner::regrole, has_table_privilege('regress_shop_clerk', c.oid, 'SELECT') AS granted,
       obj_description(c.oid), obj_description('by_note'::regclass) AS index_comment,
       (SELECT polname FROM pg_policy WHERE polrelid = c.oid)
FROM pg_class c WHERE c.oid = :'orders'::regclass;
TABLE digest;

SELECT dist_join.distribute(:'orders');
TABLE digest;
TABLE kept;
INSERT INTO :orders (price) VALUES (5) RETURNING *;
SELECT count(*), sum(price) FROM by_key;
SELECT price_of(o) FROM :orders o WHERE "Key %I" = 77;
SELECT * FROM remote_shape(:'orders');
SELECT * FROM on_nodes(format('SELECT reloptions FROM pg_class WHERE oid = %L::regclass', :'orders'));
SELECT table_name, placement, key, datanodes, rows, bytes > 0 AS has_size, skew FROM dist_join.tables;
SELECT datanode, remainder, rows FROM dist_join.shards ORDER BY 1;

-- Fresh statistics on the table, its foreign partitions and its shards.
SELECT reltuples, (SELECT count(*) FROM pg_statistic WHERE starelid = relid) AS columns
FROM pg_partition_tree(:'orders') JOIN pg_class ON oid = relid ORDER BY relname;
SELECT * FROM on_nodes(format('SELECT count(*) FROM pg_statistic WHERE starelid = %L::regclass', :'orders'));

-- The shards enforce keys and checks.
\set VERBOSITY terse
INSERT INTO :orders ("Key %I", price) OVERRIDING SYSTEM VALUE VALUES (3, 1);
UPDATE :orders SET price = 600 WHERE "Key %I" = 3;
\set VERBOSITY default

-- A new key must be in the unique keys too.  Then back to a plain table.
SELECT dist_join.distribute(:'orders', 'number');
SELECT dist_join.undistribute(:'orders');
TABLE digest;
TABLE kept;
SELECT relkind, reloptions, reltuples FROM pg_class WHERE oid = :'orders'::regclass;
SELECT indexrelid::regclass, indisunique, indisvalid FROM pg_index WHERE indrelid = :'orders'::regclass ORDER BY 1;
INSERT INTO :orders ("Key %I", price) OVERRIDING SYSTEM VALUE VALUES (3, 1)
    ON CONFLICT ("Key %I") DO UPDATE SET late = 8 RETURNING "Key %I", late;
SELECT * FROM remote_shape(:'orders');
ALTER TABLE :orders DROP "Key %I" CASCADE;
RESET search_path;
SET client_min_messages = warning;
DROP OWNED BY regress_shop_owner, regress_shop_clerk CASCADE;
DROP ROLE regress_shop_owner, regress_shop_clerk;
RESET client_min_messages;

-- A key update never strands a row.
SELECT count(*) FROM dist_join.run_on_datanodes($$CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad')$$);
CREATE TABLE t (id int, m mood);
CREATE TABLE moods (m mood, id int);
INSERT INTO t SELECT nullif(g, 100), (enum_range(NULL::mood))[1 + g % 4] FROM generate_series(1, 100) g;
INSERT INTO moods SELECT m, id FROM t;
SELECT dist_join.distribute('t'), dist_join.distribute('moods');
BEGIN;
UPDATE t SET id = coalesce(id, 0) + 1000 WHERE id = 1 OR id IS NULL;
UPDATE moods SET m = 'glad' WHERE id = 1;
SELECT id FROM t WHERE id = 1000 UNION ALL SELECT id FROM t WHERE id = 1001
UNION ALL SELECT id FROM moods WHERE m = 'glad' AND id = 1 ORDER BY 1;
ROLLBACK;
SELECT tableoid::regclass AS shard FROM t WHERE id = 1 \gset
UPDATE :shard SET id = id + 1 WHERE id = 1;
UPDATE t SET id = id, m = 'glad' WHERE id = 1;
WITH moved AS (DELETE FROM t WHERE id = 1 RETURNING *) INSERT INTO t SELECT 101, m FROM moved;
SELECT * FROM t WHERE id IN (1, 101);

-- A move shows how far it has got; here a domain looks on as the rows arrive.
CREATE DOMAIN watched AS int;
CREATE TABLE long AS SELECT g AS id, ARRAY[g::watched] AS w FROM generate_series(1, 5000) g;
SELECT dist_join.distribute('long');
CREATE FUNCTION watch(n int) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF n = 5000 THEN
        RAISE NOTICE '%', (SELECT ROW(relid::regclass, tuples_processed > 0) FROM pg_stat_progress_copy);
    END IF;
    RETURN true;
END
$$;
ALTER DOMAIN watched ADD CHECK (public.watch(VALUE)) NOT VALID;
SELECT dist_join.undistribute('long');

-- Onto another key, more datanodes, and fewer.
SELECT dist_join.distribute('t', 'm');
SELECT dist_join.distribute('t', 'id');
SELECT dist_join.replicate('target');
\getenv spare DN5_CONNINFO
SELECT dist_join.add_datanode('dn5', :'spare');
SELECT dist_join.distribute('t');
SELECT table_name, key, datanodes, rows FROM dist_join.tables ORDER BY table_name::text;
DROP SERVER dn2 CASCADE;
SELECT dist_join.remove_datanode('dn9');
SELECT dist_join.remove_datanode('dn2');
SELECT table_name, key, datanodes, rows FROM dist_join.tables ORDER BY table_name::text;
SELECT name, reachable, shards FROM dist_join.datanodes;
SELECT count(*) FROM t JOIN moods USING (m);
SELECT * FROM dist_join.check();
\getenv dn2 DN2_CONNINFO
SELECT dist_join.add_datanode('again', :'dn2');
SELECT * FROM on_nodes($$SELECT to_regclass('t'), to_regclass('target')$$);

-- Without the extension every table still reads and writes.
DROP EXTENSION dist_join;
INSERT INTO t VALUES (200, 'fine');
INSERT INTO target VALUES (1);
UPDATE t SET m = 'sad' WHERE id = 200;
DELETE FROM t WHERE id = 2;
SELECT count(*), count(*) FILTER (WHERE id = 200 AND m = 'sad') FROM t;
CREATE EXTENSION dist_join;
SELECT dist_join.distribute('target');
