-- Correlated subqueries, LATERAL and WITH queries with several readers.
\set ECHO none
\i sql/include/compare.sql
\set ECHO all

CREATE TABLE customer AS
    SELECT i AS id, i % 25 AS nation, ARRAY[i % 3, i % 7] AS tags FROM generate_series(1, 4000) i;
CREATE TABLE orders AS
    SELECT i AS id, nullif(i * 7 % 4500, 0) AS customer, i % 997 AS price FROM generate_series(1, 60000) i;
CREATE TABLE visit AS SELECT i % 4200 AS customer, i AS at FROM generate_series(1, 60000) i;
CREATE INDEX ON orders (customer, id);
CREATE INDEX ON visit (customer, at);
CALL place('customer', 'id');
CALL place('orders', 'id');
CALL place('visit', 'customer');
CREATE INDEX ON plain.orders (customer, id);
CREATE INDEX ON plain.visit (customer, at);

-- In place, if the subquery is correlated by its table's key.  The outer rows may have to go there.
SELECT try('SELECT id, (SELECT at FROM visit v WHERE v.customer = c.id ORDER BY at DESC LIMIT 1) FROM customer c WHERE id < 200');
SELECT try('SELECT id, (SELECT at FROM visit v WHERE v.customer = c.nation ORDER BY at DESC LIMIT 1) FROM customer c WHERE id < 200');
SELECT try('SELECT id, 1 + (SELECT at FROM visit v WHERE v.customer = c.id ORDER BY at DESC LIMIT 1) FROM customer c WHERE id < 200');
SELECT try('SELECT c.id, v.at FROM customer c, LATERAL (SELECT at FROM visit v WHERE v.customer = c.id ORDER BY at LIMIT 2) v WHERE id < 200');

-- Otherwise by request.  From 4500 on, no customer has orders.
SELECT try('SELECT id, (SELECT o.id FROM orders o WHERE o.customer = c.id ORDER BY o.id DESC LIMIT 1) FROM customer c WHERE id < 50');
SELECT try('SELECT id, ARRAY(SELECT o.id FROM orders o WHERE o.customer = c.id ORDER BY 1) FROM customer c WHERE id < 50');
SELECT try('SELECT c.id, o.* FROM customer c LEFT JOIN LATERAL (SELECT id AS latest FROM orders o WHERE o.customer = c.id * 100 ORDER BY id DESC LIMIT 3) o ON true WHERE c.id < 50');
SELECT try('SELECT c.id, o.* FROM customer c, LATERAL (SELECT count(*), avg(price) FROM orders o WHERE o.customer = c.id * 100) o WHERE c.id < 50');
SELECT count(*) FROM plan_of('SELECT id, (SELECT o.id FROM orders o WHERE o.customer = c.id ORDER BY o.id DESC LIMIT 1) FROM customer c WHERE id < 50') line
WHERE line ~ 'Index.*Scan.* on orders';

-- Also if only an inequality correlates it.
\set query 'SELECT id, (SELECT o.customer FROM orders o WHERE o.customer > c.id ORDER BY o.customer LIMIT 1) FROM customer c WHERE id < 50'
SELECT try(:'query');
SELECT count(*) FROM plan_of(:'query') line WHERE line ~ 'Index.*Scan.* on orders';

\set query 'SELECT id FROM customer c WHERE id < 50 AND EXISTS (SELECT 1 / (price - price) FROM orders o WHERE o.customer BETWEEN c.id * 100 AND c.id * 100 + 1)'
SELECT try(:'query');
SELECT count(*) FROM plan_of(:'query') line WHERE line ~ 'Index.*Scan.* on orders';

-- Without an index, against a broadcast.
SELECT try('SELECT id, (SELECT o.id FROM orders o WHERE o.price = c.id ORDER BY o.id LIMIT 1) FROM customer c WHERE id < 300');

-- Its index keeps the order of a key's rows, in memory and in a file.
\set query 'SELECT id, ARRAY(SELECT at FROM visit v WHERE v.customer + 0 = c.id) FROM customer c WHERE id < 300'
SELECT try(:'query');
SELECT count(*) > 0 FROM plan_of(:'query', 'ANALYZE') line WHERE line ~ 'Lookups by Key';
SET work_mem = '64kB';
SELECT try(:'query');
SELECT count(*) > 0 FROM plan_of(:'query', 'ANALYZE') line WHERE line ~ 'Lookups by Key';
RESET work_mem;

-- A broadcast that is joined in the subquery is looked up too, not read for each outer row.
\set query 'SELECT id, (SELECT d.nation FROM visit v JOIN customer d ON d.id = v.at % 4000 WHERE v.customer = c.id ORDER BY 1 LIMIT 1) FROM customer c'
SELECT try(:'query');
SELECT count(*) > 0 FROM plan_of(:'query', 'ANALYZE') line WHERE line ~ 'Lookups by Key';

