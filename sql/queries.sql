-- Whole queries: what runs on the datanodes, and what moves.
\set ECHO none
\i sql/include/compare.sql
\set ECHO all

CREATE TABLE customer AS
    SELECT i AS id, nullif(i % 25, 0) AS nation, 'name' || i AS name FROM generate_series(1, 4000) i;
CREATE TABLE orders AS
    SELECT i AS id, nullif(i * 7 % 4500, 0) AS customer, (i % 997)::numeric AS price, i % 5 AS status
    FROM generate_series(1, 12000) i;
CREATE TABLE nation AS SELECT i AS id, i % 5 AS region FROM generate_series(1, 30) i;
CALL place('customer', 'id');
CALL place('orders', 'id');
CALL place('nation');
CREATE TEMP TABLE wanted AS SELECT i * 13 AS id FROM generate_series(1, 20) i;
ANALYZE wanted;

-- Replicated tables join in place, and on the preserved side give each row once.
SELECT try('SELECT * FROM customer c JOIN nation n ON n.id = c.nation');
SELECT try('SELECT n.id, count(c.id) FROM nation n LEFT JOIN customer c ON n.id = c.id * 7 GROUP BY 1');
SELECT try('SELECT count(*) FROM nation n WHERE NOT EXISTS (SELECT FROM customer c WHERE c.id < n.id - 27)');

-- The coordinator's own rows are sent out.
SELECT try('SELECT * FROM wanted w JOIN customer c USING (id)');
SELECT try('SELECT * FROM (VALUES (5), (6)) v (id) JOIN orders o ON o.customer = v.id');
SELECT try('SELECT * FROM generate_series(3990, 4010) g LEFT JOIN customer c ON c.id = g');

-- Aggregates: whole on the key, else in two phases, else after redistributing.
SELECT try('SELECT id, max(price) FROM orders GROUP BY id HAVING max(price) > 990');
SELECT try('SELECT status, count(*), sum(price), avg(price), min(id) FROM orders GROUP BY 1');
SELECT try('SELECT customer, sum(price) FROM orders GROUP BY 1 HAVING sum(price) > 2000');
SELECT try('SELECT customer, percentile_disc(0.5) WITHIN GROUP (ORDER BY price) FROM orders GROUP BY 1');
SELECT try('SELECT count(DISTINCT customer), count(*) FROM orders');
SELECT try('SELECT status, customer % 2, grouping(status), sum(price) FROM orders GROUP BY ROLLUP (1, 2)');
SELECT try('SELECT count(*), sum(price), avg(id) FROM orders WHERE price < 0');
SELECT try('SELECT status, count(DISTINCT customer) FROM orders GROUP BY ROLLUP (1)');
SELECT try('SELECT * FROM (SELECT status::varchar::text, count(*) FROM orders GROUP BY 1) q JOIN customer c ON c.id = q.count');

-- DISTINCT and windows.
SELECT try('SELECT DISTINCT status FROM orders');
SELECT try('SELECT DISTINCT ON (customer) customer, id FROM orders ORDER BY customer, price, id');
SELECT try('SELECT count(*) FROM (SELECT DISTINCT ON (customer) id FROM orders) q');
SELECT try('SELECT * FROM (SELECT id, rank() OVER (PARTITION BY customer ORDER BY price) FROM orders) q WHERE rank <= 1');

-- Set operations.
SELECT try('SELECT id FROM customer INTERSECT SELECT id FROM orders');
SELECT try('SELECT id FROM customer EXCEPT SELECT customer FROM orders WHERE status = 1');
SELECT try('SELECT customer FROM orders UNION SELECT id::bigint FROM customer ORDER BY 1 LIMIT 5');
SELECT try('SELECT count(*) FROM (SELECT id FROM orders UNION ALL SELECT id FROM customer) u JOIN customer USING (id)');

-- Order is merged, and LIMIT applies on every node.
SELECT try('SELECT o.id, c.name FROM orders o JOIN customer c ON c.id = o.customer ORDER BY o.price DESC, 1 LIMIT 7 OFFSET 3');
SELECT try('SELECT * FROM (SELECT * FROM orders ORDER BY price, id LIMIT 5) o JOIN customer c ON c.id = o.customer');

