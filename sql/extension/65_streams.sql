
-- The streams that are running.

-- On a datanode: what each backend has received on each of its streams.
CREATE FUNCTION dist_join_internal.local_streams()
RETURNS TABLE (pid integer, stream integer, rows bigint, bytes bigint)
LANGUAGE C AS 'MODULE_PATHNAME', 'dist_join_local_streams';

-- Each session shows its backends on the datanodes in pg_locks; see announce_session().
CREATE VIEW dist_join.streams AS
SELECT l.pid, s.stream, n.name AS datanode, s.pid AS datanode_pid, s.rows, s.bytes
FROM dist_join.node_catalog n
     JOIN pg_catalog.pg_foreign_server server ON srvname = n.name
     CROSS JOIN dist_join_internal.ask(dist_join_internal.anchor(node_id),
                              'SELECT json_agg(s) FROM dist_join_internal.local_streams() s')
     CROSS JOIN json_to_recordset(answer::json) s (pid integer, stream integer, rows bigint, bytes bigint)
     LEFT JOIN pg_catalog.pg_locks l
         ON (l.locktype, l.classid, l.objid) = ('userlock', server.oid, s.pid::oid)
        AND l.database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())
ORDER BY l.pid, s.stream, n.position;
