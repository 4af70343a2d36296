
-- Taking the datanodes along to a new release; see src/commands/update.c.

CREATE FUNCTION dist_join_internal.schema_version() RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT extversion FROM pg_extension WHERE extname = 'dist_join');

-- The version of the extension that a datanode's database has.
CREATE FUNCTION dist_join_internal.schema_version_on(anchor regclass) RETURNS text
LANGUAGE sql
RETURN dist_join_internal.execute_on(anchor,
    $sql$SELECT extversion FROM pg_extension WHERE extname = 'dist_join'$sql$);

CREATE FUNCTION dist_join_internal.update_schemas() RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join_internal.execute_on(anchor,
        format('ALTER EXTENSION dist_join UPDATE TO %L', dist_join_internal.schema_version()))
    FROM unnest(dist_join_internal.anchors()) anchor
    WHERE dist_join_internal.schema_version_on(anchor) <> dist_join_internal.schema_version()
$$;

-- After ALTER EXTENSION UPDATE.  It does no harm to datanodes that are up to date.
CREATE FUNCTION dist_join_internal.update_datanodes() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM dist_join_internal.begin_administration(changes_nodes => true);
    PERFORM dist_join_internal.update_schemas();
END
$$;