-- Subqueries.
SELECT try('SELECT * FROM customer c JOIN (SELECT customer, sum(price) FROM orders GROUP BY 1) o ON o.customer = c.id');
SELECT try('SELECT id FROM customer WHERE id NOT IN (SELECT customer FROM orders WHERE id < 100)');
-- One null, on one node, leaves NOT IN no rows.
SELECT try('SELECT id FROM customer WHERE id NOT IN (SELECT customer FROM orders WHERE id % 100 = 0)');
SELECT try('SELECT count(*) FROM customer WHERE id NOT IN (SELECT id FROM wanted)');
SELECT try('SELECT count(*) FROM orders WHERE price > (SELECT avg(price) FROM orders)');
SELECT try('SELECT id, (SELECT count(*) FROM orders o WHERE o.customer = c.id AND status = 1) FROM customer c WHERE id < 300');
SELECT try('SELECT id FROM orders o WHERE status = 2 AND price = (SELECT max(price) FROM orders WHERE customer = o.customer) AND id % 7 = 0');
SELECT try('WITH t AS (SELECT customer, price FROM orders) SELECT count(*) FROM t x JOIN t y USING (customer)');

-- An aggregate without GROUP BY has one row, however many nodes there are.
SET dist_join.force = on;
SELECT try('SELECT id, (SELECT count(*) FROM (SELECT count(*) AS n FROM orders) t WHERE n <> c.id) FROM customer c WHERE id < 4');
RESET dist_join.force;

-- A group that nobody asks for must not raise its error.
SELECT try('SELECT id, (SELECT sum(1 / (customer - 7)) FROM orders o WHERE o.customer = c.id + 10) FROM customer c WHERE id < 4');

-- Nor must a subquery that a condition skips.
SELECT try('SELECT count(*) FROM orders o JOIN customer c USING (id) WHERE o.id > 0 OR c.id = (SELECT id FROM nation)');
SELECT try('SELECT count(*) FROM orders WHERE id < 9 OR id = (SELECT max(id) FROM customer)');
SELECT try('SELECT id, CASE WHEN id < 0 THEN (SELECT 1 / (count(*) - 30) FROM nation) END FROM customer');

-- COLLATE survives, although the planner has folded it away.
CREATE TABLE words AS SELECT i AS id, chr(64 + i) COLLATE "POSIX" AS word FROM generate_series(1, 50) i;
CALL place('words', 'id');
SELECT substring(line FROM 'WHERE .*') FROM plan_of(
    $$SELECT id FROM words WHERE coalesce(word, 'x' COLLATE "default") < 'b' AND word > 'A' COLLATE "C"$$,
    'VERBOSE') line WHERE line ~ 'Remote SQL';

-- Statements that contain a SELECT.
\set join 'SELECT o.id, c.name FROM orders o JOIN customer c ON c.id = o.customer'
SELECT movement('CREATE TABLE copied AS ' || :'join');
SELECT movement('CREATE MATERIALIZED VIEW kept AS ' || :'join');
CREATE MATERIALIZED VIEW kept AS :join;
CREATE TABLE copied AS TABLE kept;
SELECT movement('INSERT INTO copied ' || :'join');
INSERT INTO copied :join;
SELECT count(*), count(DISTINCT id) FROM copied;
COPY (:join ORDER BY 1 LIMIT 2) TO STDOUT;

-- Beyond geqo_threshold.
SELECT 'SELECT count(*), sum(t13.id) FROM customer t0' ||
       string_agg(format(', customer t%s', i), '') || ' WHERE ' ||
       string_agg(format('t%s.id = t%s.id + %s', i, i - 1, i % 2), ' AND ') AS many
FROM generate_series(1, 13) i \gset
SELECT movement(:'many') ~ 'Join' AS joins_on_coordinator, answer(:'many', 'public') = answer(:'many', 'plain');

-- The exhaustive search keeps only a few distributions for each of their joins.
SELECT 'SELECT count(*), sum(t9.id) FROM orders t0' ||
       string_agg(format(', customer t%s', i), '') || ' WHERE ' ||
       string_agg(format('t%s.id = t0.customer + %s', i, i), ' AND ') AS star
FROM generate_series(1, 9) i \gset
SELECT movement(:'star') ~ 'Join' AS joins_on_coordinator, answer(:'star', 'public') = answer(:'star', 'plain');

-- Two keys of grouping sets that core has found to be one column.
SET dist_join.force = on;
SELECT answer(query, 'public') = answer(query, 'plain') FROM (VALUES
    ('SELECT x, y, min(x), grouping(x, y)
      FROM (SELECT status AS x, status AS y FROM orders) o GROUP BY GROUPING SETS (x, y, ())'),
    ('SELECT x, y, x + y, min(x), grouping(x, y)
      FROM (SELECT status AS x, status AS y FROM orders OFFSET 0) o GROUP BY CUBE (x, y)'),
    ('SELECT x, y, min(x), grouping(x, y)
      FROM (SELECT s AS x, s AS y FROM (SELECT status AS s FROM orders GROUP BY 1) g) o
           RIGHT JOIN customer c ON c.id = x
      WHERE c.id < 9 GROUP BY GROUPING SETS (x, y, ())')) cases (query);
