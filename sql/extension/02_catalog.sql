
-- Looking after our tables, and reaching the datanodes that they name.

-- pg_dump would succeed without a word about the rows that it leaves out.
CREATE FUNCTION dist_join_internal.may_dump(replicated boolean) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT replicated AND NOT current_setting('dist_join.dump_without_shards')::boolean THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'a dump of the coordinator lacks the rows of its distributed tables',
            HINT = 'Use dist_join_dump. To do without those rows, use PGOPTIONS="-c dist_join.dump_without_shards=on".';
    END IF;
    RETURN true;
END
$$;

SELECT pg_catalog.pg_extension_config_dump('dist_join.node_catalog', '');
SELECT pg_catalog.pg_extension_config_dump('dist_join.table_catalog',
    'WHERE dist_join_internal.may_dump(replicated)');
SELECT pg_catalog.pg_extension_config_dump('dist_join.identity_catalog', '');

GRANT SELECT ON dist_join.node_catalog, dist_join.table_catalog,
    dist_join.claim_catalog, dist_join.identity_catalog TO PUBLIC;

-- It has no key, and a publication of all tables would forbid deleting from it.
ALTER TABLE dist_join.claim_catalog REPLICA IDENTITY FULL;

-- Neither default privileges nor pg_read_all_data may reveal the passwords.
ALTER TABLE dist_join.link_catalog ENABLE ROW LEVEL SECURITY;

CREATE FUNCTION dist_join_internal.catalog_changed() RETURNS trigger
LANGUAGE C AS 'MODULE_PATHNAME', 'dist_join_catalog_changed';

CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE
ON dist_join.node_catalog EXECUTE FUNCTION dist_join_internal.catalog_changed();
CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE
ON dist_join.table_catalog EXECUTE FUNCTION dist_join_internal.catalog_changed();
CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE
ON dist_join.claim_catalog EXECUTE FUNCTION dist_join_internal.catalog_changed();
ALTER TABLE dist_join.node_catalog ENABLE ALWAYS TRIGGER changed;
ALTER TABLE dist_join.table_catalog ENABLE ALWAYS TRIGGER changed;
ALTER TABLE dist_join.claim_catalog ENABLE ALWAYS TRIGGER changed;

CREATE FUNCTION dist_join_internal.fingerprint() RETURNS text
LANGUAGE C STABLE AS 'MODULE_PATHNAME', 'dist_join_fingerprint';

CREATE FUNCTION dist_join_internal.is_claimed() RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM dist_join.claim_catalog WHERE fingerprint = dist_join_internal.fingerprint());

CREATE FUNCTION dist_join_internal.require_datanodes() RETURNS void
LANGUAGE C AS 'MODULE_PATHNAME', 'dist_join_require_datanodes';

-- A datanode's anchor: the foreign table by which our SQL names it.  Its owner is
-- the superuser who added the node.
CREATE FUNCTION dist_join_internal.anchor(node_id text) RETURNS regclass
LANGUAGE sql STABLE
RETURN to_regclass('dist_join.anchor_' || node_id);

CREATE FUNCTION dist_join_internal.anchors() RETURNS regclass[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT dist_join_internal.anchor(node_id)
             FROM dist_join.node_catalog ORDER BY position);

CREATE FUNCTION dist_join_internal.server_of(foreign_table regclass) RETURNS name
LANGUAGE sql STABLE
RETURN (SELECT srvname
        FROM pg_foreign_table JOIN pg_foreign_server s ON s.oid = ftserver
        WHERE ftrelid = foreign_table);

-- The foreign partitions of a table, if it is partitioned by hash.
CREATE FUNCTION dist_join_internal.partitions_of(rel regclass)
RETURNS TABLE (partition regclass, modulus integer, remainder integer, server name)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT inhrelid, bound[1]::int, bound[2]::int, dist_join_internal.server_of(inhrelid)
    FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid,
         regexp_match(pg_get_expr(relpartbound, 0),
                      '^FOR VALUES WITH [(]modulus ([0-9]+), remainder ([0-9]+)') bound
    WHERE inhparent = rel AND relkind = 'f' AND bound IS NOT NULL;
