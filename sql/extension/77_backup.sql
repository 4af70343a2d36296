
-- Backups.  See docs/backup.md.

-- On every node.  It is there to be locked; see src/transaction/pause.c.
CREATE TABLE dist_join.pause_catalog ();

-- What pg_dump finds in place of a relation's own values; see src/ddl/dump.c.
CREATE FUNCTION dist_join_internal.dumped_relkind(rel oid, relkind "char") RETURNS "char"
LANGUAGE C STRICT STABLE AS 'MODULE_PATHNAME', 'dist_join_dumped_relkind';

-- The reloptions of a table, or of its TOAST table.  A partitioned table could not be restored with any.
CREATE FUNCTION dist_join_internal.dumped_parameters(rel oid, parameters text[], of_toast boolean) RETURNS text[]
LANGUAGE sql STABLE
RETURN CASE
    WHEN NOT EXISTS (SELECT FROM dist_join.table_catalog WHERE relid = rel AND NOT replicated) THEN parameters
    WHEN current_setting('dist_join.dump_as_one_server')::boolean
    THEN (SELECT array_agg(regexp_replace(parameter, '^toast[.]', ''))
          FROM pg_class, unnest(reloptions) parameter
          WHERE oid = rel AND starts_with(parameter, 'toast.') = of_toast) END;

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
