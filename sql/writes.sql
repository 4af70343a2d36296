-- Writes that join, merge or move rows.  Each case runs on plain tables too, and a
-- difference would show as an error.
\set SHOW_CONTEXT never
SET client_min_messages = warning;
SET dist_join.force = on;
SET dist_join.analyze_after_load = off;
CREATE SCHEMA plain;
CREATE SCHEMA distributed;

-- For what must be alike in both schemas.
CREATE PROCEDURE on_both(ddl text) LANGUAGE plpgsql AS $$
DECLARE
    schema text;
BEGIN
    FOREACH schema IN ARRAY '{plain, distributed}'::text[] LOOP
        PERFORM set_config('search_path', schema || ', public', true);
        EXECUTE ddl;
    END LOOP;
END
$$;

CREATE TABLE events (number serial, what text);
CALL on_both($$
    CREATE TABLE t (id int PRIMARY KEY, gone int, n int DEFAULT 5 CHECK (n < 1000),
                    twice int GENERATED ALWAYS AS (n * 2) STORED);
    ALTER TABLE t DROP gone;
    CREATE TABLE s (id int, n int);
    CREATE TABLE p (id int, day int, n int, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
    CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10);
    CREATE TABLE p2 (n int, day int NOT NULL, id int NOT NULL);
    ALTER TABLE p ATTACH PARTITION p2 FOR VALUES FROM (10) TO (20);
    CREATE TABLE big (id int PRIMARY KEY, n int);
    INSERT INTO t SELECT i, i * 10 FROM generate_series(1, 6) i;
    INSERT INTO s SELECT i * 2, i FROM generate_series(1, 4) i;
    INSERT INTO p SELECT i, i * 3, 0 FROM generate_series(1, 6) i;
    INSERT INTO big SELECT i, i FROM generate_series(1, 5000) i$$);
SELECT count(dist_join.distribute(('distributed.' || name)::regclass, key))
FROM (VALUES ('t', 'id'), ('s', 'n'), ('p', 'id'), ('big', 'id')) v (name, key);

-- What a statement returns or its row count, what triggers noted, and the tables afterwards.
CREATE FUNCTION outcome(schema text, statement text, who text, OUT shown text, OUT contents text)
LANGUAGE plpgsql AS $$
DECLARE
    rows text[] := '{}';
    line record;
    total bigint;
BEGIN
    PERFORM set_config('search_path', schema || ', public', true);
    PERFORM set_config('role', who, true);
    IF statement ~ 'RETURNING' THEN
        FOR line IN EXECUTE statement LOOP
            rows := rows || line::text;
        END LOOP;
        shown := (SELECT string_agg(r, ' ' ORDER BY r) FROM unnest(rows) r);
    ELSE
        EXECUTE statement;
        GET DIAGNOSTICS total = ROW_COUNT;
        shown := total || ' rows';
    END IF;
    SET LOCAL ROLE NONE;
    shown := concat_ws(': ', shown, (SELECT string_agg(what, ', ' ORDER BY number) FROM events));
    contents := (SELECT string_agg(r, '' ORDER BY r)
                 FROM (SELECT t::text FROM t UNION ALL SELECT p::text FROM p
                       UNION ALL SELECT big::text FROM big) u (r));
    RAISE SQLSTATE 'UNDO0';
EXCEPTION
    WHEN SQLSTATE 'UNDO0' THEN NULL;
    WHEN OTHERS THEN shown := SQLSTATE || ' ' || SQLERRM;
END
$$;

CREATE FUNCTION place(statement text, who text) RETURNS text LANGUAGE plpgsql
SET search_path = distributed, public AS $$
DECLARE
    line text;
BEGIN
    PERFORM set_config('role', who, true);
    FOR line IN EXECUTE 'EXPLAIN ' || statement LOOP
        IF line ~ '^ +->  (Insert|Update|Delete|Merge) on' THEN
            RETURN 'datanodes';
        END IF;
    END LOOP;
    RETURN 'coordinator';
END
$$;

CREATE FUNCTION try(statement text, who text DEFAULT 'none') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    expected record := outcome('plain', statement, who);
    got record := outcome('distributed', statement, who);
BEGIN
    IF got IS DISTINCT FROM expected THEN
        RAISE 'expected %, got %', left(expected::text, 300), left(got::text, 300);
    END IF;
    RETURN format('[%s] %s', place(statement, who), got.shown);
END
$$;

SET search_path = distributed, public;
EXPLAIN (COSTS OFF) UPDATE big SET n = s.n FROM s WHERE s.id = big.id;
\pset format unaligned
\pset tuples_only

