
-- Views of the cluster.  They ask the datanodes, and show NULL for no answer.

-- On a datanode.  Small tables are counted; for others, rows are as dense as at the last ANALYZE.
CREATE FUNCTION dist_join_internal.estimate_size(rel regclass,
                                                 OUT pages bigint, OUT rows bigint, OUT bytes bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    pages := pg_relation_size(rel) / current_setting('block_size')::int;
    bytes := pg_total_relation_size(rel);
    SELECT reltuples::float8 / relpages * pages INTO rows FROM pg_class
    WHERE oid = rel AND reltuples > 0 AND relpages > 0 AND pages > 1000;
    IF NOT FOUND THEN
        rows := dist_join_internal.as_owner(rel, format('SELECT count(*) FROM %s', rel));
    END IF;
END
$$;

-- A datanode's answer, or else why there is none.
CREATE FUNCTION dist_join_internal.ask(anchor regclass, sql text,
                                       OUT answer text, OUT failure text, OUT failure_code text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    detail text;
BEGIN
    answer := dist_join_internal.execute_on(anchor, sql);
EXCEPTION
    WHEN insufficient_privilege THEN RAISE;
    WHEN OTHERS THEN
        GET STACKED DIAGNOSTICS failure = MESSAGE_TEXT, detail = PG_EXCEPTION_DETAIL,
                                failure_code = RETURNED_SQLSTATE;
        failure := concat_ws(': ', failure, nullif(detail, ''));
END
$$;

-- Each shard and copy.  A datanode is asked once, about all of its tables.
CREATE FUNCTION dist_join_internal.measure_shards()
RETURNS TABLE (rel regclass, node name, rows bigint, bytes bigint)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH placed AS MATERIALIZED (
        SELECT anchor, array_agg(relid) AS tables
        FROM dist_join.table_catalog, unnest(dist_join_internal.anchors_of(relid)) anchor
        WHERE anchor IS NOT NULL
        GROUP BY anchor)
    SELECT rel, dist_join_internal.server_of(anchor),
           (answer::jsonb -> rel::text ->> 'rows')::bigint,
           (answer::jsonb -> rel::text ->> 'bytes')::bigint
    FROM placed,
         dist_join_internal.ask(anchor, format(
             'SELECT jsonb_object_agg(name, dist_join_internal.estimate_size(name::regclass))
              FROM unnest(%L::text[]) name WHERE to_regclass(name) IS NOT NULL', tables)),
         unnest(tables) rel
$$;

CREATE VIEW dist_join.shards AS
SELECT dist_join_internal.root_of(rel) AS table_name, rel AS shard_name, node AS datanode,
       remainder, rows, bytes
FROM dist_join_internal.measure_shards()
     LEFT JOIN LATERAL dist_join_internal.partitions_of(rel) ON server = node;

CREATE VIEW dist_join.tables AS
WITH per_node AS MATERIALIZED (
    SELECT table_name, datanode, sum(rows) AS rows, sum(bytes) AS bytes
    FROM dist_join.shards GROUP BY table_name, datanode)
SELECT relid AS table_name,
       CASE WHEN replicated THEN 'replicated' ELSE 'distributed' END AS placement,
       nullif(key, '') AS key,
       count(datanode)::integer AS datanodes,
       CASE WHEN replicated THEN max(rows)
            WHEN count(rows) = count(datanode) THEN coalesce(sum(rows), 0) END::bigint AS rows,
       CASE WHEN count(bytes) = count(datanode) THEN coalesce(sum(bytes), 0) END::bigint AS bytes,
       CASE WHEN count(rows) = count(datanode)
            THEN round(max(rows) / nullif(avg(rows), 0), 2) END AS skew
FROM dist_join.table_catalog LEFT JOIN per_node ON table_name = relid
WHERE dist_join_internal.root_of(relid) = relid
GROUP BY relid, replicated, key;

CREATE VIEW dist_join.datanodes AS
WITH per_node AS MATERIALIZED (
    SELECT datanode, count(*) AS shards, sum(rows) AS rows, sum(bytes) AS bytes
    FROM dist_join.shards GROUP BY datanode)
SELECT name, options ->> 'host' AS host, options ->> 'port' AS port,
       options ->> 'dbname' AS dbname, answer IS NOT NULL AS reachable,
       coalesce(shards, 0)::integer AS shards, rows::bigint, bytes::bigint
FROM dist_join.node_catalog
     CROSS JOIN dist_join_internal.link_options(name) options
     CROSS JOIN dist_join_internal.ask(dist_join_internal.anchor(node_id), 'SELECT 1')
     LEFT JOIN per_node ON datanode = name
ORDER BY position;