-- All nodes take part if a subquery in the subquery reads their shards, even for one outer row.
CREATE TABLE nation AS SELECT generate_series(0, 24) AS id;
CREATE TABLE plain.nation AS TABLE nation;
SELECT dist_join.replicate('nation');
SET dist_join.force = on;
SELECT same('SELECT n.* FROM customer c, LATERAL (SELECT id FROM nation n WHERE n.id <> c.nation
    AND (SELECT id FROM orders o WHERE o.price = n.id ORDER BY 1 LIMIT 1) < 100 ORDER BY 1 LIMIT 20) n WHERE c.id = 7');
RESET dist_join.force;

-- A subquery in it that needs no outer row is sent as a parameter, unless it could fail.
\set above 'price > (SELECT avg(nation) FROM customer)'
SELECT try('SELECT id, (SELECT o.id FROM orders o WHERE o.customer = c.id AND ' || :'above' || ' ORDER BY 1 LIMIT 1) FROM customer c WHERE id < 200');
SELECT try('SELECT c.id, o.id FROM customer c, LATERAL (SELECT id FROM orders o WHERE o.customer = c.id AND ' || :'above' || ' ORDER BY 1 LIMIT 2) o WHERE c.id < 200');
SELECT same('SELECT id, CASE WHEN nation < 0 THEN (SELECT at FROM visit v WHERE v.customer = c.id AND at > (SELECT id FROM orders) LIMIT 1) END FROM customer c WHERE id < 3');
SELECT same('SELECT id, (SELECT max(at + (SELECT id FROM orders)) FROM visit v WHERE v.customer = c.id) FROM customer c WHERE id < 0');
SELECT same('SELECT count(*) FROM customer c, LATERAL (SELECT (SELECT id FROM orders) FROM visit v WHERE v.customer = c.id LIMIT 1) v WHERE c.id < 0');
CREATE TABLE setting (name text PRIMARY KEY, value int);
INSERT INTO setting VALUES ('least', 9000), ('most', 20000);
SELECT try('SELECT id, (SELECT min(at) FROM visit v WHERE v.customer = c.id AND at > (SELECT value FROM setting WHERE name = ''least'')) FROM customer c WHERE id < 200');

-- One that needs only the outermost row is joined.
SELECT try('SELECT id, (SELECT sum(at) FROM visit v WHERE v.customer = c.id AND at = (SELECT max(at) FROM visit w WHERE w.customer = c.id)) FROM customer c WHERE id < 200');
SELECT try('SELECT id, (SELECT count(*) FROM visit v WHERE v.customer = c.id AND at > (SELECT o.id FROM orders o WHERE o.customer = c.id ORDER BY 1 LIMIT 1)) FROM customer c WHERE id < 200');

-- So is a subquery for rows that only the coordinator has.
SELECT try('SELECT g, (SELECT count(*) FROM orders WHERE customer = g) FROM generate_series(4400, 4600) g');
SELECT try('SELECT sum((SELECT id FROM orders WHERE customer = g ORDER BY 1 LIMIT 1)) FROM generate_series(4400, 4600) g');
SELECT same('SELECT (SELECT id FROM orders WHERE customer = g) FROM generate_series(1, 200) g');

-- A write computes them beforehand, if they need only its rows' key, and that is never null.
CREATE FUNCTION changes(statement text) RETURNS text LANGUAGE sql AS $$
    SELECT format('%s; %s', left(same(statement || ' RETURNING id, nation, tags'), 40),
                  (SELECT count(*) > 0 FROM plan_of(statement, 'VERBOSE') line WHERE line ~ 'Remote SQL: .*UPDATE .* target SET .* FROM \(.*\) source_|Remote SQL: .*DELETE .* USING'))
$$;
\set counted 'UPDATE customer c SET nation = (SELECT count(*) FROM orders o WHERE o.customer = c.id) WHERE id < 300'
SELECT changes(:'counted');
ALTER TABLE customer ALTER id SET NOT NULL;
SELECT changes(:'counted');
SELECT changes('UPDATE customer c SET nation = (SELECT count(*) FROM orders o WHERE o.customer = c.nation) WHERE id < 300');
SELECT changes('UPDATE customer c SET (nation, tags) = (SELECT at, ARRAY[customer] FROM visit v WHERE v.customer = c.id ORDER BY at LIMIT 1) WHERE id < 300');
SELECT changes('UPDATE customer c SET (nation, tags) = (SELECT price, ARRAY[customer] FROM orders o WHERE o.id = c.id) WHERE id < 300');
SELECT changes('UPDATE customer c SET (nation, tags) = (SELECT at, ARRAY[customer] FROM visit v WHERE v.customer = c.id) WHERE id < 300');
SELECT changes('UPDATE customer c SET nation = CASE WHEN id < 0 THEN (SELECT at FROM visit v WHERE v.customer = c.id) END WHERE id < 300');
SELECT changes('DELETE FROM customer c WHERE id < 300 AND (SELECT min(id) FROM orders o WHERE o.customer = c.id) < 50');
ALTER TABLE customer ALTER id DROP NOT NULL;