END;

-- Where a table's own shards or copies are; for shards, by remainder.
CREATE FUNCTION dist_join_internal.anchors_of(rel regclass) RETURNS regclass[]
LANGUAGE sql STABLE
RETURN CASE
    WHEN (SELECT replicated FROM dist_join.table_catalog WHERE relid = rel)
    THEN dist_join_internal.anchors()
    ELSE ARRAY(SELECT dist_join_internal.anchor(node_id)
               FROM dist_join_internal.partitions_of(rel) JOIN dist_join.node_catalog ON name = server
               ORDER BY remainder) END;

-- Runs SQL on several datanodes at once, and returns the first row of each.
CREATE FUNCTION dist_join_internal.execute_on(anchors regclass[], sql text)
RETURNS text[]
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_execute_on';

CREATE FUNCTION dist_join_internal.execute_on(anchor regclass, sql text) RETURNS text
LANGUAGE sql
RETURN (dist_join_internal.execute_on(ARRAY[anchor], sql))[1];

-- Like execute_on(), with the rights of the superuser who added the datanode.
CREATE FUNCTION dist_join_internal.execute_as_admin(anchor regclass, sql text) RETURNS text
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_execute_as_admin';

-- Like execute_on(), with the rights of a table's owner.
CREATE FUNCTION dist_join_internal.execute_as_owner(rel regclass, anchor regclass, sql text)
RETURNS void
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_execute_as_owner';

-- On a datanode.
CREATE FUNCTION dist_join_internal.find_table(name text, missing_ok boolean DEFAULT false)
RETURNS regclass
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_find_table';

-- On a datanode.  These return the first value, or the number of rows changed.
CREATE FUNCTION dist_join_internal.on_latest_snapshot(sql text) RETURNS text
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_on_latest_snapshot';

CREATE FUNCTION dist_join_internal.as_owner(rel regclass, sql text) RETURNS text
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_as_owner';

CREATE FUNCTION dist_join_internal.read_as_owner(rel regclass, query text, wide_bytes bigint)
RETURNS SETOF record
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_read_as_owner';

CREATE FUNCTION dist_join.run_on_datanodes(sql text)
RETURNS TABLE (datanode text, result text)
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_run_on_datanodes';

/*
 * Administration reads the catalogs after waiting for its locks, which takes
 * a new snapshot.  Changes to the set of datanodes exclude all other work.
 */
CREATE FUNCTION dist_join_internal.begin_administration(changes_nodes boolean)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('transaction_isolation')
        IN ('repeatable read', 'serializable') THEN
        RAISE invalid_transaction_state USING
            MESSAGE = 'datanodes and their tables can be administered only in a READ COMMITTED transaction',
            HINT = 'Start it with BEGIN ISOLATION LEVEL READ COMMITTED.';
    END IF;
    IF changes_nodes THEN
        LOCK dist_join.node_catalog IN EXCLUSIVE MODE;
    ELSE
        LOCK dist_join.node_catalog IN ROW SHARE MODE;
    END IF;
END
$$;

CREATE FUNCTION dist_join_internal.reserve_table(rel regclass) RETURNS void
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_reserve_table';

CREATE FUNCTION dist_join_internal.lock_table(rel regclass, admits_readers boolean DEFAULT false)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_class WHERE oid = rel AND relkind IN ('r', 'p')) THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is not a table', coalesce(rel::text, 'NULL'));
    END IF;
    EXECUTE format('LOCK %s IN %sEXCLUSIVE MODE', rel, CASE WHEN NOT admits_readers THEN 'ACCESS ' END);
    PERFORM dist_join_internal.reserve_table(rel);
END
$$;

CREATE FUNCTION dist_join_internal.begin_administration_of(rel regclass, admits_readers boolean DEFAULT false)
RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    SELECT dist_join_internal.begin_administration(changes_nodes => false);
    SELECT dist_join_internal.require_datanodes();
    SELECT dist_join_internal.lock_table(rel, admits_readers);
END;
