-- Deferrable keys and SET CONSTRAINTS.  Each case runs on plain tables too.
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;

-- Without such keys ALL needs no datanode, but it holds for one that is made later.
CREATE TABLE late (id int);
SELECT dist_join.distribute('late', 'id');
BEGIN;
SELECT 'started';
SET CONSTRAINTS ALL DEFERRED;
SELECT count(*) AS sessions FROM pg_locks WHERE locktype = 'userlock' AND pid = pg_backend_pid();
SAVEPOINT s;
ALTER TABLE late ADD UNIQUE (id) DEFERRABLE;
INSERT INTO late VALUES (1), (1);
ROLLBACK TO s;
CREATE TABLE later (id int UNIQUE DEFERRABLE);
SELECT dist_join.distribute('later', 'id');
INSERT INTO later VALUES (1), (1);
ROLLBACK;

CREATE SCHEMA plain;
CREATE SCHEMA distributed;
DO $do$
DECLARE
    schema text;
BEGIN
  FOREACH schema IN ARRAY '{plain, distributed}'::text[] LOOP
    EXECUTE format($$
    SET search_path = %s;
    CREATE TABLE t (list int, pos int, CONSTRAINT "t Key" UNIQUE (list, pos) DEFERRABLE);
    CREATE TABLE d (id int PRIMARY KEY INITIALLY DEFERRED);
    CREATE TABLE tree (id int, year int, UNIQUE (id, year) DEFERRABLE) PARTITION BY LIST (year);
    CREATE TABLE tree_1 PARTITION OF tree FOR VALUES IN (1);
    CREATE TABLE tree_2 PARTITION OF tree FOR VALUES IN (2);
    CREATE TABLE here (id int UNIQUE DEFERRABLE);
    INSERT INTO t SELECT list, pos FROM generate_series(1, 8) list, generate_series(1, 2) pos;
    INSERT INTO d SELECT generate_series(1, 8);
    INSERT INTO tree VALUES (1, 1), (1, 2)$$, schema);
  END LOOP;
END $do$;
SELECT dist_join.distribute('t', 'list'), dist_join.distribute('d'), dist_join.distribute('tree', 'id');
SET search_path = public;

-- Each statement's SQLSTATE, or ok.  One that fails is undone, and in the end all are.
CREATE FUNCTION outcome(schema text, statements text[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    statement text;
    states text[];
BEGIN
    PERFORM set_config('search_path', schema, true);
    FOREACH statement IN ARRAY statements LOOP
        BEGIN
            EXECUTE statement;
            states := states || 'ok'::text;
        EXCEPTION WHEN OTHERS THEN
            states := states || SQLSTATE;
        END;
    END LOOP;
    RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
    RETURN array_to_string(states, ' ');
END $$;
CREATE FUNCTION both_give(VARIADIC statements text[]) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT DISTINCT outcome(schema, statements) FROM unnest('{plain, distributed}'::text[]) schema
$$;

\set clash 'UPDATE t SET pos = 1'
SELECT both_give(:'clash', 'UPDATE t SET pos = 3 - pos');
SELECT both_give('SET CONSTRAINTS ALL DEFERRED', :'clash', 'SET CONSTRAINTS ALL IMMEDIATE', :'clash',
                 'DELETE FROM t', 'SET CONSTRAINTS ALL IMMEDIATE');
SELECT both_give('SET CONSTRAINTS "t Key" DEFERRED', :'clash', 'SET CONSTRAINTS d_pkey IMMEDIATE',
                 'SET CONSTRAINTS here_id_key, "t Key" IMMEDIATE');
SELECT both_give('SET CONSTRAINTS here_id_key DEFERRED', :'clash', 'SET CONSTRAINTS nothing DEFERRED');
SELECT both_give('SET CONSTRAINTS plain."t Key", distributed."t Key" DEFERRED', :'clash');
SELECT both_give('SET CONSTRAINTS ALL DEFERRED; SELECT 1 / 0', :'clash');
SELECT both_give('INSERT INTO d VALUES (1)', 'SET CONSTRAINTS d_pkey IMMEDIATE');
SELECT both_give('SET CONSTRAINTS ALL IMMEDIATE', 'INSERT INTO d VALUES (1)');
SELECT both_give('ALTER TABLE t ADD UNIQUE (pos, list) INITIALLY DEFERRED',
                 'SET CONSTRAINTS "t Key" DEFERRED', :'clash', 'SET CONSTRAINTS t_pos_list_key IMMEDIATE');

-- A partition's key has a name of its own.
\set first 'INSERT INTO tree VALUES (1, 1)'
\set second 'INSERT INTO tree VALUES (1, 2)'
SELECT both_give('SET CONSTRAINTS tree_id_year_key DEFERRED', :'first', :'second',
                 'SET CONSTRAINTS tree_2_id_year_key IMMEDIATE');
SELECT both_give('SET CONSTRAINTS tree_1_id_year_key DEFERRED', :'first', :'second',
                 'SET CONSTRAINTS tree_id_year_key IMMEDIATE');

-- At the start of a transaction, it leaves the isolation level open.
SET search_path = distributed;
\set VERBOSITY sqlstate
BEGIN;
SET CONSTRAINTS "t Key" DEFERRED;
SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
SAVEPOINT s;
:clash;
ROLLBACK TO s;
COPY t FROM stdin;
1	1
\.
SELECT DISTINCT result FROM dist_join.run_on_datanodes('SHOW transaction_isolation');
ROLLBACK;
BEGIN;
SAVEPOINT s;
SET CONSTRAINTS ALL DEFERRED;
ROLLBACK TO s;
:clash;
ROLLBACK;

-- A violation at COMMIT commits nothing, however many nodes have written.
INSERT INTO d VALUES (1);
UPDATE d SET id = id WHERE id = 1;
INSERT INTO d SELECT generate_series(8, 40);
BEGIN;
INSERT INTO here VALUES (1);
INSERT INTO d VALUES (1);
COMMIT;
BEGIN;
SET CONSTRAINTS ALL DEFERRED;
DELETE FROM d;
UPDATE t SET pos = 1 WHERE list = 1;
COMMIT;
SELECT (SELECT count(*) FROM d), (SELECT count(*) FROM here), (SELECT sum(pos) FROM t);
BEGIN;
SET CONSTRAINTS ALL DEFERRED;
UPDATE t SET pos = 2 WHERE pos = 1;
DELETE FROM t;
COMMIT;
SELECT count(*) FROM t;

-- A role that has no part in the datanodes can say it too.
CREATE ROLE regress_deferrer;
BEGIN;
SET LOCAL ROLE regress_deferrer;
SELECT;
SET CONSTRAINTS ALL DEFERRED;
SET CONSTRAINTS ALL IMMEDIATE;
COMMIT;
DROP ROLE regress_deferrer;
