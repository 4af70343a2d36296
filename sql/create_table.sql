-- CREATE TABLE ... WITH (distributed_by = ...).
\set ECHO none
\i sql/include/admin.sql
\i sql/include/compare.sql
\set ECHO all
CREATE VIEW placed AS SELECT relid, key FROM dist_join.table_catalog ORDER BY relid::text COLLATE "C";

CREATE TABLE t (id int PRIMARY KEY, grp int, note text DEFAULT 'none')
    WITH (fillfactor = 70, distributed_by = 'id', toast.autovacuum_enabled = off);
INSERT INTO t SELECT i, i % 7 FROM generate_series(1, 200) i;
CREATE TABLE plain.t AS TABLE t;
SELECT * FROM on_nodes($$SELECT dist_join_internal.storage_options('t')$$);
SELECT * FROM remote_shape('t');

CREATE TABLE "Odd" ("Key" text) WITH (distributed_by = 'Key');
CREATE TABLE alike (LIKE t INCLUDING DEFAULTS) WITH (distributed_by = grp);
CREATE TABLE ranges (id int, day int) PARTITION BY RANGE (day) WITH (distributed_by = 'id');
CREATE TABLE ranges_1 PARTITION OF ranges FOR VALUES FROM (0) TO (10);
CREATE TABLE lists (id int, kind text) PARTITION BY LIST (kind) WITH (distributed_by = 'id');
CREATE SCHEMA made CREATE TABLE inside (id int) WITH (distributed_by = 'id') CREATE INDEX ON inside (id);
TABLE placed;
SELECT * FROM remote_shape('made.inside');
DROP TABLE "Odd", alike, ranges, lists, made.inside;

-- Makes a table of a query in both ways, and compares counts, columns and rows.
CREATE FUNCTION made_of(query text, key text, columns text DEFAULT '') RETURNS text
LANGUAGE plpgsql SET search_path = public AS $$
DECLARE
    schema text;
    rows bigint;
    results text[];
BEGIN
    FOREACH schema IN ARRAY '{plain, public}'::text[] LOOP
        PERFORM set_config('search_path', schema || ', public', true);
        EXECUTE format('CREATE TABLE result %s %s AS %s', columns,
            CASE schema WHEN 'public' THEN format('WITH (distributed_by = %L)', key) END, query);
        GET DIAGNOSTICS rows = ROW_COUNT;
        results := results || concat_ws(' / ', rows,
            (SELECT string_agg(concat_ws(' ', attname, format_type(atttypid, atttypmod),
                                         nullif(nullif(attcollation, 0), 100)::regcollation), ', ' ORDER BY attnum)
             FROM pg_attribute WHERE attrelid = (schema || '.result')::regclass AND attnum > 0),
            answer('TABLE result', schema));
    END LOOP;
    ASSERT (SELECT sum(dist_join_internal.misplaced_rows(partition)) = 0
            FROM dist_join_internal.partitions_of('public.result'));
    DROP TABLE plain.result, public.result;
    RETURN CASE WHEN results[1] = results[2] THEN split_part(results[1], ' / {', 1)
                ELSE format('WRONG: %s', results) END;
END $$;

