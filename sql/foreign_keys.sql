-- Foreign keys between distributed, replicated and local tables.
\set ECHO none
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;
CREATE SCHEMA plain;
CREATE SCHEMA placed;

-- A script's last rows, or its error with all fields.  It ends as a commit would.
CREATE FUNCTION outcome(script text, schema text) RETURNS text LANGUAGE plpgsql SET search_path = '' AS $$
DECLARE
    statement text;
    r record;
    rows text[] := '{}';
    message text; detail text; constraint_name text; table_name text;
BEGIN
    PERFORM set_config('search_path', schema || ', public', true);
    FOREACH statement IN ARRAY string_to_array(script, ';') LOOP
        IF statement ~ '^\s*(SELECT|TABLE|WITH) ' THEN
            FOR r IN EXECUTE statement LOOP
                rows := rows || r::text;
            END LOOP;
        ELSE
            EXECUTE statement;
        END IF;
    END LOOP;
    SET CONSTRAINTS ALL IMMEDIATE;
    RETURN coalesce(nullif(array_to_string(rows, ' '), ''), 'done');
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS message = MESSAGE_TEXT, detail = PG_EXCEPTION_DETAIL,
        constraint_name = CONSTRAINT_NAME, table_name = TABLE_NAME;
    RETURN format(E'%s %s [%s of %s]\n%s', SQLSTATE, message, constraint_name, table_name, detail);
END $$;

-- Runs a script in both schemas.  Shows the outcome, or only its SQLSTATE, if they agree.
CREATE FUNCTION same(script text, briefly boolean DEFAULT false) RETURNS text LANGUAGE sql AS $$
    SELECT CASE WHEN briefly AND left(got, 5) = left(expected, 5) THEN left(got, 5)
                WHEN got = expected THEN rtrim(got, E'\n')
                ELSE format(E'WRONG: %s\ninstead of: %s', got, expected) END
    FROM outcome(script, 'placed') got, outcome(script, 'plain') expected
$$;
\set ECHO all

SELECT same($$
    CREATE TABLE plan (id int PRIMARY KEY);
    CREATE TABLE tenant (id bigint PRIMARY KEY, plan int DEFAULT 1 REFERENCES plan ON DELETE SET DEFAULT);
    CREATE TABLE doc (tenant int REFERENCES tenant ON DELETE CASCADE ON UPDATE CASCADE, id int,
                      PRIMARY KEY (tenant, id));
    CREATE TABLE note (id int PRIMARY KEY, tenant int, doc int, parent int REFERENCES note ON DELETE CASCADE,
                       CONSTRAINT of_doc FOREIGN KEY (tenant, doc) REFERENCES doc MATCH FULL
                           ON UPDATE CASCADE ON DELETE SET NULL);
    CREATE TABLE bill (tenant smallint REFERENCES tenant DEFERRABLE INITIALLY DEFERRED);
    INSERT INTO plan VALUES (1), (2), (3);
    INSERT INTO tenant SELECT i, i % 3 + 1 FROM generate_series(1, 9) i;
    INSERT INTO doc SELECT i % 9 + 1, i FROM generate_series(1, 90) i;
    INSERT INTO note SELECT i, i % 9 + 1, i, nullif(i / 2, 0) FROM generate_series(1, 90) i;
    INSERT INTO bill VALUES (1), (2)$$);
SELECT dist_join.replicate('placed.plan'), dist_join.distribute('placed.tenant'),
       dist_join.distribute('placed.doc'), dist_join.distribute('placed.note');

-- The catalog has what a plain table has.
SELECT same($$SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint
              WHERE contype = 'f' AND connamespace = current_schema::regnamespace AND conname ~ 'doc' ORDER BY 1$$);
SELECT same($$SELECT count(*) FROM information_schema.referential_constraints
              WHERE constraint_schema = current_schema$$);
SELECT count(*) FROM pg_constraint WHERE contype = 'f' AND connamespace = 'dist_join_shards'::regnamespace;

