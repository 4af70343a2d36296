-- CONCURRENTLY and REINDEX.  test/t/concurrent_index.pl has the writers beside them.
\set ECHO none
\i sql/include/admin.sql
\set ECHO all
CREATE TABLE t AS SELECT i AS id, 0 AS gone, 'n' || i AS name FROM generate_series(1, 20) i;
ALTER TABLE t DROP gone;
SELECT dist_join.distribute('t');
CREATE VIEW indexes AS
SELECT 'coordinator' AS nodes, format('%s|%s', indexrelid::regclass, indisvalid) AS index
FROM pg_index WHERE indrelid = 't'::regclass
UNION ALL
SELECT * FROM on_nodes($$SELECT indexrelid::regclass, indisvalid FROM pg_index WHERE indrelid = 't'::regclass$$)
ORDER BY 1, 2;

CREATE FUNCTION tell() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '% %', TG_TAG, (SELECT object_identity FROM pg_event_trigger_ddl_commands());
END $$;
CREATE EVENT TRIGGER tell ON ddl_command_end EXECUTE FUNCTION tell();
CREATE INDEX CONCURRENTLY ON t (lower(name), id) WHERE id > 3;
SELECT * FROM remote_shape('t');
DROP INDEX CONCURRENTLY t_lower_id_idx;
DROP EVENT TRIGGER tell;
CREATE UNIQUE INDEX CONCURRENTLY ON t (name);
TABLE indexes;

-- A failure on one shard leaves an invalid index, which is in force on none.
INSERT INTO t VALUES (1, 'twin');
CREATE UNIQUE INDEX CONCURRENTLY by_id ON t (id);
CREATE UNIQUE INDEX CONCURRENTLY IF NOT EXISTS by_id ON t (id);
TABLE indexes;
SELECT detail, remedy FROM dist_join.check() WHERE problem = 'unsupported feature';
ALTER TABLE t ADD PRIMARY KEY USING INDEX by_id;
REINDEX INDEX CONCURRENTLY by_id;
DELETE FROM t WHERE name = 'twin';
REINDEX INDEX CONCURRENTLY by_id;
TABLE indexes;
ALTER TABLE t ADD PRIMARY KEY USING INDEX by_id;
DROP INDEX CONCURRENTLY by_id;

CREATE INDEX CONCURRENTLY inverse ON t ((1 / (id - 1)));
DELETE FROM t WHERE id = 1;
BEGIN;
REINDEX TABLE t;
COMMIT;
TABLE indexes;
CREATE TEMP TABLE old_files AS SELECT * FROM dist_join.run_on_datanodes($$SELECT pg_relation_filenode('inverse')$$);
REINDEX SCHEMA CONCURRENTLY public;
TABLE old_files INTERSECT SELECT * FROM dist_join.run_on_datanodes($$SELECT pg_relation_filenode('inverse')$$);

-- The copies of a replicated table follow.
SELECT dist_join.undistribute('t'), dist_join.replicate('t');
DROP INDEX CONCURRENTLY inverse;
CREATE UNIQUE INDEX CONCURRENTLY by_name ON t (name);
CREATE UNIQUE INDEX CONCURRENTLY by_parity ON t ((id % 2));
TABLE indexes;
DELETE FROM t WHERE id > 3;
REINDEX INDEX CONCURRENTLY by_parity;
TABLE indexes;
SELECT problem, detail FROM dist_join.check();
