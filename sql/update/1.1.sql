
-- The internal functions and types of 1.0, which nothing refers to any more.
DO $$
DECLARE
    kept CONSTANT name[] := '{add_datanode, check, claim_datanodes, distribute, grant_access,
        lock_waits, refresh_links, remove_datanode, replicate, revoke_access, run_on_datanodes,
        undistribute, deliver, leaves_partition, note_change, refuse_key_change, renew_snapshot,
        run_fragment, serve, create_restore_point, sync_objects}';
BEGIN
    EXECUTE (
        SELECT 'DROP FUNCTION ' || string_agg(p.oid::regprocedure::text, ', ')
        FROM pg_proc p JOIN pg_depend ON (classid, objid, deptype) = (p.tableoid, p.oid, 'e')
             JOIN pg_extension e ON e.oid = refobjid
        WHERE extname = 'dist_join' AND pronamespace = extnamespace AND proname <> ALL (kept));
END
$$;
DROP TYPE dist_join.description, dist_join.part;

SELECT dist_join_internal.inherit_not_valid(relid) FROM dist_join.table_catalog WHERE NOT replicated;

SELECT dist_join_internal.serve_server(name, ours => true)
FROM dist_join.node_catalog JOIN pg_foreign_server ON srvname = name;