-- On the key, off it, to a replicated table, from a local one, and to itself.
SELECT same('INSERT INTO doc VALUES (1, 100), (77, 1), (78, 1)');
SELECT same('INSERT INTO note VALUES (100, 1, 1, NULL)');
SELECT same('INSERT INTO note VALUES (100, 1, NULL, NULL)');
SELECT same('UPDATE tenant SET plan = 4 WHERE id = 2');
SELECT same('INSERT INTO bill VALUES (77)');
SELECT same('INSERT INTO note VALUES (101, NULL, NULL, 102), (102, NULL, NULL, 101)');
SELECT same('MERGE INTO doc USING plan p ON false WHEN NOT MATCHED THEN INSERT VALUES (p.id + 7, 200)');
SELECT same('INSERT INTO tenant VALUES (1, 9) ON CONFLICT (id) DO UPDATE SET plan = excluded.plan');
COPY placed.doc FROM stdin;
1	300
10	301
\.
SELECT same($$WITH t AS (INSERT INTO tenant VALUES (10) RETURNING id), d AS (INSERT INTO doc SELECT id, 1 FROM t)
              SELECT 1$$);

-- Actions, through several tables.
SELECT same('UPDATE tenant SET id = 30 WHERE id = 3; SELECT count(*) FROM note WHERE tenant = 30');
SELECT same('DELETE FROM tenant WHERE id IN (4, 5); SELECT (SELECT count(*) FROM doc), count(doc) FROM note');
SELECT same('DELETE FROM note WHERE id = 3; SELECT count(*) FROM note');
SELECT same('DELETE FROM plan WHERE id = 3; SELECT plan, count(*) FROM tenant GROUP BY 1 ORDER BY 1');
SELECT same('DELETE FROM plan WHERE id = 1');

-- A deferred check sees the end of the transaction, and a rollback takes it back.
SELECT same('DELETE FROM tenant WHERE id = 1');
SELECT same('SET CONSTRAINTS ALL DEFERRED; DELETE FROM tenant WHERE id = 1; INSERT INTO tenant VALUES (1)');
SELECT same('SET CONSTRAINTS ALL DEFERRED; INSERT INTO bill VALUES (40), (41); DELETE FROM bill WHERE tenant = 40; '
            'INSERT INTO tenant VALUES (41)');
BEGIN;
INSERT INTO placed.bill VALUES (50);
SAVEPOINT s;
INSERT INTO placed.bill VALUES (51);
INSERT INTO placed.tenant VALUES (50), (51);
SET CONSTRAINTS ALL IMMEDIATE;
ROLLBACK TO s;
COMMIT;

-- Adding a key checks the rows, unless it is NOT VALID.
SELECT same('ALTER TABLE note ADD CONSTRAINT late FOREIGN KEY (id) REFERENCES plan', briefly => true);
SELECT same('ALTER TABLE tenant ADD CONSTRAINT late FOREIGN KEY (id) REFERENCES note NOT VALID');
SELECT same('INSERT INTO tenant VALUES (3)');
SELECT same('ALTER TABLE tenant VALIDATE CONSTRAINT late', briefly => true);
SELECT same('DELETE FROM tenant WHERE id IN (6, 7, 30)');
SELECT same($$ALTER TABLE tenant VALIDATE CONSTRAINT late;
              SELECT convalidated FROM pg_constraint WHERE conname = 'late' AND conrelid = 'tenant'::regclass$$);
SELECT same('ALTER TABLE tenant DROP CONSTRAINT late; INSERT INTO tenant VALUES (3)');
SELECT same('ALTER TABLE doc ADD reviewer int DEFAULT 77 REFERENCES tenant');
SELECT same('ALTER TABLE doc ADD reviewer int REFERENCES tenant; UPDATE doc SET reviewer = 77');
SELECT same('ALTER TABLE doc ADD number serial REFERENCES plan', briefly => true);
SELECT same('ALTER TABLE doc ADD reviewer int REFERENCES tenant, ADD FOREIGN KEY (tenant) REFERENCES tenant');
SELECT same('ALTER TABLE doc ALTER CONSTRAINT doc_reviewer_fkey DEFERRABLE INITIALLY DEFERRED; '
            'SET CONSTRAINTS ALL DEFERRED; UPDATE doc SET reviewer = 77; UPDATE doc SET reviewer = 1');
SELECT same('ALTER TABLE doc RENAME CONSTRAINT doc_reviewer_fkey TO reviewed; ALTER TABLE doc RENAME reviewer TO r');
SELECT same('UPDATE doc SET r = 77 WHERE id = 1');
SELECT same('ALTER TABLE doc DROP r, DROP CONSTRAINT doc_tenant_fkey1');

-- Keys outlast a change of type, and of place.
SELECT same('ALTER TABLE doc ALTER tenant TYPE bigint, ALTER id TYPE numeric; DELETE FROM tenant WHERE id = 8; '
            'SELECT count(*) FROM note WHERE tenant = 8');
