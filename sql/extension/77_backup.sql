
-- Backups.  See docs/backup.md.

-- On every node.  It is there to be locked; see src/transaction/pause.c.
CREATE TABLE dist_join.pause_catalog ();

-- What pg_dump finds in place of a relation's own values; see src/ddl/dump.c.
CREATE FUNCTION dist_join_internal.dumped_relkind(rel oid, relkind "char") RETURNS "char"
LANGUAGE C STRICT STABLE AS 'MODULE_PATHNAME', 'dist_join_dumped_relkind';

-- Only the shards have a distributed table's storage parameters, and those of its TOAST table.
CREATE FUNCTION dist_join_internal.shard_options(rel regclass, of_toast boolean) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join_internal.execute_on(anchor, format(
               'SELECT reloptions FROM pg_class
                WHERE oid = (SELECT %I FROM pg_class WHERE oid = to_regclass(%L))',
               CASE WHEN of_toast THEN 'reltoastrelid' ELSE 'oid' END, relid))::text[]
    FROM dist_join.table_catalog, LATERAL (SELECT (dist_join_internal.anchors_of(relid))[1]) node (anchor)
    WHERE relid = rel AND NOT replicated AND anchor IS NOT NULL
$$;

CREATE FUNCTION dist_join_internal.dumped_reloptions(rel oid, own text[]) RETURNS text[]
LANGUAGE sql STABLE
RETURN coalesce(own, dist_join_internal.shard_options(rel, of_toast => false));

CREATE FUNCTION dist_join_internal.dumped_toast_reloptions(rel oid, own text[]) RETURNS text[]
LANGUAGE sql STABLE
RETURN coalesce(own, dist_join_internal.shard_options(rel, of_toast => true));

-- For dist_join_dump: statements that give restored tables their places again.
CREATE FUNCTION dist_join_internal.placement_script() RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join_internal.require_datanodes();

    SELECT format('SELECT dist_join.grant_access(to_regrole(%L));', role::regrole)
    FROM (SELECT DISTINCT role
          FROM dist_join.node_catalog, dist_join_internal.remote_roles(name)
               JOIN pg_roles r ON r.oid = role
          WHERE NOT rolsuper) mapped
    UNION ALL
    SELECT format('SELECT dist_join.%s FROM to_regclass(%L) t WHERE t IS NOT NULL;',
                  CASE WHEN replicated THEN 'replicate(t)' ELSE format('distribute(t, %L)', key) END, relid)
    FROM dist_join.table_catalog WHERE dist_join_internal.root_of(relid) = relid
$$;

CREATE FUNCTION dist_join_internal.write_restore_points(name text)
RETURNS TABLE (datanode name, lsn pg_lsn)
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_write_restore_points';

CREATE FUNCTION dist_join.create_restore_point(name text)
RETURNS TABLE (datanode name, lsn pg_lsn)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF coalesce(name, '') = '' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a restore point needs a name';
    END IF;
    PERFORM dist_join_internal.begin_administration(changes_nodes => false);
    PERFORM dist_join_internal.require_datanodes();
    RETURN QUERY SELECT * FROM dist_join_internal.write_restore_points(name);
END
$$;
