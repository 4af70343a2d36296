-- What keeps a query off a cliff: first pages, phases of aggregates, deferred filters and hints.
\set ECHO none
\i sql/include/compare.sql
\set ECHO all

CREATE TABLE customer AS SELECT i AS id, i % 25 AS nation FROM generate_series(1, 20000) i;
CREATE TABLE orders AS
    SELECT i AS id, i * 7 % 20000 + 1 AS customer, i % 997 AS price, i % 40 AS shop FROM generate_series(1, 60000) i;
CREATE TABLE shop AS SELECT i AS id, i % 4 AS region FROM generate_series(0, 19999) i;
CREATE INDEX ON orders (id);
CREATE INDEX ON customer (id);
CALL place('customer', 'id');
CALL place('orders', 'id');
CALL place('shop', 'id');

CREATE FUNCTION lines(query text, pattern text, options text DEFAULT 'COSTS OFF') RETURNS SETOF text
LANGUAGE sql AS $$
    SELECT substring(line FROM pattern) FROM plan_of(query, options) line WHERE line ~ pattern
$$;

SELECT try('SELECT min(id), max(id) FROM orders');
SELECT lines('SELECT min(id), max(id) FROM orders', '(?:Index|Seq).*Scan(?= )');

-- The datanodes stop at the first row for EXISTS.
SELECT same(query), ARRAY(SELECT lines(query, 'GATHER|Limit'))
FROM unnest(ARRAY['SELECT EXISTS (SELECT 1 / (id - id) FROM orders)', 'SELECT EXISTS (SELECT FROM orders WHERE id < 0)']) query;

-- A first page is enough, or a later one, or none is.
\set page 'SELECT o.id, c.nation FROM orders o JOIN customer c ON c.id = o.customer AND %s ORDER BY o.id DESC LIMIT 5'
SELECT answer(query, 'public') = answer(query, 'plain'), ARRAY(SELECT lines(query, '\S.*Page.*|Page.*', 'ANALYZE'))
FROM unnest(ARRAY['true', '(o.id + 0 * c.id < 59900) IS TRUE', '(o.id + 0 * c.id < 10) IS TRUE']) filter,
     format(:'page', filter) query;
SELECT try('SELECT o.price, c.id FROM orders o LEFT JOIN customer c ON c.id = o.customer ORDER BY o.price, c.id DESC LIMIT 5 OFFSET 2');

-- Groups have first pages too, if the query is sorted by what it groups by.
SELECT same(query), ARRAY(SELECT lines(query, '\S.*Page.*|Page.*', 'ANALYZE'))
FROM unnest(ARRAY[
    'SELECT c.id, count(*), sum(price) FROM customer c JOIN orders o ON o.id = c.id + 1 GROUP BY 1 ORDER BY 1 LIMIT 2',
    'SELECT c.id, count(o.id) FROM customer c LEFT JOIN orders o ON o.id = c.id * 3 + 5 GROUP BY 1 ORDER BY 1 DESC LIMIT 2 OFFSET 1',
    'SELECT c.id, max(price) FROM customer c JOIN orders o ON o.id = c.id + 1 GROUP BY 1 HAVING max(price) + 0 * c.id <> ALL (''{2,3}'') ORDER BY 1 LIMIT 2',
    'SELECT DISTINCT c.id, shop FROM customer c JOIN orders o ON o.id = c.id + 1 ORDER BY 1, 2 LIMIT 2',
    'SELECT count(*), c.id FROM customer c JOIN orders o ON o.id = c.id + 1 GROUP BY 2 ORDER BY 1, 2 LIMIT 2']) query;

-- So have windows that need no later row.
SELECT same(query), ARRAY(SELECT lines(query, '\S.*Page.*|Page.*', 'ANALYZE'))
FROM unnest(ARRAY['sum(price) OVER (ORDER BY id DESC), lag(price) OVER (PARTITION BY shop ORDER BY id DESC)',
                  'count(*) OVER (PARTITION BY id)', 'lead(price, 9) OVER (ORDER BY id DESC)',
                  'rank() OVER (ORDER BY id)', 'count(*) OVER ()']) calls,
     format('SELECT id, %s FROM orders ORDER BY id DESC LIMIT 2', calls) query;

