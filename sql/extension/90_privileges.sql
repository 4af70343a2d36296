
/*
 * Only superusers may call our functions, but for those listed here.  None of
 * these does anything that its caller's own privileges do not allow.
 */
DO $$
DECLARE
    allowed CONSTANT regproc[] := ARRAY[
        -- These are for the table's owner.
        'dist_join.distribute',
        'dist_join.replicate',
        'dist_join.undistribute',
        -- A role's statements call these on the coordinator,
        'dist_join_internal.capture_key',
        'dist_join_internal.combine_agg',
        'dist_join_internal.dumped_parameters',
        'dist_join_internal.may_dump',
        -- and these on a datanode.
        'dist_join.leaves_partition',
        'dist_join.renew_snapshot',
        'dist_join.run_fragment',
        'dist_join.serve',
        'dist_join_internal.copy_version',
        'dist_join_internal.find_table',
        'dist_join_internal.no_partition',
        'dist_join_internal.partial_agg',
        'dist_join_internal.row_versions',
        'dist_join_internal.send_conflict',
        'dist_join_internal.shift_ctid',
        -- A table's owner needs these there, to alter it and look after it.
        'dist_join.refuse_key_change',
        'dist_join_internal.apply_owner',
        'dist_join_internal.apply_privileges',
        'dist_join_internal.as_owner',
        'dist_join_internal.count_from',
        'dist_join_internal.drop_indexes',
        'dist_join_internal.ensure_schema',
        'dist_join_internal.estimate_size',
        'dist_join_internal.indexes_to_drop',
        'dist_join_internal.own_number',
        'dist_join_internal.read_as_owner',
        'dist_join_internal.set_copy_version',
        'dist_join_internal.storage_options',
        'dist_join_internal.storage_parameters'];
    command text;
BEGIN
    -- What is right already is left alone, or pg_dump would take a user's grants for ours.
    FOR command IN
        SELECT format(CASE WHEN wanted THEN 'GRANT EXECUTE ON FUNCTION %s TO PUBLIC'
                           ELSE 'REVOKE EXECUTE ON FUNCTION %s FROM PUBLIC' END, objid::regprocedure)
        FROM pg_depend JOIN pg_extension e ON e.oid = refobjid,
             LATERAL (SELECT objid = ANY (allowed::oid[])) rule (wanted)
        WHERE classid = 'pg_proc'::regclass AND refclassid = 'pg_extension'::regclass
          AND deptype = 'e' AND extname = 'dist_join'
          AND wanted <> has_function_privilege('public', objid, 'EXECUTE')
    LOOP
        EXECUTE command;
    END LOOP;
END
$$;
