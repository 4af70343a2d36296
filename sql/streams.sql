-- Run-time filters, skewed keys, and what EXPLAIN ANALYZE reports of streams.
\set ECHO none
\i sql/include/compare.sql
\set ECHO all

-- Small enough for ANALYZE to read every row.
SET default_statistics_target = 300;
CREATE TABLE a AS SELECT i AS id, i * 7 % 30011 AS ref FROM generate_series(1, 30000) i;
CREATE TABLE b AS
    SELECT i AS id, i::bigint * 11 % 30011 AS ref, i * 77 % 30011 + i % 2 AS twin FROM generate_series(1, 80000) i;
CREATE TABLE hot AS
    SELECT i AS id, CASE WHEN i % 2 = 0 THEN 7 ELSE i % 30011 END AS ref,
           CASE WHEN i % 2 = 1 THEN i % 30011 END AS sparse
    FROM generate_series(1, 80000) i;
CALL place('a', 'id');
CALL place('b', 'id');
CALL place('hot', 'id');

CREATE FUNCTION stream_figures(query text) RETURNS SETOF jsonb LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, VERBOSE, FORMAT JSON) ' || query INTO plan;
    RETURN QUERY SELECT jsonb_path_query(plan, 'strict $.** ? (exists(@."Spawn on"))');
END $$;

SELECT line FROM plan_of('SELECT count(*) FROM a x FULL JOIN a y ON x.id = y.ref',
                         'ANALYZE, VERBOSE, TIMING OFF') line
WHERE line ~ 'Streamed|Datanode';

-- A filter is used as soon as it arrives, so how much it removes varies.  But
-- every row is either filtered or received.
SET dist_join.enable_broadcast = off;
SET dist_join.force = on;
SET enable_mergejoin = off;
SET dist_join.vector_above_cost = 100;
CREATE FUNCTION filtering(query text) RETURNS text LANGUAGE sql AS $$
    SELECT format('%s; %s rows, some filtered: %s', try(query),
                  sum((s ->> 'Rows Received')::int + (s ->> 'Rows Filtered')::int),
                  sum((s ->> 'Rows Filtered')::int) > 0)
    FROM stream_figures(query) s
$$;
SELECT filtering('SELECT a.id, b.id FROM a JOIN b ON a.id = b.ref WHERE a.ref < 300');
SELECT filtering('SELECT a.id, b.id FROM a LEFT JOIN b ON a.id = b.ref WHERE a.ref < 300');

-- A filter may be on several columns, and may come from a join further up.
SELECT filtering('SELECT a.id, b.id FROM a JOIN b ON a.id = b.ref AND a.ref = b.twin WHERE a.ref < 300');
SET join_collapse_limit = 1;
SELECT filtering('SELECT b.id FROM b JOIN a x ON x.id = b.ref JOIN a y ON y.id = b.ref AND y.ref < 300');
RESET join_collapse_limit;

-- A broadcast filters the table that it is joined to.
RESET dist_join.enable_broadcast;
SELECT try('SELECT a.id, b.id FROM a JOIN b ON a.ref = b.ref WHERE a.id < 300');
SELECT (s ->> 'Rows Filtered')::int BETWEEN 70000 AND 79999
FROM stream_figures('SELECT a.id, b.id FROM a JOIN b ON a.ref = b.ref WHERE a.id < 300') s;
SELECT try('SELECT a.id, b.id FROM b LEFT JOIN a ON a.ref = b.ref AND a.id < 300');
SET dist_join.enable_broadcast = off;

-- Rows that the join keeps without a match are not filtered.
SELECT filtering('SELECT a.id, b.id FROM b LEFT JOIN a ON a.id = b.ref AND a.ref < 300');
SELECT filtering('SELECT b.id FROM b WHERE NOT EXISTS (SELECT FROM a WHERE a.id = b.ref AND a.ref < 300)');

-- Hot keys stay where they are, so that no node receives much more than its share.
CREATE FUNCTION balance(query text) RETURNS text LANGUAGE sql AS $$
    SELECT format('%s; heaviest / mean = %s', try(query),
                  round(max(4 * (s ->> 'Heaviest Datanode Rows')::numeric / (s ->> 'Rows Received')::int), 1))
    FROM stream_figures(query) s
