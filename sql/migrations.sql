-- What DDL has the shards compute is what one server would.
\set ECHO none
\i sql/include/admin.sql
\set ECHO all
SET client_min_messages = warning;
\set shared 'CREATE EXTENSION citext; CREATE SEQUENCE numbers; CREATE TYPE pair AS (a int, b int); CREATE DOMAIN stamp AS timestamptz DEFAULT now(); CREATE DOMAIN numbered AS int DEFAULT nextval(''numbers'')'
:shared;
SELECT count(*) FROM dist_join.run_on_datanodes(:'shared');

CREATE TABLE t AS SELECT i AS id, true AS done, 'port' AS name, 'A'::citext AS tag FROM generate_series(1, 20) i;
SELECT dist_join.distribute('t');

-- What is the same for every row is computed once, here.
BEGIN;
SET LOCAL app.step = 7;
ALTER TABLE t ALTER done TYPE timestamptz USING CASE WHEN done THEN now() END,
    ADD seen stamp,
    ADD due timestamptz DEFAULT now() + floor(random()) * interval '1 day',
    ADD step int DEFAULT current_setting('app.step')::int + floor(random());
SELECT DISTINCT done = now(), seen = now(), due = now(), step FROM t;
COMMIT;

-- Defaults whose arguments the planner has yet to fill in, or that are too long.
ALTER TABLE t ADD plain text DEFAULT normalize('a'), ADD sorted text DEFAULT ('b' COLLATE "C"),
    ADD term interval DEFAULT make_interval(days => 30) * ceil(random() + 1e-9),
    ADD doc jsonb DEFAULT jsonb_set('{}', '{a}', '1');
SELECT DISTINCT plain, sorted, term >= '30 days', doc FROM t;
ALTER TABLE t ADD code varchar(3) DEFAULT md5(random()::text);

-- What a datanode would compute otherwise is computed here.
BEGIN;
SET LOCAL client_min_messages = notice;
SET LOCAL default_text_search_config = simple;
ALTER TABLE t ALTER name TYPE bool USING current_setting(name) = current_setting('port');
ALTER TABLE t ALTER tag TYPE bool USING tag IS DISTINCT FROM 'a';
ALTER TABLE t ADD n numbered;
ALTER TABLE t ALTER plain DROP DEFAULT, ALTER sorted DROP DEFAULT;
ALTER TABLE t ALTER plain TYPE tsvector USING to_tsvector(plain || ' dogs');
ALTER TABLE t ALTER sorted TYPE regclass USING 'numbers';
ALTER TABLE t ALTER sorted TYPE text;
SELECT name, tag, plain, sorted, count(DISTINCT n), max(n) FROM t GROUP BY 1, 2, 3, 4;
ROLLBACK;

-- What it would read otherwise is refused.
ALTER TABLE t ADD CHECK (tag IS DISTINCT FROM 'b'), ADD CHECK (tableoid <> 0),
    ADD blank citext GENERATED ALWAYS AS (nullif(tag, 'a')) STORED;
CREATE UNIQUE INDEX ON t (id) WHERE CASE tag WHEN 'a' THEN true END;

-- A column takes the generated ones with it.
ALTER TABLE t ADD twice int GENERATED ALWAYS AS (step * 2) STORED;
ALTER TABLE t DROP step CASCADE;
SELECT problem, detail FROM dist_join.check();

-- Another field would change the hash of every key.
CREATE TABLE pairs (k pair[]);
SELECT dist_join.distribute('pairs');
ALTER TYPE pair ADD ATTRIBUTE c int;
ALTER TYPE pair DROP ATTRIBUTE b;
ALTER TYPE pair RENAME ATTRIBUTE b TO c;

-- A replicated table's trigger that was renamed does not send each row twice.
CREATE TABLE renamed_trigger (k int);
SELECT dist_join.replicate('renamed_trigger');
ALTER TRIGGER dist_join_replicate ON renamed_trigger RENAME TO other;
SELECT dist_join.replicate('renamed_trigger');
INSERT INTO renamed_trigger VALUES (1);
SELECT DISTINCT result FROM dist_join.run_on_datanodes(format('SELECT count(*) FROM %I.renamed_trigger', current_schema));

-- The script of pg_dump --clean does not get to drop the shards.
CREATE TABLE cleaned AS SELECT generate_series(1, 10) AS id;
SELECT dist_join.distribute('cleaned');
SELECT format('%I.cleaned', current_schema) AS cleaned \gset
BEGIN;
SET LOCAL check_function_bodies = false;
SET LOCAL row_security = off;
SELECT pg_catalog.set_config('search_path', '', true);
DROP TABLE :cleaned;
ROLLBACK;
SELECT count(*) FROM cleaned;
DROP TABLE cleaned, renamed_trigger;

-- The key stays, even while no partition has shards.
CREATE TABLE leafless (id int, a int) PARTITION BY RANGE (a);
SELECT dist_join.distribute('leafless');
ALTER TABLE leafless DROP id;