-- Joins and subqueries.
SELECT try('UPDATE t SET n = s.n FROM s WHERE s.id = t.id RETURNING t.*, s.n');
SELECT try('UPDATE t SET n = o.n FROM t o WHERE o.id = t.id + 1');
SELECT try('UPDATE t SET n = v.n FROM (VALUES (1, 7), (1, 7), (9, 9)) v (id, n) WHERE v.id = t.id');
SELECT try('UPDATE t SET n = (now() = transaction_timestamp())::int FROM s WHERE s.id = t.id RETURNING t.n');
SELECT try('UPDATE t SET n = DEFAULT WHERE id NOT IN (SELECT id FROM s) RETURNING twice');
SELECT try('UPDATE t SET n = s.n * 1000 FROM s WHERE s.id = t.id');
SELECT try('UPDATE p SET n = s.n FROM s WHERE s.id = p.id RETURNING p.*');
SELECT try('DELETE FROM t USING s WHERE s.id = t.id RETURNING t.id, s.n');
SELECT try('DELETE FROM p WHERE NOT EXISTS (SELECT FROM s WHERE s.id = p.id)');
SELECT try('INSERT INTO t SELECT id + 10, sum(n) FROM s GROUP BY 1 RETURNING *');
SELECT try('INSERT INTO big SELECT id + 5000, n FROM big');
SELECT try('INSERT INTO p SELECT id + 10, n * 4, n FROM s RETURNING *');
SELECT try('INSERT INTO p SELECT id + 10, n * 9, n FROM s');
SELECT try('WITH gone AS (DELETE FROM t USING s WHERE s.id = t.id RETURNING t.*)
    INSERT INTO p SELECT id, 0, n FROM gone RETURNING *');
SELECT try('UPDATE t SET n = s.n FROM s WHERE s.id = t.id RETURNING t');
DO 'DECLARE one int; BEGIN UPDATE t SET n = 0 FROM s WHERE s.id = t.id RETURNING t.id INTO one; END';

-- A subquery that runs for each row finds its own in the broadcast by an index.
SET work_mem = '64kB';
SELECT try('UPDATE big SET n = (SELECT o.n FROM big o WHERE o.id = big.id::bigint + 1)');
SELECT try('UPDATE big SET n = (SELECT sum(id) FROM big o WHERE nullif(big.n / 2, 7) = o.n AND o.id = big.id / 2)');
SELECT try('DELETE FROM big WHERE n > 4990 OR EXISTS (SELECT FROM big o WHERE o.n = big.n * 2 AND o.id > big.id + 9)');
SELECT try('UPDATE big SET n = (SELECT count(*) FROM big o WHERE o.id / 2 = big.id AND o.n % 2 = big.n % 2)');
RESET work_mem;
CREATE FUNCTION public.lookups(statement text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || statement INTO plan;
    RETURN jsonb_path_query_first(plan, '$.**."Lookups by Key"');
END
$$;
SELECT lookups('UPDATE big SET n = (SELECT o.id FROM big o WHERE o.n = big.id)')::int > 1000,
       lookups('UPDATE big SET n = (SELECT o.id FROM big o WHERE o.n::text = big.id::text)')::int > 1000;

-- Upserts.
SELECT try('INSERT INTO t TABLE s ON CONFLICT (id) DO UPDATE SET n = t.n + excluded.n RETURNING id, n, xmax = 0');
SELECT try('INSERT INTO t TABLE s ON CONFLICT DO NOTHING');
SELECT try('INSERT INTO t SELECT 9, n FROM s ORDER BY n DESC ON CONFLICT DO NOTHING');
SELECT try('INSERT INTO t SELECT 1, n FROM s ON CONFLICT (id) DO UPDATE SET n = 0');
SELECT try('INSERT INTO t VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET n = excluded.twice RETURNING *');
SELECT try('INSERT INTO t VALUES (2, 1) ON CONFLICT (id)
    DO UPDATE SET n = (SELECT n FROM s WHERE s.id = excluded.id) RETURNING *');
SELECT try('INSERT INTO t VALUES (7, 1), (1, 1), (2, 2) ON CONFLICT (id)
    DO UPDATE SET n = excluded.twice WHERE t.n > 10 RETURNING id, n, xmax = 0');
SELECT try('INSERT INTO p VALUES (1, 3) ON CONFLICT (id, day) DO UPDATE SET day = 13');

-- MERGE.
SELECT try('MERGE INTO t USING s ON t.id = s.id WHEN MATCHED AND s.n = 1 THEN DELETE
    WHEN MATCHED THEN UPDATE SET n = s.n WHEN NOT MATCHED THEN INSERT VALUES (s.id)');
SELECT try('MERGE INTO t USING s ON t.id = s.id WHEN NOT MATCHED THEN INSERT VALUES (s.n + 100)');
SELECT try('MERGE INTO t USING s ON t.id = 1 WHEN MATCHED THEN UPDATE SET n = 0');
SELECT try('MERGE INTO t USING s ON t.id = 1 WHEN MATCHED THEN UPDATE SET id = 100');
SELECT try('MERGE INTO p USING s ON p.id = s.id WHEN MATCHED AND s.n > 2 THEN DELETE
    WHEN MATCHED THEN UPDATE SET n = (SELECT max(n) FROM t WHERE t.id < s.id)');
SELECT try('MERGE INTO p USING (SELECT id, least(id * 3, 19) AS day FROM s) s ON (p.id, p.day) = (s.id, s.day)
    WHEN MATCHED THEN UPDATE SET n = 1 WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.day)');
SELECT try('MERGE INTO p USING s ON p.id = s.id AND p.day = s.id * 3 WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.id * 3)');
SELECT try('MERGE INTO p USING s ON p.id = s.id AND p.day = s.id * 5
    WHEN NOT MATCHED AND s.id > 2 THEN DO NOTHING WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.id * 5)');
SELECT try('MERGE INTO p USING s ON p.id = s.id WHEN NOT MATCHED THEN INSERT VALUES (s.id, 15)');
SELECT try('MERGE INTO p USING s ON p.id = s.id WHEN MATCHED THEN UPDATE SET day = 19 - day
    WHEN NOT MATCHED THEN INSERT VALUES (s.id, 15)');

-- Rows that move.
SELECT try('UPDATE t SET id = id + 100 WHERE id < 4 RETURNING *');
SELECT try('UPDATE t SET id = 1 WHERE id = 2');
SELECT try('UPDATE p SET day = 19 - day, id = -id WHERE id < 5 RETURNING *');
SELECT try('UPDATE p SET day = 20');
SELECT try('UPDATE big SET id = -big.id FROM generate_series(1, 2) twice');
SELECT try('INSERT INTO t VALUES (1) ON CONFLICT (id) DO UPDATE SET id = 50 RETURNING *, xmax = 0');
SELECT try('UPDATE p2 SET id = -id, day = day + 1 RETURNING p2');

-- A partition that has partitions itself is bound by the keys above it.
CALL on_both($$
    CREATE TABLE top (id int, day int, n int) PARTITION BY RANGE (day);
    CREATE TABLE middle PARTITION OF top FOR VALUES FROM (0) TO (10) PARTITION BY LIST (n);
    CREATE TABLE low PARTITION OF middle FOR VALUES IN (1, 2);
    CREATE TABLE other PARTITION OF middle DEFAULT;
    INSERT INTO top VALUES (2, 2, 1)$$);
SELECT dist_join.distribute('top', 'id');
SELECT try('MERGE INTO middle m USING s ON (m.id, m.n, m.day) = (s.id, s.n, s.id)
    WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.id, s.n)');
SELECT try('MERGE INTO middle m USING s ON (m.id, m.n) = (s.id, s.n) WHEN NOT MATCHED THEN INSERT VALUES (s.id, 3, s.n)');
SELECT try('UPDATE middle SET day = 10');
SELECT try('UPDATE low SET day = 10');

-- Statement triggers leave a write on the datanodes.
CREATE FUNCTION public.note() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO events (what) VALUES (concat_ws(' ', TG_WHEN, TG_OP, OLD.id, NEW.id));
    RETURN coalesce(NEW, OLD);
END
$$;
CALL on_both('CREATE TRIGGER early BEFORE INSERT OR UPDATE OR DELETE ON t EXECUTE FUNCTION note();
              CREATE TRIGGER late AFTER INSERT OR UPDATE OR DELETE ON t EXECUTE FUNCTION note()');
SELECT try('INSERT INTO t TABLE s ON CONFLICT (id) DO UPDATE SET n = 0');
SELECT try('MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.id)');

-- Row triggers see a change of shard as an update, and one of partition as core has it.
CALL on_both('DROP TRIGGER early ON t; DROP TRIGGER late ON t');
CALL on_both('CREATE TRIGGER before BEFORE INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION note();
              CREATE TRIGGER after AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION note();
              CREATE TRIGGER before BEFORE INSERT OR UPDATE OR DELETE ON p FOR EACH ROW EXECUTE FUNCTION note();
              CREATE TRIGGER after AFTER INSERT OR UPDATE OR DELETE ON p FOR EACH ROW EXECUTE FUNCTION note()');
SELECT try('UPDATE t SET id = 100 WHERE id = 1');
SELECT try('UPDATE p SET day = 15, id = 100 WHERE id = 1');
SELECT try('UPDATE t SET n = 0 FROM s WHERE t.id = 1');
SELECT try('INSERT INTO t VALUES (1), (7), (2) ON CONFLICT (id) DO UPDATE SET n = 0');
SET dist_join.explain_refusals = on;
SET client_min_messages = notice;
BEGIN;
DELETE FROM t USING s WHERE s.id = t.id;
ROLLBACK;
RESET dist_join.explain_refusals;
SET client_min_messages = warning;

-- A trigger may change the key, also in batches, and sees the rows before its own.
CREATE FUNCTION public.negate() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.id := -NEW.id;
    NEW.n := CASE WHEN NEW.id % 1000 = 0 THEN (SELECT count(*) FROM big) END;
    RETURN NEW;
END
$$;
CALL on_both('CREATE TRIGGER negate BEFORE INSERT OR UPDATE ON big FOR EACH ROW EXECUTE FUNCTION negate()');
SELECT try('INSERT INTO big SELECT generate_series(1, 4500)');
SELECT try('UPDATE big SET n = 0');
CALL on_both('DROP TRIGGER negate ON big; DROP TRIGGER before ON t; DROP TRIGGER after ON t');

-- CHECK OPTION, policies and rights on columns.
CALL on_both('CREATE VIEW small AS SELECT * FROM t WHERE n < 35 WITH CHECK OPTION');
SELECT try('UPDATE small SET n = small.n + s.n FROM s WHERE s.id = small.id');
SELECT try('INSERT INTO small VALUES (3, 1) ON CONFLICT (id) DO UPDATE SET n = 40');
UPDATE small SET n = 77 WHERE id = 1;

CREATE ROLE regress_writer;
SELECT dist_join.grant_access('regress_writer');
GRANT USAGE ON SCHEMA plain, distributed TO regress_writer;
CALL on_both('GRANT SELECT ON s TO regress_writer; GRANT SELECT (id), INSERT, UPDATE (id, n) ON t TO regress_writer');
SELECT try('INSERT INTO t TABLE s ON CONFLICT (id) DO UPDATE SET n = 1', 'regress_writer');
SELECT try('UPDATE t SET id = t.id + 100 FROM s WHERE s.id = t.id RETURNING t.id', 'regress_writer');
SELECT try('MERGE INTO t USING s ON s.id = t.id WHEN MATCHED THEN UPDATE SET n = s.n', 'regress_writer');

-- An error quotes no row that the user may not read, although a view's owner may.
CREATE TABLE secrets (id int, n int CHECK (n < 10), secret text, UNIQUE (id, secret, n) DEFERRABLE INITIALLY DEFERRED);
SELECT dist_join.distribute('secrets', 'id');
INSERT INTO secrets VALUES (2, 1, 'hush'), (2, 2, 'hush');
CREATE VIEW outside AS SELECT id, n FROM secrets;
GRANT ALL ON outside TO regress_writer;
SET ROLE regress_writer;
UPDATE outside SET n = 10;
UPDATE outside SET n = 10 FROM s WHERE s.id = outside.id;
UPDATE outside SET n = 10, id = 3;
UPDATE outside SET n = 5;
UPDATE outside SET n = 5 FROM s WHERE s.id = outside.id;
BEGIN;
UPDATE outside SET n = 5;
SELECT count(*) FROM outside;
COMMIT;
BEGIN;
UPDATE outside SET n = 5;
SET CONSTRAINTS ALL IMMEDIATE;
ROLLBACK;
RESET ROLE;
GRANT SELECT ON secrets TO regress_writer;
SET ROLE regress_writer;
UPDATE outside SET n = 10 WHERE n = 1;
RESET ROLE;

CALL on_both('GRANT ALL ON t TO regress_writer; ALTER TABLE t ENABLE ROW LEVEL SECURITY;
              CREATE POLICY readable ON t FOR SELECT USING (true);
              CREATE POLICY even ON t USING (id % 2 = 0) WITH CHECK (twice < 100)');
SELECT try('UPDATE t SET n = 1 FROM s WHERE s.n = t.id RETURNING t.id', 'regress_writer');
SELECT try('UPDATE t SET n = 50 FROM s WHERE s.n = t.id', 'regress_writer');
SELECT try('UPDATE t SET n = 50 WHERE id IN (SELECT id FROM t FOR UPDATE)', 'regress_writer');
SELECT try('INSERT INTO t VALUES (1, 50)', 'regress_writer');
SELECT try('INSERT INTO t VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET n = 1', 'regress_writer');
SELECT try('MERGE INTO t USING s ON s.n = t.id WHEN MATCHED THEN DELETE', 'regress_writer');

DROP OWNED BY regress_writer;
DROP ROLE regress_writer;