$$;
SELECT balance('SELECT a.id, h.id FROM a JOIN hot h ON a.id = h.ref');
SELECT balance('SELECT a.id, h.id FROM hot h LEFT JOIN a ON a.ref = h.ref');
SELECT balance('SELECT a.id, h.id FROM hot h FULL JOIN a ON a.id = h.sparse');

-- The preserved side's rows cannot be copied to meet them.
SELECT balance('SELECT a.id, h.id FROM a LEFT JOIN hot h ON a.id = h.ref');

-- Afterwards the rows are not where their key says.
SELECT try('SELECT h.ref, array_agg(h.id ORDER BY h.id) FROM a JOIN hot h ON a.id = h.ref GROUP BY 1');

-- A broadcast that proves far too large is given up.  The planner takes the
-- filter to pass one row in two hundred.
RESET dist_join.enable_broadcast;
SET cpu_tuple_cost = 1;
\set query 'SELECT a.id, b.id FROM a JOIN b ON a.ref = b.ref WHERE b.id * 0 = 0'
SELECT try(:'query');
SELECT trim(substring(line FROM '[^(]*(?:\(type: [A-Z]+\))?'))
FROM plan_of(:'query', 'ANALYZE, COSTS OFF') line WHERE line ~ 'Restarts|Streaming\(';

-- What counted on the rows staying where they were still finds them there.
SELECT try('SELECT a.id, array_agg(b.id ORDER BY b.id) FROM a JOIN b ON a.ref = b.ref WHERE b.id * 0 = 0 GROUP BY 1');
RESET cpu_tuple_cost;
SET dist_join.enable_broadcast = off;

-- A stream that is kept for rescans spills.
SET work_mem = '64kB';
SET enable_hashjoin = off;
SELECT bool_or((s ->> 'Bytes Spilled')::int > 0)
FROM stream_figures('SELECT count(*) FROM a x JOIN b y ON x.id = y.ref WHERE x.ref < 3') s;
RESET enable_hashjoin;

-- A hash table that spills.
SET work_mem = '1MB';
CREATE TABLE large AS SELECT i AS id, i * 7 % 500009 AS ref FROM generate_series(1, 500000) i;
CALL place('large', 'id');
\set query 'SELECT count(*), sum(x.ref), sum(y.id) FROM large x FULL JOIN large y ON x.id = y.ref'
SELECT try(:'query');
SELECT bool_or(line ~ 'Spilled Partitions') FROM plan_of(:'query', 'ANALYZE') line;
RESET work_mem;

-- A table is filtered by a hash table that no stream has filled, too.
CREATE TABLE wanted AS SELECT i * 1000 AS ref FROM generate_series(1, 100) i;
CALL place('wanted', 'ref');
CREATE TABLE offered AS SELECT i AS ref FROM generate_series(1, 200000) i;
CALL place('offered', 'ref');
\set query 'SELECT count(*) FROM offered JOIN wanted USING (ref)'
SELECT try(:'query');
SELECT substring(line FROM 'actual.* rows=(\d+)')::int < 5000 AS is_filtered
FROM plan_of(:'query', 'ANALYZE') line WHERE line ~ 'Scan on offered';

-- Datanodes use parallel workers, for co-located work and below a stream.
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
CREATE FUNCTION parallelism(query text) RETURNS text LANGUAGE sql AS $$
    SELECT format('%s; %s', try(query), string_agg(step, ', '))
    FROM plan_of(query, 'ANALYZE') line,
         substring(line FROM 'REDISTRIBUTE|Workers Launched(?=: [1-9])|Parallel Vector Seq Scan') step
$$;
SELECT parallelism('SELECT count(*), sum(y.ref) FROM large x JOIN large y USING (id)');
SELECT parallelism('SELECT x.id, y.id FROM large x JOIN large y ON x.ref = y.ref WHERE x.id % 1000 = 0');