SELECT same('ALTER TABLE doc ALTER id TYPE numeric USING id + 1000', briefly => true);
SELECT same('ALTER TABLE tenant ALTER id TYPE numeric; INSERT INTO doc VALUES (77, 1)');
SELECT dist_join.distribute('placed.doc', 'id'), dist_join.undistribute('placed.tenant'),
       dist_join.distribute('placed.bill');
SELECT same('INSERT INTO doc VALUES (77, 1)');
SELECT same('DELETE FROM tenant WHERE id = 2');
SELECT same('DELETE FROM tenant WHERE id = 9; SELECT count(*) FROM doc');
SELECT dist_join.undistribute('placed.doc'), dist_join.undistribute('placed.bill'),
       dist_join.undistribute('placed.note');
SELECT count(*) FROM pg_trigger WHERE tgname ~ '^dist_join_foreign' OR tgqual IS NOT NULL;
SELECT same('INSERT INTO doc VALUES (77, 1)');
SELECT dist_join.distribute('placed.tenant'), dist_join.distribute('placed.doc'), dist_join.distribute('placed.note');

-- Range partitions at either end.
SELECT same($$
    CREATE TABLE visit (tenant int REFERENCES tenant ON DELETE CASCADE, day int, PRIMARY KEY (tenant, day))
        PARTITION BY RANGE (day);
    CREATE TABLE visit_1 PARTITION OF visit FOR VALUES FROM (0) TO (10);
    CREATE TABLE fee (id int, tenant int, day int, FOREIGN KEY (tenant, day) REFERENCES visit ON UPDATE CASCADE);
    CREATE TABLE visit_3 (day int NOT NULL, tenant int NOT NULL);
    INSERT INTO visit_3 VALUES (25, 77)$$);
SELECT dist_join.distribute('placed.visit'), dist_join.distribute('placed.fee');
SELECT same('CREATE TABLE visit_2 PARTITION OF visit FOR VALUES FROM (10) TO (20); INSERT INTO visit VALUES (77, 15)');
SELECT same('ALTER TABLE visit ATTACH PARTITION visit_3 FOR VALUES FROM (20) TO (30)');
SELECT same('UPDATE visit_3 SET tenant = 1; ALTER TABLE visit ATTACH PARTITION visit_3 FOR VALUES FROM (20) TO (30); '
            'INSERT INTO fee VALUES (1, 1, 25); UPDATE visit SET day = 5; TABLE fee ');
SELECT same('ALTER TABLE visit DETACH PARTITION visit_1', briefly => true);
SELECT same('ALTER TABLE visit DETACH PARTITION visit_3; INSERT INTO visit_3 VALUES (25, 77)');
SELECT same('DELETE FROM tenant WHERE id = 1', briefly => true);

-- Where the order of the actions matters, it is that of one server.
SELECT same($$
    CREATE TABLE p (g int, n int, PRIMARY KEY (g, n));
    CREATE TABLE two (g int, a int, b int, FOREIGN KEY (g, a) REFERENCES p ON DELETE CASCADE,
                      FOREIGN KEY (g, b) REFERENCES p);
    CREATE TABLE one (g int, n int, PRIMARY KEY (g, n), FOREIGN KEY (g, n) REFERENCES p ON UPDATE CASCADE ON DELETE CASCADE);
    CREATE TABLE seen (what text);
    INSERT INTO p SELECT 1, generate_series(1, 50);
    INSERT INTO one SELECT 1, generate_series(50, 1, -1);
    INSERT INTO two VALUES (1, 2, 1)$$);
SELECT dist_join.distribute('placed.p'), dist_join.distribute('placed.one'), dist_join.distribute('placed.two');
SELECT same('DELETE FROM p');
SELECT same('DELETE FROM two; UPDATE p SET n = n - 1; SELECT min(n), max(n) FROM one');
CREATE FUNCTION count_one() RETURNS trigger LANGUAGE plpgsql AS
$$ BEGIN INSERT INTO seen SELECT TG_NAME || ' ' || count(*) FROM one; RETURN NULL; END $$;
SELECT same($$CREATE TRIGGER "Early" AFTER DELETE ON p FOR EACH ROW EXECUTE FUNCTION count_one();
              CREATE TRIGGER late AFTER DELETE ON p FOR EACH ROW EXECUTE FUNCTION count_one();
              DELETE FROM p WHERE n < 2; TABLE seen $$);

