-- WHERE CURRENT OF.  Each case runs on plain tables too, and a difference would show
-- as a second row.
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;
CREATE SCHEMA plain;
CREATE SCHEMA distributed;
DO $do$
DECLARE
    schema text;
BEGIN
  FOREACH schema IN ARRAY '{plain, distributed}'::text[] LOOP
    EXECUTE format($$
    SET search_path = %s;
    CREATE TABLE t (id int, n int);
    CREATE TABLE other (id int);
    CREATE TABLE tree (id int, n int, year int) PARTITION BY LIST (year);
    CREATE TABLE tree_0 PARTITION OF tree FOR VALUES IN (0);
    CREATE TABLE tree_1 PARTITION OF tree FOR VALUES IN (1);
    INSERT INTO t SELECT generate_series(1, 8), 0;
    INSERT INTO other VALUES (3), (5);
    INSERT INTO tree SELECT g, 0, g %% 2 FROM generate_series(1, 8) g$$, schema);
  END LOOP;
END $do$;
SELECT dist_join.distribute('t', 'id'), dist_join.distribute('other', 'id'), dist_join.distribute('tree', 'id');
SET search_path = public;

-- The rows of the statements that end in a semicolon, or the error.  All is undone.
CREATE FUNCTION outcome(schema text, statements text[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    statement text;
    line record;
    rows text[] := '{}';
BEGIN
    PERFORM set_config('search_path', schema || ', public', true);
    FOREACH statement IN ARRAY statements LOOP
        IF statement NOT LIKE '%;' THEN
            EXECUTE statement;
            CONTINUE;
        END IF;
        FOR line IN EXECUTE statement LOOP
            rows := rows || line::text;
        END LOOP;
    END LOOP;
    RAISE SQLSTATE 'UNDO0';
EXCEPTION
    WHEN SQLSTATE 'UNDO0' THEN RETURN array_to_string(rows, ' ');
    WHEN OTHERS THEN RETURN SQLSTATE || ' ' || SQLERRM;
END $$;
CREATE FUNCTION both_give(VARIADIC statements text[]) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT DISTINCT outcome(schema, statements) FROM unnest('{plain, distributed}'::text[]) schema
$$;
CREATE FUNCTION only_here(int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN $1; END';

\set direct 'UPDATE t SET n = n + 1 WHERE CURRENT OF c RETURNING *;'
\set by_row 'UPDATE t SET n = only_here(n) + 1 WHERE CURRENT OF c RETURNING *;'
\set delete 'DELETE FROM t WHERE CURRENT OF c RETURNING *;'
\set total 'SELECT count(*), sum(n) FROM t;'

-- The same row, again and again.
SELECT both_give('DECLARE c CURSOR FOR ' || query, 'MOVE c', :'direct', :'by_row', :'direct',
                 'UPDATE t SET n = n + 10', :'delete', :'delete', :'by_row', :'total')
FROM unnest(ARRAY[
    'SELECT FROM t WHERE id = 3',
    'SELECT n FROM t WHERE only_here(id) = 4 LIMIT 1',
    'SELECT FROM t WHERE id = 3 FOR UPDATE',
    'SELECT FROM t ORDER BY id DESC OFFSET 1 FOR KEY SHARE',
    'SELECT FROM t JOIN other USING (id) ORDER BY id DESC FOR SHARE',
    'SELECT FROM t a JOIN t b ON a.id = b.id + 1 ORDER BY b.id FOR UPDATE OF a']) query;
SELECT both_give('DECLARE c CURSOR FOR SELECT FROM t WHERE id = 3', 'MOVE c',
                 'UPDATE t SET n = other.id FROM other WHERE CURRENT OF c RETURNING t.id;',
                 'WITH gone AS (DELETE FROM t WHERE CURRENT OF c RETURNING id) TABLE gone;');

-- Each row gets its own id, wherever the cursor moves.
CREATE FUNCTION walk(c refcursor, tab text, moves text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    move text;
    id int;
BEGIN
    FOREACH move IN ARRAY moves LOOP
        EXECUTE format('FETCH %s FROM %I', move, c) INTO id;
        EXECUTE format('UPDATE %I SET n = %s WHERE CURRENT OF %I', tab, id, c);
    END LOOP;
END $$;
SELECT both_give(format('DECLARE c %s FOR SELECT id FROM %s', kind, tab),
                 format($$SELECT walk('c', %L, '{ABSOLUTE 6, PRIOR, BACKWARD 1, LAST, FIRST, RELATIVE 0}')$$, tab),
                 format('SELECT count(*), bool_and(n = id) FROM %s WHERE n > 0;', tab))
FROM unnest('{CURSOR, SCROLL CURSOR, CURSOR WITH HOLD}'::text[]) kind, unnest('{t, tree}'::text[]) tab;
SELECT both_give(format('DECLARE c NO SCROLL CURSOR FOR SELECT id FROM tree %s', clause),
                 $$SELECT walk('c', 'tree', array_fill('NEXT'::text, '{8}'))$$,
                 'SELECT count(*) FROM tree WHERE n = id;')
FROM unnest('{"", FOR UPDATE}'::text[]) clause;
SELECT both_give('DECLARE c CURSOR FOR SELECT FROM tree WHERE id = 3', 'MOVE c',
                 'DELETE FROM tree_0 WHERE CURRENT OF c RETURNING id;',
                 'DELETE FROM tree_1 WHERE CURRENT OF c RETURNING id;');

-- PL/pgSQL names the cursor by a parameter.
CREATE FUNCTION bump(c refcursor, amount int) RETURNS void LANGUAGE plpgsql
AS 'BEGIN UPDATE t SET n = n + amount WHERE CURRENT OF c; END';
CREATE FUNCTION in_loops() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    scan CURSOR FOR SELECT id FROM t;
    locking CURSOR (least int) FOR SELECT id FROM t WHERE id >= least FOR UPDATE;
BEGIN
    FOR r IN scan LOOP
        PERFORM bump(scan, r.id);
    END LOOP;
    FOR r IN locking(7) LOOP
        DELETE FROM t WHERE CURRENT OF locking;
    END LOOP;
END $$;
SELECT both_give('SELECT in_loops()', 'SELECT * FROM t ORDER BY id;');

-- Errors.
SELECT both_give(:'direct');
SELECT both_give('SELECT bump(NULL, 1)');
SELECT both_give('DECLARE c CURSOR FOR SELECT FROM t ' || clause, move, :'direct')
FROM unnest('{"", FOR UPDATE}'::text[]) clause, unnest('{SELECT, MOVE ALL c}'::text[]) move;
SELECT both_give('DECLARE c CURSOR FOR ' || query, 'MOVE c', :'delete')
FROM unnest(ARRAY[
    'SELECT count(*) FROM t',
    'SELECT FROM t GROUP BY n',
    'SELECT FROM t JOIN other USING (id)',
    'SELECT FROM other',
    'SELECT FROM t JOIN other USING (id) FOR UPDATE OF other',
    'SELECT FROM t a JOIN t b USING (id) FOR UPDATE']) query;

-- One server would follow a row whose key has changed.
SELECT outcome('distributed', ARRAY['DECLARE c CURSOR FOR SELECT FROM t WHERE id = 1 ' || clause, 'MOVE c', :'direct',
                                    'UPDATE t SET id = 100 WHERE CURRENT OF c', next])
FROM unnest('{"", FOR UPDATE}'::text[]) clause, unnest(ARRAY[:'direct', :'by_row', :'delete']) next;

SET search_path = distributed;
DECLARE c CURSOR WITH HOLD FOR SELECT id FROM t WHERE id = 1;
FETCH c;
:direct
CLOSE c;

SELECT DISTINCT substring(line FROM 'Remote SQL.*')
FROM public.outcome('distributed', ARRAY['EXPLAIN (VERBOSE, COSTS OFF) DELETE FROM t WHERE CURRENT OF c;']) plan,
     regexp_split_to_table(plan, '"\) ?') line
WHERE line ~ 'Remote SQL';