-- The errors are one server's: none for a row that never gets to the subquery.
SELECT same('SELECT (SELECT o.id FROM orders o WHERE o.customer = c.id) FROM customer c WHERE id < 50');
SELECT same('SELECT sum(CASE WHEN id <> 7 THEN (SELECT max(o.price / (c.id - 7)) FROM orders o WHERE o.customer = c.id) END) FROM customer c WHERE id < 50');
SELECT same('SELECT sum((SELECT max(o.price / (c.id - 7)) FROM orders o WHERE o.customer = c.id)) FROM customer c WHERE id < 50');

-- Functions in FROM run beside their rows.
SELECT try('SELECT tag, count(*) FROM customer c, unnest(c.tags) tag GROUP BY 1');
SELECT try('SELECT c.id, t.* FROM customer c LEFT JOIN generate_series(1, c.id % 3) WITH ORDINALITY t ON true');
SELECT try('SELECT count(*) FROM customer c, unnest(c.tags) tag JOIN orders o ON o.id = tag');

-- A WITH query is computed once, and stays where it is.
\set spent 'WITH spent AS (SELECT customer, price % 2 AS odd, sum(price) FROM orders GROUP BY 1, 2) '
SELECT try(:'spent' || 'SELECT * FROM spent a JOIN spent b USING (customer) WHERE a.odd = 0 AND b.odd = 1 AND a.sum > b.sum');
SELECT try(:'spent' || 'SELECT * FROM spent a WHERE sum > (SELECT avg(sum) FROM spent b WHERE b.customer = a.customer)');
SELECT count(*) FILTER (WHERE line ~ 'Scan on orders') AS scans, count(*) FILTER (WHERE line ~ 'Shared Stream') AS readers
FROM plan_of(:'spent' || 'SELECT * FROM spent a JOIN spent b USING (customer) WHERE a.odd = 0 AND b.odd = 1') line;

-- It leaves out the rows that no reader wants.  An outer join may want those that match nothing.
CREATE FUNCTION filters_scan(query text) RETURNS text LANGUAGE sql AS $$
    SELECT format('%s; %s', same(format('SELECT count(*) FROM (%s) q', query)),
                  string_agg(line, E'\n') ~ 'Scan on orders[^\n]*\n *Filter')
    FROM plan_of(query) line
$$;
\set sold 'WITH sold AS (SELECT customer, price, count(*) FROM orders GROUP BY 1, 2) SELECT a.*, b.price AS other FROM sold a '
SELECT filters_scan(:'sold' || 'JOIN sold b USING (count) WHERE a.price = 1 AND b.price IN (2, 3)');
SELECT filters_scan(:'sold' || 'LEFT JOIN sold b ON b.customer = a.customer + 1 AND b.price > 900 WHERE a.price = 1');
SELECT filters_scan(:'sold' || 'LEFT JOIN sold b ON b.customer = a.customer + 1 AND b.price > 900 AND a.price = 1');
SELECT filters_scan(:'sold' || 'LEFT JOIN sold b ON b.customer = a.customer + 1 WHERE a.price = 1 AND b.price IS NULL');

-- No first page is tried if each attempt would compute it again.
SELECT count(*) FROM plan_of(:'sold' || 'JOIN sold b ON b.customer = a.price ORDER BY 1 LIMIT 5') line WHERE line ~ 'First Page';

-- A write may read it both in FROM and in SET.
BEGIN;
WITH c AS (TABLE customer)
UPDATE orders o SET price = (SELECT -1 - nation FROM c WHERE c.id = o.price + 1) FROM c WHERE c.id = o.id;
SELECT count(*), sum(price) = (SELECT sum(-1 - (price + 1) % 25) FROM plain.orders WHERE id <= 4000)
FROM orders WHERE price < 0;
ROLLBACK;

-- Its readers agree on rows that it has chosen at will, also if the coordinator is one of them.
SELECT same('WITH few AS (SELECT id FROM orders LIMIT 100) SELECT count(*) FROM few a JOIN few b USING (id)');
SELECT same('WITH few AS (SELECT id FROM orders LIMIT 100) SELECT count(*) FROM few JOIN orders USING (id) WHERE id = ANY (ARRAY(SELECT id FROM few))');

-- Core joins the inner side of IN to another table first.  That must not take it off the datanodes.
SELECT movement(:'spent' || 'SELECT * FROM (SELECT nation, count(*) FROM visit v JOIN customer c ON c.id = v.customer
    WHERE v.customer IN (SELECT customer FROM spent WHERE sum = 7000) GROUP BY 1) a JOIN spent b ON b.customer = a.count') ~ '^GATHER:';