-- Of one table, each node begins only its first groups, with all that tie.  Nothing fails for an incomplete one.
SELECT same(query), count(line)
FROM unnest(ARRAY[
    'SELECT price, count(*), sum(shop) FROM orders GROUP BY 1 ORDER BY 1 DESC LIMIT 2 OFFSET 1',
    'SELECT price, shop > 20, count(*) FROM orders GROUP BY 1, 2 ORDER BY 1, 3, 2 LIMIT 3',
    'SELECT price, 1 / (count(*) / 59) FROM orders GROUP BY 1 ORDER BY 1 LIMIT 2',
    'SELECT DISTINCT price FROM orders ORDER BY 1 LIMIT 2']) WITH ORDINALITY q (query, n)
    LEFT JOIN lines(query, 'GROUP BY [\w.(), ]+ ORDER BY [\w.(), ]+ FETCH FIRST', 'VERBOSE') line ON true
GROUP BY n, query ORDER BY n;

-- Any aggregate with a combine function has two phases, the user's too.
CREATE AGGREGATE largest(int) (sfunc = int4larger, stype = int, combinefunc = int4larger, parallel = safe);
SELECT try('SELECT stddev(price), var_pop(price::numeric), bit_xor(id), regr_count(id, price), largest(price) FROM orders');
SELECT try('SELECT shop > 20, stddev(price) FILTER (WHERE id % 3 = 0), largest(price) FROM orders GROUP BY 1');
SELECT try('SELECT shop, price % 2, stddev(price) FROM orders GROUP BY CUBE (1, 2)');
SELECT try('SELECT stddev(price), largest(price) FROM orders WHERE price < 0');
SELECT count(*) FROM lines('SELECT stddev(price) FROM orders', 'Remote SQL.*partial_agg', 'VERBOSE');

-- The first may run below a join.
\set regions 'SELECT s.region, count(*), avg(o.price) FROM orders o JOIN shop s ON s.id = o.shop GROUP BY 1'
SELECT try(:'regions');
SELECT lines(:'regions', 'Group Key: .*shop$');

-- A filter that cannot be sent runs on the join's result.  Nothing fails for the rows that it drops.
CREATE FUNCTION is_odd(i int) RETURNS bool LANGUAGE plpgsql AS 'BEGIN RETURN i % 2 = 1; END';
SELECT try('SELECT o.id FROM orders o JOIN customer c ON c.id = o.customer WHERE c.nation = 1 AND c.id < 500 AND is_odd(o.price)');
SELECT same('SELECT sum(100 / (o.price % 2)) FROM orders o JOIN customer c ON c.id = o.customer WHERE c.id < 50 AND is_odd(o.price)');
SELECT try('SELECT c.id, o.id FROM customer c LEFT JOIN orders o ON c.id = o.customer AND is_odd(o.price) WHERE c.id < 50');

SELECT try($$SELECT jsonb_build_object('id', o.id, 'none', NULL) FROM orders o JOIN customer c ON c.id = o.customer ORDER BY 1 LIMIT 3$$);

-- Hints.  Every one of the orders has its customer, and every price its shop.
CREATE FUNCTION hinted(query text) RETURNS text LANGUAGE sql AS $$
    SELECT movement(query) || ' ' || answer(query, 'public')::text
$$;
\set tables ' count(*) FROM orders o JOIN customer c ON c.id = o.customer'
SELECT hinted('SELECT' || :'tables');
SELECT hinted('SELECT /*+ broadcast(c) */' || :'tables');
SELECT hinted('/*+ BROADCAST("o") */ SELECT' || :'tables');
SELECT hinted('SELECT /*+ no redistribute(o) */' || :'tables');
SELECT hinted('SELECT' || :'tables' || ' AND c.nation = 1');
SELECT hinted('SELECT /*+ no broadcast(c) */' || :'tables' || ' AND c.nation = 1');
SELECT hinted('SELECT /*+ redistribute(o) */' || :'tables' || ' AND c.nation = 1');
SELECT hinted('SELECT /*+ broadcast(o c) */' || :'tables' || ' JOIN shop s ON s.id = o.price');
SELECT /*+ broadcast(c) */ count(*) FROM customer c LEFT JOIN orders o ON c.id = o.customer;
SELECT /*+ broadcats(c) broadcast(nobody) redistribute( */ count(*) FROM customer c JOIN orders o ON c.id = o.customer;
SELECT '/*+ not a hint */' /* nor /*+ this */ */ FROM customer WHERE id = 1;

-- DISTINCT drops the columns that only a window or a grouping has needed.
SELECT same('SELECT count(*), sum(n) FROM (SELECT DISTINCT shop, count(*) OVER (PARTITION BY price) n FROM orders) d');
SET dist_join.force = on;
SELECT same('SELECT DISTINCT shop % 2, count(*) OVER (PARTITION BY id) FROM orders');
SELECT same('SELECT DISTINCT shop % 2 FROM orders GROUP BY shop, price');
RESET dist_join.force;
