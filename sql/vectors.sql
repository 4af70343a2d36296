-- Vector nodes on the datanodes.  test/kernels compares their expressions with core's.
\set ECHO none
\i sql/include/compare.sql
\set ECHO all

SET dist_join.force = on;
SET enable_mergejoin = off;
SET enable_nestloop = off;
SET default_statistics_target = 300;

CREATE TABLE a AS
    SELECT i AS id, nullif(i % 5000, 7) AS ref, 'k' || i % 700 AS name, round(i / 8.0, i % 3) AS price
    FROM generate_series(1, 40000) i;
CREATE TABLE b AS SELECT i AS id, nullif(i * 3 % 9000, 3) AS ref FROM generate_series(1, 20000) i;
CALL place('a', 'id');
CALL place('b', 'id');

-- The kinds of vector node in a plan, and what they report.
CREATE FUNCTION nodes(query text) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(DISTINCT node, ', ' ORDER BY node)
    FROM plan_of(query, 'ANALYZE') line,
         substring(line FROM '(?:Partial |Parallel )?Vector(?: [A-Z]\w+)+|Row Adapter|Spilled Partitions') node
$$;
CREATE FUNCTION agrees(query text) RETURNS boolean LANGUAGE sql AS $$
    SELECT answer(query, 'public') = answer(query, 'plain')
$$;
CREATE FUNCTION runs(query text, node text) RETURNS text LANGUAGE sql AS $$
    SELECT CASE WHEN NOT agrees(query) THEN 'WRONG ANSWER'
                WHEN coalesce(nodes(query), '') !~ node THEN format('no %s', node)
                ELSE 'right' END
$$;

-- They are chosen by cost, and can be turned off or forced.
\set query 'SELECT a.name, count(*) FROM a JOIN b USING (id) WHERE a.price > b.ref GROUP BY 1'
SELECT nodes(:'query');
SET dist_join.enable_vector = off;
SELECT nodes(:'query') IS NULL, agrees(:'query');
RESET dist_join.enable_vector;
CREATE TABLE tiny AS SELECT i AS id FROM generate_series(1, 100) i;
CALL place('tiny', 'id');
SELECT nodes('SELECT count(*) FROM tiny') IS NULL;
SET dist_join.force_vector = on;
SELECT nodes('SELECT count(*) FROM tiny');

-- EXPLAIN names them, and its counts are true: these are one datanode's rows.
CREATE TABLE one AS SELECT 1 AS node, i AS id, i % 10 AS tenth FROM generate_series(1, 5000) i;
CALL place('one', 'node');
SELECT regexp_replace(regexp_replace(line, '^ *(->  )?', ''), '\.00 ', ' ')
FROM plan_of('SELECT count(*) FROM one x JOIN one y USING (node, id)
              WHERE x.node = 1 AND y.id <= 100 AND x.tenth + y.tenth > 3 GROUP BY x.tenth HAVING min(x.id) > 4',
             'ANALYZE, COSTS OFF, TIMING OFF, SUMMARY OFF, BUFFERS OFF') line
WHERE line ~ 'Vector|Adapter|Group Key|Cond|Join Filter|Removed';

-- Each kind of join, in memory and spilled, on the one datanode that EXPLAIN shows.
-- Most rows of "hot" have one key, so that its partition has to be loaded in pieces.
CREATE TABLE many AS SELECT 1 AS node, id, CASE WHEN id % 5000 <> 6 OR id < 9000 THEN ref END AS ref FROM a;
CREATE TABLE even AS SELECT 1 AS node, id, ref FROM b;
CREATE TABLE hot AS
    SELECT 1 AS node, i AS id, CASE WHEN i % 10 > 0 THEN 6 WHEN i % 30 > 0 THEN i END AS ref
    FROM generate_series(1, 15000) i;
