-- What a statement sees of its own transaction.  Each case runs on a plain table
-- too, and a difference would show as a second row.
\set SHOW_CONTEXT never
SET client_min_messages = warning;
CREATE SCHEMA plain;
CREATE SCHEMA distributed;
CREATE TABLE plain.t (id int, n int);
CREATE TABLE distributed.t (id int, n int);
SELECT dist_join.distribute('distributed.t', 'id');

CREATE FUNCTION stable_sum() RETURNS bigint STABLE LANGUAGE plpgsql
AS 'BEGIN RETURN (SELECT sum(n) FROM t); END';
CREATE FUNCTION volatile_sum() RETURNS bigint LANGUAGE plpgsql
AS 'BEGIN RETURN (SELECT sum(n) FROM t); END';
CREATE FUNCTION add_row(id int) RETURNS int LANGUAGE plpgsql
AS 'BEGIN INSERT INTO t VALUES (id + 100, 1); RETURN 1; END';

-- The rows of the last statement, and then the table's values of n.
CREATE FUNCTION outcome(schema text, statements text[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    last CONSTANT int := cardinality(statements);
    rows text[] := '{}';
    line record;
BEGIN
    PERFORM set_config('search_path', schema || ', public', true);
    INSERT INTO t SELECT generate_series(1, 6), 1;
    FOR i IN 1 .. last - 1 LOOP
        EXECUTE statements[i];
    END LOOP;
    FOR line IN EXECUTE statements[last] LOOP
        rows := rows || line::text;
    END LOOP;
    RAISE '% then %', array_to_string(rows, ' '), (SELECT string_agg(n::text, ' ' ORDER BY n) FROM t);
EXCEPTION WHEN OTHERS THEN
    RETURN SQLERRM;
END
$$;
CREATE FUNCTION both_give(VARIADIC statements text[]) RETURNS SETOF text LANGUAGE sql
AS $$ SELECT outcome('plain', statements) UNION SELECT outcome('distributed', statements) $$;
\pset format unaligned
\pset tuples_only

-- The parts of a statement do not see each other's writes.
SELECT both_give('WITH gone AS (DELETE FROM t WHERE id <= 3) INSERT INTO t VALUES (1, 7), (3, 7) RETURNING n');
SELECT both_give('WITH new AS (INSERT INTO t VALUES (1, 7) RETURNING id) SELECT count(*) FROM new JOIN t USING (id)');
SELECT both_give('WITH a AS (UPDATE t SET n = 2 RETURNING 1), b AS (UPDATE t SET n = 3 RETURNING 1)
    SELECT (SELECT count(*) FROM a), (SELECT count(*) FROM b)');
SELECT both_give('INSERT INTO t SELECT id + 1, 2 FROM t', 'SELECT count(*) FROM t');
SELECT both_give('SELECT sum(add_row(id)), max(stable_sum()) FROM t');

-- A stable function sees none of them, and a volatile one the earlier rows.
SELECT both_give('UPDATE t SET n = stable_sum()', 'SELECT stable_sum()');
SELECT both_give('UPDATE t SET n = volatile_sum()', 'SELECT stable_sum()');
SELECT both_give('INSERT INTO t VALUES (7, volatile_sum()), (8, volatile_sum()), (9, stable_sum())', 'SELECT 1');
SELECT both_give('INSERT INTO t SELECT i, volatile_sum() FROM generate_series(7, 10) i', 'SELECT 1');
SELECT both_give('DELETE FROM t RETURNING volatile_sum(), stable_sum()');

-- So does a trigger.
CREATE FUNCTION set_to_sum() RETURNS trigger LANGUAGE plpgsql
AS 'BEGIN NEW.n := (SELECT sum(n) FROM t); RETURN NEW; END';
SELECT both_give('CREATE TRIGGER s BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION set_to_sum()',
    'INSERT INTO t SELECT generate_series(7, 9)', 'SELECT 1');
CREATE FUNCTION touch_all() RETURNS trigger LANGUAGE plpgsql
AS 'BEGIN UPDATE t SET n = 2; RETURN OLD; END';
SELECT both_give('CREATE TRIGGER s BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION touch_all()',
    'DELETE FROM t RETURNING n') ~ 'already modified by an operation triggered';

-- A cursor sees the moment of DECLARE, and can go back.
SELECT both_give('DECLARE c CURSOR FOR SELECT sum(n) FROM t', 'UPDATE t SET n = 5', 'FETCH c');
SELECT both_give('DECLARE c CURSOR FOR SELECT n, stable_sum() FROM t', 'DELETE FROM t WHERE id > 1', 'FETCH 2 FROM c');
SELECT both_give('DECLARE c CURSOR FOR SELECT id FROM t ORDER BY id', 'MOVE 4 FROM c', 'FETCH BACKWARD 2 FROM c');
SELECT both_give('DECLARE c CURSOR FOR SELECT n FROM t', 'MOVE ALL FROM c', 'FETCH PRIOR FROM c');

-- System columns are the row's own, and no two rows share a ctid.
SELECT both_give($$SELECT bool_and(xmin <> '0'), bool_and(xmax = '0'), count(DISTINCT ctid) FROM t$$);
SELECT both_give('SELECT FROM t WHERE id = 1 FOR UPDATE', $$SELECT id FROM t WHERE xmax <> '0'$$);
SELECT both_give('DELETE FROM t WHERE ctid = (SELECT ctid FROM t WHERE id = 3) RETURNING id');
SELECT both_give('UPDATE t SET n = 2 WHERE ctid IN (SELECT ctid FROM t ORDER BY id LIMIT 1) RETURNING id');

-- A condition that is tested once stands between a change and its scan.
SELECT both_give('UPDATE t SET n = n + 1 WHERE id = 1 AND EXISTS (TABLE t) RETURNING n');