SELECT made_of('TABLE t', 'grp');
SELECT made_of('SELECT grp, count(*), avg(id)::numeric(6, 2) FROM t GROUP BY grp', 'count');
SELECT made_of('SELECT a.id, b.note FROM t a JOIN t b ON a.grp = b.id', 'x', '(x)');
SELECT made_of('SELECT grp FROM t ORDER BY id DESC LIMIT 5', 'grp');
SELECT made_of('SELECT id FROM t WHERE id < 4 UNION SELECT grp FROM t', 'id');
SELECT made_of('SELECT id FROM t WHERE id < 4 FOR UPDATE', 'id');
SELECT made_of($$SELECT 'a' AS k, NULL AS n, 'b'::varchar(3) COLLATE "C" AS c$$, 'k');
SELECT made_of($$VALUES (1, 'a'), (NULL, 'b')$$, 'column1');
SELECT made_of('SELECT * FROM t WHERE false', 'id');
SELECT made_of('WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 9) TABLE r', 'n');
SELECT made_of('WITH gone AS (DELETE FROM t WHERE id > 190 RETURNING *), low AS (SELECT min(id) FROM gone)
                SELECT id, (SELECT min FROM low), (WITH own AS (TABLE gone) SELECT count(*) FROM own)
                FROM gone', 'id');
SELECT same('SELECT count(*) FROM t');

-- The datanodes write the rows themselves, unless a step is the coordinator's.
CREATE FUNCTION route(query text, key text) RETURNS text LANGUAGE sql AS $$
    SELECT concat_ws(' / ', (SELECT plan_of(statement) LIMIT 1), movement(statement), made_of(query, key))
    FROM format('CREATE TABLE shown WITH (distributed_by = %L) AS %s', key, query) statement
$$;
CREATE TABLE big AS SELECT i AS id, i * 7 % 1000 AS ref, i % 13 AS grp FROM generate_series(1, 5000) i;
CALL place('big', 'id');
SELECT route('TABLE big', 'id');
SELECT route('TABLE big', 'ref');
SELECT route('SELECT id, b.grp FROM big a JOIN big b USING (id)', 'id');
SELECT route('SELECT a.id, b.grp FROM big a JOIN big b ON a.ref = b.id', 'id');
SELECT route('SELECT ref, count(*) FROM big GROUP BY ref', 'ref');
SELECT route('SELECT b.grp, sum(a.id) FROM big a JOIN big b ON a.ref = b.id GROUP BY 1', 'sum');
SELECT route('SELECT id FROM big ORDER BY id LIMIT 10', 'id');
DROP TABLE big;

-- Command tags.  A table that exists stays as it is.
\set QUIET off
CREATE TABLE filled WITH (distributed_by = 'grp') AS TABLE t;
CREATE TABLE empty WITH (distributed_by = 'grp') AS TABLE t WITH NO DATA;
CREATE TABLE IF NOT EXISTS filled WITH (distributed_by = 'id') AS TABLE t;
CREATE TABLE IF NOT EXISTS plain.t (id int) WITH (distributed_by = 'id');
CREATE TABLE IF NOT EXISTS fresh WITH (distributed_by = 'id') AS SELECT 1 AS id;
CREATE TABLE filled WITH (distributed_by = 'id') AS TABLE t;
\set QUIET on
SELECT (SELECT count(*) FROM filled), (SELECT count(*) FROM empty);
SELECT reltuples FROM pg_class WHERE relname = 'filled';
TABLE placed;
DROP TABLE filled, empty, fresh;

-- Parameters, and a statement that is run again from its cache.
DO $$
BEGIN
    FOR n IN 1 .. 3 LOOP
        CREATE TABLE some_rows WITH (distributed_by = 'id') AS SELECT id, n AS round FROM t WHERE id <= n;
        RAISE NOTICE '%', (SELECT array_agg(s ORDER BY id)::text FROM some_rows s);
        DROP TABLE some_rows;
    END LOOP;
END $$;

-- EXPLAIN shows the INSERT, and only ANALYZE leaves a table.
EXPLAIN (COSTS OFF) CREATE TABLE shown WITH (distributed_by = 'i') AS SELECT i FROM generate_series(1, 3) i;
EXPLAIN (COSTS OFF) CREATE TABLE shown WITH (distributed_by = 'i') AS SELECT 1 AS i WITH NO DATA;
EXPLAIN (COSTS OFF) CREATE TABLE shown WITH (distributed_by = 'j') AS SELECT 1 AS i;
EXPLAIN (COSTS OFF) CREATE TABLE IF NOT EXISTS t WITH (distributed_by = 'i') AS SELECT 1 AS i;
SELECT to_regclass('shown'), * FROM on_nodes($$SELECT to_regclass('shown')$$);
SELECT count(*) > 0 FROM plan_of($$CREATE TABLE shown WITH (distributed_by = 'grp') AS TABLE t$$, 'ANALYZE');
SELECT count(*) > 0 FROM plan_of($$CREATE TABLE bare WITH (distributed_by = 'grp') AS TABLE t WITH NO DATA$$, 'ANALYZE');
SELECT (SELECT count(*) FROM shown), (SELECT count(*) FROM bare);
TABLE placed;
DROP TABLE shown, bare;

-- Refusals and failures leave nothing behind.
CREATE TABLE bad (id int) WITH (distributed_by = 'ID');
\echo :SQLSTATE
CREATE TABLE bad (id int) WITH (distributed_by);
\echo :SQLSTATE
CREATE TABLE bad (a int, b int) WITH (distributed_by = 'a', distributed_by = 'b');
CREATE TABLE bad (a int PRIMARY KEY, b int) WITH (distributed_by = 'b');
CREATE TABLE bad (id int) PARTITION BY HASH (id) WITH (distributed_by = 'id');
CREATE TEMP TABLE bad (id int) WITH (distributed_by = 'id');
\echo :SQLSTATE
CREATE TABLE pg_temp.bad WITH (distributed_by = 'id') AS TABLE t;
CREATE UNLOGGED TABLE bad (id int) WITH (distributed_by = 'id');
CREATE MATERIALIZED VIEW bad WITH (distributed_by = 'id') AS TABLE t;
\echo :SQLSTATE
CREATE TABLE parent (id int) PARTITION BY LIST (id);
CREATE TABLE bad PARTITION OF parent DEFAULT WITH (distributed_by = 'id');
\echo :SQLSTATE
PREPARE everything AS TABLE t;
CREATE TABLE bad WITH (distributed_by = 'id') AS EXECUTE everything;
CREATE TABLE bad (a, b) WITH (distributed_by = 'a') AS SELECT 1;
CREATE TABLE bad WITH (distributed_by = 'id') AS SELECT 1 / (100 - i) AS id FROM generate_series(1, 200) i;
ALTER TABLE plain.t SET (distributed_by = 'id');
\echo :SQLSTATE
ALTER TABLE t RESET (distributed_by);
BEGIN READ ONLY;
CREATE TABLE bad WITH (distributed_by = 'id') AS TABLE t;
ROLLBACK;
CREATE ROLE regress_creator;
GRANT CREATE ON SCHEMA public TO regress_creator;
SET ROLE regress_creator;
CREATE TABLE bad (id int) WITH (distributed_by = 'id');
\echo :SQLSTATE
RESET ROLE;
DROP OWNED BY regress_creator;
DROP ROLE regress_creator;
SELECT to_regclass('bad'), * FROM on_nodes($$SELECT to_regclass('bad')$$);
SELECT * FROM dist_join.check();
