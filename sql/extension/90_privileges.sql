
-- Administration is for superusers.
REVOKE ALL ON FUNCTION
    dist_join.add_datanode,
    dist_join.catalog_changed,
    dist_join.check,
    dist_join.claim_datanodes,
    dist_join.create_user_mapping,
    dist_join.distribute,
    dist_join.execute_on(regclass[], text),
    dist_join.execute_as_admin,
    dist_join.execute_as_owner,
    dist_join.forget_changes,
    dist_join.grant_access,
    dist_join.make_partitioned,
    dist_join.make_plain,
    dist_join.note_change,
    dist_join.refresh_links,
    dist_join.remove_datanode,
    dist_join.replicate,
    dist_join.reserve_table,
    dist_join.reset_password,
    dist_join.revoke_access,
    dist_join.run_on_datanodes,
    dist_join.send_rows,
    dist_join.undistribute
FROM PUBLIC;
