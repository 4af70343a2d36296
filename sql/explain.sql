-- What EXPLAIN shows of Streaming nodes.
\set ECHO none
\i sql/include/compare.sql
\set ECHO all

CREATE TABLE a AS SELECT i AS seqnum, i * 7 % 15013 AS rd1 FROM generate_series(1, 1000) i;
CREATE TABLE b AS SELECT i AS seqnum, i * 11 % 15013 AS rd1 FROM generate_series(1, 4500) i;
CALL place('a', 'seqnum');
CALL place('b', 'seqnum');

EXPLAIN (COSTS OFF) SELECT * FROM a, b WHERE a.seqnum = b.rd1;
EXPLAIN (COSTS OFF) SELECT * FROM a, b WHERE a.rd1 = b.rd1;
EXPLAIN (COSTS OFF) SELECT count(*), avg(a.rd1) FROM a, b WHERE a.seqnum = b.seqnum;
EXPLAIN (COSTS OFF) SELECT * FROM b ORDER BY rd1 DESC, seqnum NULLS FIRST LIMIT 5 OFFSET 2;
EXPLAIN (COSTS OFF) SELECT * FROM b WHERE seqnum = 7;

-- The plan is the datanode's own, with its indexes and the session's switches.
CREATE INDEX ON b (rd1);
SET enable_seqscan = off;
SET enable_bitmapscan = off;
EXPLAIN (COSTS OFF) SELECT * FROM b WHERE rd1 = 77;
RESET enable_seqscan;
RESET enable_bitmapscan;
DROP INDEX b_rd1_idx;

-- VERBOSE adds the SQL and the keys, and with costs, those that decided.
EXPLAIN (VERBOSE, COSTS OFF) SELECT a.rd1 FROM a, b WHERE a.seqnum = b.rd1;
SELECT trim(line) FROM plan_of('SELECT * FROM a, b WHERE a.rd1 = b.rd1', 'VERBOSE') line
WHERE line ~ 'Movement Cost';
SELECT trim(line) FROM plan_of('SELECT * FROM a FULL JOIN b ON a.rd1 = b.rd1', 'VERBOSE') line
WHERE line ~ 'Movement Cost';

-- Costs are shown on every node, or on none.
SELECT count(*) FILTER (WHERE line ~ 'cost='), count(*) FILTER (WHERE line ~ '->|GATHER')
FROM plan_of('SELECT * FROM a, b WHERE a.rd1 = b.rd1', 'COSTS ON') line;

-- The structured formats nest the datanode's plan, beside any others, under one key.
CREATE FUNCTION document(query text, options text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('EXPLAIN (%s) %s', options, query) INTO result;
    RETURN result;
END $$;
\set query 'SELECT * FROM b JOIN generate_series(1, 9) g ON g = b.seqnum WHERE b.rd1 > (SELECT 1)'
SELECT jsonb_path_query_array(plan::jsonb, 'strict $.**."Custom Plan Provider"'),
       (SELECT count(*) FROM json_object_keys(plan::json -> 0 -> 'Plan') key WHERE key = 'Plans'),
       jsonb_path_query_array(plan::jsonb, 'strict $[0].Plan.Plans[*]."Parent Relationship"')
FROM document(:'query', 'FORMAT JSON') plan;

\set query 'SELECT * FROM a, b WHERE a.seqnum = b.rd1'
SELECT xpath('//e:Plans/e:Plan/e:Node-Type/text()', plan::xml, '{{e, http://www.postgresql.org/2009/explain}}')
FROM document(:'query', 'FORMAT XML, VERBOSE, ANALYZE') plan;
SELECT line FROM regexp_split_to_table(document(:'query', 'FORMAT YAML'), '\n') line
WHERE line ~ 'Node Type|Provider|Node/s|Spawn|Plans';

-- ANALYZE shows what one datanode did in the run itself.
SELECT regexp_replace(line, '\.00', '')
FROM plan_of(:'query', 'ANALYZE, COSTS OFF, TIMING OFF, SUMMARY OFF, BUFFERS OFF') line
WHERE line ~ 'actual';

-- A parameter that pins the key picks the node at run time.
PREPARE lookup (int) AS SELECT * FROM b WHERE seqnum = $1;
SET plan_cache_mode = force_generic_plan;
EXPLAIN (COSTS OFF) EXECUTE lookup (7);
EXPLAIN (COSTS OFF) EXECUTE lookup (8);
EXECUTE lookup (8);
EXECUTE lookup (NULL);
SELECT try('SELECT * FROM a JOIN b USING (seqnum) WHERE seqnum = (SELECT 8)');

-- Why work stays on the coordinator.
SET dist_join.explain_refusals = on;
CREATE FUNCTION twice(int) RETURNS int LANGUAGE plpgsql IMMUTABLE
    AS $$ BEGIN RETURN 2 * $1 + length(current_user); END $$;
SELECT movement('SELECT * FROM a JOIN b ON twice(a.rd1) = b.rd1');
SELECT movement('SELECT * FROM a JOIN b ON a.rd1 + random() < b.rd1');
SELECT movement('SELECT a.tableoid FROM a JOIN b USING (rd1)');
SELECT movement('SELECT * FROM a JOIN b USING (rd1) FOR UPDATE');
SELECT movement('SELECT * FROM a, b');
SELECT movement('SELECT * FROM a JOIN b USING (rd1)');