-- A trigger may try the deferred keys, and catch the error.
CREATE FUNCTION try_keys() RETURNS trigger LANGUAGE plpgsql AS
$$ BEGIN SET CONSTRAINTS ALL IMMEDIATE; RETURN NULL; EXCEPTION WHEN foreign_key_violation THEN RETURN NULL; END $$;
SELECT same($$ALTER TABLE one ALTER CONSTRAINT one_g_n_fkey DEFERRABLE;
              CREATE TRIGGER try AFTER INSERT ON one FOR EACH ROW EXECUTE FUNCTION try_keys();
              SET CONSTRAINTS ALL DEFERRED; INSERT INTO one VALUES (2, 1), (2, 2); INSERT INTO p VALUES (2, 1), (2, 2)$$);
SELECT same('SET CONSTRAINTS ALL DEFERRED; INSERT INTO one VALUES (3, 1)');

-- A change of type beside other subcommands.
SELECT same('ALTER TABLE one ALTER n TYPE bigint, ALTER CONSTRAINT one_g_n_fkey NOT DEFERRABLE, '
            'ADD FOREIGN KEY (g, n) REFERENCES p');
SELECT same('ALTER TABLE p DROP CONSTRAINT p_pkey, ALTER n TYPE bigint, ADD PRIMARY KEY (g, n)', briefly => true);
SELECT same('ALTER TABLE p DROP CONSTRAINT p_pkey CASCADE, ALTER n TYPE bigint, ADD PRIMARY KEY (g, n); '
            'INSERT INTO one VALUES (3, 1)');

-- A table that is created distributed.
CREATE TABLE placed.tag (id int PRIMARY KEY, tenant int REFERENCES placed.tenant, alias int REFERENCES placed.tag)
    WITH (distributed_by = 'id');
INSERT INTO placed.tag VALUES (1, 77);
INSERT INTO placed.tag VALUES (1, 1, 2);
DROP TABLE placed.tag;

-- A key needs no right on the other table, ignores its policies, and tells no secret.
CREATE ROLE regress_filer;
SELECT dist_join.grant_access('regress_filer');
GRANT USAGE ON SCHEMA plain, placed TO regress_filer;
SELECT same($$GRANT INSERT ON doc TO regress_filer; GRANT SELECT, DELETE ON tenant TO regress_filer;
              ALTER TABLE doc ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
              CREATE POLICY adds ON doc FOR INSERT WITH CHECK (true)$$);
SET ROLE regress_filer;
SELECT same('INSERT INTO doc VALUES (3, 1), (3, 2)');
SELECT same('INSERT INTO doc VALUES (77, 1)');
SELECT same('DELETE FROM tenant WHERE id = 3');
RESET ROLE;
SELECT same('SELECT count(*) FROM doc WHERE tenant = 3');

-- Loads turn keys off in the usual ways.
SELECT same('SET LOCAL session_replication_role = replica; INSERT INTO doc VALUES (77, 1)');
SELECT same('ALTER TABLE doc DISABLE TRIGGER ALL; INSERT INTO doc VALUES (78, 1); ALTER TABLE doc ENABLE TRIGGER ALL');
SELECT same('INSERT INTO doc VALUES (79, 1)');

-- A shard is no way round.
INSERT INTO dist_join_shards.doc_dn1 VALUES (81, 1);
DELETE FROM dist_join_shards.tenant_dn1;

-- TRUNCATE and DROP.
SELECT same('TRUNCATE doc');
SELECT same('TRUNCATE plan CASCADE; SELECT (SELECT count(*) FROM note), (SELECT count(*) FROM fee), count(*) FROM bill');
SELECT same('DROP TABLE doc', briefly => true);
SELECT same('DROP TABLE doc CASCADE; INSERT INTO note VALUES (1, 77, 77)');
SELECT * FROM dist_join.check();

-- postgres_fdw could not enforce them.
DROP SCHEMA placed CASCADE;
CREATE TABLE parent (id int PRIMARY KEY) WITH (distributed_by = 'id');
CREATE TABLE child (parent int REFERENCES parent) WITH (distributed_by = 'parent');
DROP EXTENSION dist_join;
DROP EXTENSION dist_join CASCADE;
INSERT INTO parent VALUES (1);
INSERT INTO child VALUES (2);
SELECT count(*) FROM pg_constraint WHERE conrelid = 'child'::regclass;
