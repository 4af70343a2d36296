
-- Administration is for superusers.
REVOKE ALL ON FUNCTION
    dist_join.add_datanode,
    dist_join.catalog_changed,
    dist_join.create_user_mapping,
    dist_join.distribute,
    dist_join.execute_on(regclass[], text),
    dist_join.make_partitioned,
    dist_join.refresh_links,
    dist_join.reset_password,
    dist_join.run_on_datanodes,
    dist_join.send_rows
FROM PUBLIC;
