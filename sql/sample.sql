-- TABLESAMPLE samples a distributed table, or is refused.
\set ECHO none
\i sql/include/compare.sql
\set ECHO all

CREATE TABLE events AS SELECT i AS id, i % 10 AS kind FROM generate_series(1, 20000) i;
CALL place('events', 'id');
CREATE FUNCTION odd(int) RETURNS bool LANGUAGE plpgsql AS 'BEGIN RETURN $1 % 2 = 1; END';

SELECT try('SELECT count(*) FROM events TABLESAMPLE BERNOULLI (0)');
SELECT try('SELECT count(*) FROM events TABLESAMPLE SYSTEM (0)');
SELECT try('SELECT count(*) FROM events TABLESAMPLE SYSTEM (100) WHERE id = 7');
SELECT try('SELECT count(*) BETWEEN 1500 AND 2500 FROM events TABLESAMPLE BERNOULLI (10)');
SELECT same('SELECT count(*) FROM events TABLESAMPLE SYSTEM (101)');

-- With a filter that only the coordinator can run.
SELECT try('SELECT count(*) FROM events TABLESAMPLE BERNOULLI (100) WHERE odd(kind)');
SELECT try('SELECT count(*) BETWEEN 700 AND 1300 FROM events TABLESAMPLE BERNOULLI (10) WHERE odd(kind)');

-- Two samples are independent, unless they have one seed.
SET enable_partitionwise_join = on;
SELECT try('SELECT count(*) BETWEEN 100 AND 300
    FROM events a TABLESAMPLE BERNOULLI (10) JOIN events b TABLESAMPLE BERNOULLI (10) USING (id)');
SELECT try('SELECT count(*) = count(b.id) FROM events a TABLESAMPLE BERNOULLI (10) REPEATABLE (1)
    LEFT JOIN events b TABLESAMPLE BERNOULLI (10) REPEATABLE (1) USING (id)');

-- A sample is the same throughout a statement, and another in the next.
SELECT same('SELECT count(DISTINCT (SELECT sum(id) FROM events TABLESAMPLE BERNOULLI (10) WHERE odd(id + i * 2)))
    FROM generate_series(1, 5) i');
SET plan_cache_mode = force_generic_plan;
PREPARE total (real) AS SELECT sum(id::numeric * id) AS total FROM events TABLESAMPLE BERNOULLI ($1);
EXECUTE total (10) \gset first_
EXECUTE total (10) \gset second_
SELECT :first_total <> :second_total;
EXECUTE total (0);

-- A Foreign Scan would return every row.
\set VERBOSITY terse
SELECT count(*) FROM (SELECT FROM events TABLESAMPLE BERNOULLI (0) FOR UPDATE) s;
SELECT count(*) FROM generate_series(1, 2) n, LATERAL (SELECT FROM events TABLESAMPLE BERNOULLI (n)) s;
CREATE EXTENSION tsm_system_rows;
SELECT count(*) FROM events TABLESAMPLE SYSTEM_ROWS (5);
SET dist_join.enabled = off;
\set VERBOSITY default
SELECT count(*) FROM events TABLESAMPLE BERNOULLI (0);
RESET dist_join.enabled;
WITH s AS MATERIALIZED (SELECT id FROM events TABLESAMPLE BERNOULLI (0))
DELETE FROM events WHERE id IN (TABLE s);
SELECT count(*) FROM events;
