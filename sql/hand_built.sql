-- Tables that someone sharded with postgres_fdw alone.
\set ECHO none
\i sql/include/compare.sql
\set ECHO all

-- Hash partitions on the given datanodes, with remote names of their own.
CREATE PROCEDURE shard(name text, key text, nodes int[]) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE plain.%I AS SELECT i::bigint AS id, i * 7 %% 3001 AS ref
                    FROM generate_series(1, 3000) i', name);
    EXECUTE format('CREATE TABLE %I (id bigint, ref int) PARTITION BY HASH (%s)', name, key);
    FOR i IN 1 .. cardinality(nodes) LOOP
        PERFORM dist_join.run_on_datanodes(
            format('CREATE TABLE public.%I (extra text, "R" int, "Id" int)', name || ' ' || i));
        EXECUTE format('CREATE FOREIGN TABLE %I (ref int OPTIONS (column_name %L), id bigint OPTIONS (column_name %L))
                        SERVER %I OPTIONS (table_name %L)',
                       name || i, 'R', 'Id', 'dn' || nodes[i], name || ' ' || i);
        EXECUTE format('ALTER TABLE %I ATTACH PARTITION %I FOR VALUES WITH (MODULUS %s, REMAINDER %s)',
                       name, name || i, cardinality(nodes), i - 1);
    END LOOP;
    EXECUTE format('INSERT INTO %1$I TABLE plain.%1$I; ANALYZE %1$I, plain.%1$I', name);
END $$;

CALL shard('four', 'id', '{1, 2, 3, 4}');
CALL shard('eight', 'id', '{1, 2, 3, 4, 1, 2, 3, 4}');
CALL shard('paired', 'id', '{1, 1, 2, 2, 3, 3, 4, 4}');
CALL shard('turned', 'id', '{4, 3, 2, 1}');
CALL shard('two', 'id', '{2, 3}');
CALL shard('both', 'id, ref', '{1, 2, 3, 4}');
CALL shard('computed', '(id + 1)', '{1, 2, 3, 4}');

-- Tables are co-located only if every remainder is on the same node.
SELECT try('SELECT * FROM four JOIN eight USING (id)');
SELECT try('SELECT count(*), sum(paired.ref) FROM four JOIN paired USING (id)');
SELECT try('SELECT * FROM four FULL JOIN turned USING (id)');
SELECT try('SELECT * FROM four FULL JOIN two ON two.id = four.ref');

-- Rows are sent to where the partitioning has put their matches.
SELECT try('SELECT * FROM paired JOIN four ON paired.id = four.ref');
SELECT try('SELECT * FROM "both" JOIN four USING (id, ref) WHERE four.ref > 100');
SELECT try('SELECT * FROM "both" x JOIN "both" y USING (id, ref)');
SELECT try('SELECT * FROM computed JOIN four USING (id)');

-- Only the nodes that hold rows take part.
SELECT try('SELECT * FROM two x JOIN two y ON x.id = y.ref');
SELECT try('SELECT * FROM eight JOIN four USING (id) WHERE id = 5');

-- Stock scans of two partitions on one server, whose quals need that server too.
SELECT try('SELECT id FROM eight WHERE ctid IS NULL OR ref NOT IN (SELECT id FROM four WHERE id > 9)');

-- A ctid stands for one row here too.
BEGIN;
DELETE FROM eight WHERE ctid IN (SELECT ctid FROM eight WHERE id <= 2) RETURNING id <= 2;
ROLLBACK;

-- A partition on a server that is no datanode.
SET dist_join.explain_refusals = on;
CREATE SERVER elsewhere FOREIGN DATA WRAPPER postgres_fdw;
CREATE USER MAPPING FOR CURRENT_USER SERVER elsewhere;
CREATE TABLE stray (id int) PARTITION BY HASH (id);
CREATE FOREIGN TABLE stray0 PARTITION OF stray FOR VALUES WITH (MODULUS 1, REMAINDER 0) SERVER elsewhere;
SELECT movement('SELECT * FROM stray');
