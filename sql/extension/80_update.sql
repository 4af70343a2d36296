
-- Taking the datanodes along to a new release; see src/ddl/update.c.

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

-- 1.0 left every shard and copy with the default.  One that somebody has chosen stays.
CREATE FUNCTION dist_join_internal.update_replica_identities() RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join_internal.execute_on(anchor, dist_join_internal.add_command(relid::text, part))
    FROM dist_join.table_catalog JOIN pg_class c ON c.oid = relid,
         dist_join_internal.describe(relid, replicated) part,
         unnest(dist_join_internal.anchors_of(relid)) anchor
    WHERE (replicated OR relreplident <> 'd')
      AND CASE WHEN kind = 'replica identity' THEN dist_join_internal.execute_on(anchor,
          format('SELECT relreplident FROM pg_class WHERE oid = to_regclass(%L)', relid)) = 'd' END
$$;

-- The copies of 1.0 have no versions.  Only those that have the table's rows get one.
CREATE FUNCTION dist_join_internal.update_copy_versions(rel regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    anchor regclass;
BEGIN
    EXECUTE format('LOCK %s IN SHARE MODE', rel);
    PERFORM dist_join_internal.set_copy_version(rel, dist_join_internal.new_copy_version())
    WHERE dist_join_internal.copy_version(rel) = 0;

    FOREACH anchor IN ARRAY dist_join_internal.anchors() LOOP
        CONTINUE WHEN dist_join_internal.copy_has_version(rel, anchor);
        IF dist_join_internal.copy_has_rows(rel, anchor) THEN
            PERFORM dist_join_internal.vouch_for_copies(rel, ARRAY[anchor]);
        ELSE
            RAISE WARNING USING
                MESSAGE = format('the copy of table %s on datanode "%s" has diverged, and will not be used',
                                 rel, dist_join_internal.server_of(anchor)),
                HINT = format('Make it anew with SELECT dist_join.replicate(%L).', rel);
        END IF;
    END LOOP;
END
$$;

-- After ALTER EXTENSION UPDATE.  It does no harm to datanodes that are up to date.
CREATE FUNCTION dist_join_internal.update_datanodes() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM dist_join_internal.begin_administration(changes_nodes => true);
    PERFORM dist_join_internal.update_schemas();
    PERFORM dist_join_internal.forget_dropped_tables();
    PERFORM dist_join_internal.update_replica_identities();
    PERFORM dist_join_internal.adopt_objects();
    PERFORM dist_join_internal.update_copy_versions(relid)
    FROM (SELECT relid FROM dist_join.table_catalog WHERE replicated ORDER BY relid) copied;
END
$$;
