-- Nothing is evaluated for a row that the query keeps from it.
\set ECHO none
\i sql/include/compare.sql
\set ECHO all
SET dist_join.force = on;

CREATE TABLE v AS
SELECT i AS id, i % 2 AS kind, CASE WHEN i % 2 = 0 THEN i::text ELSE 'abc' END AS txt
FROM generate_series(1, 20000) i;
CREATE TABLE kinds AS SELECT * FROM (VALUES (0, true), (1, false)) k (kind, is_num);
CALL place('v', 'id');
CALL place('kinds');

-- Subqueries that PostgreSQL keeps outer conditions out of.
\set numbers 'SELECT id, txt FROM v JOIN kinds USING (kind) WHERE is_num'
SELECT try(format('SELECT count(*) FROM (%s OFFSET 0) s WHERE txt::int > 10', :'numbers'));
SELECT try(format('SELECT count(*) FROM (%s LIMIT ALL) s WHERE txt::int > 10', :'numbers'));
SELECT try(format('SELECT count(*) FROM (%1$s UNION ALL (%1$s OFFSET 0) OFFSET 0) s WHERE txt::int > 10', :'numbers'));
SELECT same(format('SELECT count(*) FROM (%s ORDER BY id) s JOIN v ON v.id = s.txt::int', :'numbers'));
SELECT try(format('WITH n AS (%s) SELECT count(*) FROM n a JOIN n b USING (id) WHERE a.txt::int > 10', :'numbers'));

-- Correlated subqueries.  No row of o matches the bad row of t.
CREATE TABLE o AS
SELECT i AS id, CASE WHEN i % 2 = 0 THEN i::text ELSE 'n/a' END AS ref FROM generate_series(1, 200) i;
CREATE TABLE t AS
SELECT i AS id, i % 200 + 1 AS k, 'n' || i AS name, '1'::jsonb AS j, 'true'::jsonb AS b,
       ARRAY[i] AS a, 'n' AS pattern
FROM generate_series(1, 5000) i;
INSERT INTO t VALUES (0, -1, NULL, '"x"', '"x"', NULL, '(');
CALL place('o', 'id');
CALL place('t', 'id');
SELECT same($$SELECT count(*) FROM o WHERE CASE WHEN ref <> 'n/a' THEN (SELECT count(*) FROM t WHERE t.k = o.ref::int) END > 0$$);
SELECT result, same(format('SELECT count((SELECT 1 WHERE id > 0)) FROM o WHERE (SELECT %s FROM t WHERE t.k = o.id) IS NOT NULL', result))
FROM unnest(ARRAY['jsonb_object_agg(name, t.id)', 'array_agg(a)', 'sum(j::numeric)', 'bool_or(b::bool)',
                  $$count(*) FILTER (WHERE 'n' ~ pattern)$$, 'sum(100 / t.id)']) result;
SELECT try('SELECT count(*) FROM o WHERE (SELECT 100 / min(t.id) FROM t WHERE t.k = o.id) > 1');
SELECT try('SELECT count(*) FROM (SELECT (SELECT min(t.id) FROM t WHERE t.k = o.id) FROM o) s WHERE 100 / min > 1');
SELECT try('SELECT count(*) FROM o WHERE id < 20 AND (SELECT max(name) FROM t WHERE t.k = o.id AND j::int > 0) > ref');
SELECT try($$SELECT count(*) FROM o WHERE (SELECT sum(t.id) FROM t WHERE t.k = o.id AND name LIKE 'n1%') > 9000$$);

-- Subqueries that no row gets to.
SELECT same('SELECT sum(CASE WHEN id < 0 THEN (id IN (SELECT txt::int FROM v))::int ELSE 1 END) FROM o');
SELECT same('SELECT sum(id + (SELECT id FROM t)) FILTER (WHERE id < 0) FROM o');
SELECT same('SELECT count(*) FROM o WHERE CASE WHEN id < 0 THEN id > (SELECT id FROM t) ELSE true END');
SELECT same('SELECT count(*) FROM o WHERE id > 0 OR ref = (SELECT name FROM t)');
SELECT same('SELECT id + (SELECT id FROM t) FROM o WHERE id < 0');

-- A value that the coordinator computes fails only if a row needs it.
CREATE FUNCTION tenant() RETURNS int STABLE LANGUAGE plpgsql
AS $$ BEGIN RAISE no_data_found USING MESSAGE = 'no tenant', HINT = 'Log in.'; END $$;
SELECT try('SELECT sum(CASE WHEN id < 0 THEN id + tenant() ELSE 1 END) FROM o');
SELECT try($$SELECT sum(coalesce(id, current_setting('no.such')::int)) FROM o$$);
SELECT sum(CASE WHEN id = 7 THEN id + tenant() ELSE 1 END) FROM o;
SET plan_cache_mode = force_generic_plan;
PREPARE share (int, int) AS SELECT sum(CASE WHEN id < $1 THEN 100 / $2 ELSE 1 END) FROM o;
EXECUTE share (0, 0);
EXECUTE share (2, 0);
EXECUTE share (2, 50);
RESET plan_cache_mode;

-- A chain of WITH queries that each read the last twice is not inlined without end.
CREATE FUNCTION chain(links int) RETURNS text RETURN (
    SELECT 'WITH c0 AS (SELECT id FROM o)'
           || string_agg(format(', c%s AS (SELECT id FROM c%2$s a JOIN c%2$s b USING (id))', i, i - 1), '')
           || format(' SELECT count(*) FROM c%s', links)
    FROM generate_series(1, links) i);
SELECT try(chain(2));
SELECT same(chain(20)), count(*) < 2000 FROM plan_of(chain(20));

-- Nor is a CASE copied without end.
SELECT same((SELECT format('SELECT sum(%s id %s) FROM o', repeat('CASE ', 30),
                           repeat('WHEN 1 THEN 2 WHEN 2 THEN 3 WHEN 3 THEN 1 ELSE 0 END ', 30))));
SELECT same(format('SELECT sum(CASE CASE CASE id %1$s END %1$s END %1$s END) FROM o',
                   string_agg(format('WHEN %s THEN %s', i, i + 1), ' ')))
FROM generate_series(1, 200) i;

-- Nor are the filters of subqueries within subqueries.
CREATE FUNCTION nest(depth int) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN format('SELECT id FROM o x%s WHERE %s AND id >= (SELECT count(*) FROM o WHERE id = x%1$s.id)',
                  depth, CASE WHEN depth = 0 THEN 'id < 4' ELSE format('id IN (%s)', nest(depth - 1)) END);
END $$;
SELECT same(nest(12)), count(*) < 1000 FROM plan_of(nest(12));

-- A CASE that tests a CASE runs on the datanodes, if the copies are few.
SELECT try('SELECT sum(CASE CASE id WHEN 1 THEN 2 ELSE 3 END WHEN 2 THEN 1 WHEN 3 THEN 2 END) FROM o');

-- With the date's value, a datanode would find no key to join by.
SELECT same($$SELECT count(*) FROM o FULL JOIN t ON o.id = CASE WHEN current_date < '2020-01-01' THEN t.k ELSE 7 END$$);