CALL place('many', 'node');
CALL place('even', 'node');
CALL place('hot', 'node');
CREATE TABLE joins AS
    SELECT kind, format('SELECT count(*), sum(x.id), sum(y.id) FROM (SELECT * FROM many WHERE node = 1) x
                         %s JOIN (SELECT * FROM %%I WHERE node = 1) y ON x.ref = y.ref AND x.id > y.id', kind) AS query
    FROM unnest('{INNER,LEFT,RIGHT,FULL}'::text[]) kind
    UNION ALL
    SELECT kind, format('SELECT count(*), sum(id) FROM many x WHERE node = 1 AND %s (
                             SELECT FROM %%I y WHERE node = 1 AND x.ref = y.ref AND x.id > y.id)', kind)
    FROM unnest('{EXISTS,NOT EXISTS}'::text[]) kind;
SELECT kind, runs(format(query, 'even'), 'Vector Hash .*Join') FROM joins;
SET work_mem = '64kB';
SELECT kind, runs(format(query, 'even'), 'Spilled'), runs(format(query, 'hot'), 'Spilled') FROM joins;

-- Groups spill too, with states of any kind.
SET enable_sort = off;
SELECT runs('SELECT id / 2, count(*), sum(id * 0.5), max(id::text) FROM many WHERE node = 1 GROUP BY 1', 'Spilled');
SELECT runs('SELECT id / 3, array_agg(id), var_pop(id) FROM many WHERE node = 1 GROUP BY 1', 'Spilled');
RESET enable_sort;
RESET work_mem;

-- A small outer side of an anti join is the one that is hashed.
SELECT runs('SELECT x.id FROM b x WHERE x.ref < 90 AND NOT EXISTS (SELECT FROM a WHERE a.id = x.id AND a.ref > 50)', 'Right Anti');

-- Keys that are equal without being the same, and several keys.
SELECT runs('SELECT count(*), sum(y.id) FROM a x JOIN a y ON x.price = y.price AND x.name = y.name', 'Hash Join');
RESET enable_mergejoin;
SELECT runs('SELECT count(*) FROM a x JOIN a y ON x.id / 200 = y.id / 200 AND x.id % 200 = y.id % 200', 'Hash Join');
SET enable_mergejoin = off;
SELECT runs('SELECT count(*), sum(id) FROM a GROUP BY price', 'Hash Agg');
SELECT runs('SELECT name, count(DISTINCT ref) FROM a GROUP BY 1 ORDER BY 1', 'Hash Agg');
SELECT runs('SELECT count(*), sum(price) FROM (SELECT price FROM a UNION ALL SELECT ref FROM b) u', 'Vector');

-- A subquery is rescanned with each outer row's values.
SELECT runs('SELECT id, (SELECT count(*) FROM one x JOIN one y USING (node, id)
                         WHERE x.node = o.node AND y.tenth = o.tenth AND x.id > o.id)
             FROM one o WHERE id < 30', 'Vector Hash Join');

-- EXPLAIN names the columns that a subquery gets from a vector node.
SELECT substring(line FROM '\S+ \+ [\w.]+')
FROM plan_of('SELECT count(*) FROM one x JOIN one y USING (node, id)
              WHERE node = 1 AND x.id > (SELECT z.tenth FROM one z WHERE z.node = 1 AND z.id = x.tenth + y.tenth)') line
WHERE line ~ 'Filter.* \+ ';

-- Dropped and added columns, nulls, and values that are compressed or stored apart.
CREATE TABLE altered (id int, gone text, small int2, body text, large int8);
INSERT INTO altered
    SELECT i, 'x', nullif(i % 4, 0),
           CASE i % 500 WHEN 1 THEN repeat('ab', 3000) WHEN 2 THEN repeat(md5(i::text), 20000)
                        WHEN 3 THEN repeat('c', 200) WHEN 4 THEN NULL ELSE 'short' END, i * 1e10
    FROM generate_series(1, 5000) i;
CALL place('altered', 'id');
SELECT format('ALTER TABLE %s.altered DROP gone, ADD cost numeric DEFAULT 1.50, ADD n int DEFAULT -1, ADD note text',
              schema),
       format('INSERT INTO %s.altered VALUES (0, 1, $$new$$, 2, 3.125, 4, $$five$$)', schema)
FROM unnest('{public,plain}'::text[]) schema \gexec
SELECT runs('SELECT small, sum(large), sum(cost), sum(n), count(note), sum(length(body)) FROM altered GROUP BY 1', 'Scan');
SELECT runs('SELECT md5(body), count(*) FROM altered GROUP BY body', 'Hash Agg');
SELECT runs('SELECT count(*) FROM altered x JOIN altered y USING (body) WHERE x.body <> $$short$$', 'Hash Join');
SELECT agrees('SELECT sum(pg_column_size(price)) FROM a');

-- A state that is changed in place, and states and results that are large.
CREATE FUNCTION tally(state int[], n int) RETURNS int[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    state[1] := state[1] + n;
    RETURN state;
END $$;
CREATE AGGREGATE tallied(int) (sfunc = tally, stype = int[], initcond = '{0}');
SET enable_sort = off;
SELECT runs('SELECT id % 900, tallied(id) FROM many WHERE node = 1 GROUP BY 1', 'Vector Hash Agg');
CREATE TABLE long AS SELECT 1 AS node, i AS id, repeat(md5(i::text), 2000) AS body FROM generate_series(1, 600) i;
CALL place('long', 'node');
CREATE FUNCTION peak_megabytes(query text) RETURNS int LANGUAGE sql AS $$
    SELECT max(substring(line FROM 'Peak Memory Usage: (\d+)')::int) / 1024 FROM plan_of(query, 'ANALYZE') line
$$;
SELECT peak_megabytes('SELECT length(max(body)) FROM long WHERE node = 1 GROUP BY id % 3') < 2,
       peak_megabytes('SELECT length(string_agg(body, $$$$)) FROM long WHERE node = 1 GROUP BY id') < 12;
RESET enable_sort;

-- A batch of results that would not fit into memory is computed in slices.
SELECT runs('SELECT sum(length(repeat(name, CASE WHEN id > 39000 THEN 50000 ELSE 1 END) || id)) FROM a', 'Vector Agg');

-- No row raises an error that core would not have come to.
SELECT runs('SELECT sum(CASE WHEN ref <> 0 THEN id / ref END), sum(id / ref) FILTER (WHERE ref > 0) FROM a', 'Vector Agg');
SELECT runs('SELECT count(*) FROM a WHERE ref = 0 OR coalesce(id, 1 / (id - id)) / ref > 1', 'Vector Agg');
SELECT runs('SELECT count(*) FROM one x JOIN one y ON x.node = y.node AND x.id / x.tenth = y.id
             WHERE x.node = 1 AND y.id < 0', 'Vector Hash Join');
SELECT id / (5 - id) FROM one WHERE node = 1 AND id / (5 - id) >= 0 LIMIT 2;
CREATE VIEW guarded WITH (security_barrier) AS SELECT * FROM a WHERE name <> 'k0';
SELECT count(*) FROM guarded WHERE 1 / (id % 700) >= 0;
SELECT sum(id / ref) FROM a;

-- Parallel workers keep their share, and pass on states that core combines.
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT runs('SELECT node, avg(id * 0.5), sum(id * 0.25), avg(id), max(id), stddev(id) FROM one GROUP BY 1',
            'Parallel Vector Seq Scan.*Partial Vector');
VACUUM one;
SELECT runs('SELECT count(*), sum(id) FROM one', 'Parallel Vector Seq Scan') FROM generate_series(1, 2);
RESET parallel_setup_cost;
RESET parallel_tuple_cost;
RESET min_parallel_table_scan_size;

-- A scan finds pages where the one before has, whatever has become of them since.
CREATE TABLE cached AS SELECT i AS id, repeat('x', 200) AS pad FROM generate_series(1, 20000) i;
CALL place('cached', 'id');
\set scans 'SELECT bool_and(runs(''SELECT count(*), sum(id) FROM cached'', ''Vector Seq Scan'') = ''right'') FROM generate_series(1, 2)'
SELECT format(step, 'plain'), format(step, 'public'), :'scans'
FROM unnest(ARRAY['VACUUM %s.cached',
                  'DELETE FROM %s.cached WHERE id %% 1000 = 0 OR id BETWEEN 5000 AND 9000',
                  'VACUUM %s.cached',
                  'UPDATE %s.cached SET pad = NULL WHERE id > 15000',
                  'VACUUM FULL %s.cached',
                  'TRUNCATE %s.cached']) step \gexec

-- Writes take their rows from vector nodes.
SELECT bool_or(line ~ 'Vector Hash Join') FROM plan_of('UPDATE a SET price = b.id FROM b WHERE b.id = a.ref * 2') line;
SELECT format('UPDATE %1$s.a SET price = b.id FROM %1$s.b WHERE b.id = a.ref * 2', schema),
       format('DELETE FROM %1$s.a USING %1$s.b WHERE b.ref = a.id', schema),
       format('INSERT INTO %1$s.altered (id, cost) SELECT ref, sum(price) FROM %1$s.a GROUP BY 1', schema)
FROM unnest('{public,plain}'::text[]) schema \gexec
SELECT agrees('TABLE a'), agrees('SELECT id, cost, n FROM altered');
