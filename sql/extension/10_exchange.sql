
-- What datanodes run for a coordinator and for each other.

-- Runs one command, with the caller's own privileges unless that is a superuser.
CREATE FUNCTION dist_join.serve(header bytea, task bytea, arguments bytea)
RETURNS bytea
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_serve';

-- For src/write/statements.c.
CREATE FUNCTION dist_join_internal.send_conflict(existing record) RETURNS boolean
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_send_conflict';

-- For WHERE CURRENT OF.
CREATE FUNCTION dist_join_internal.row_versions(rel regclass, ctid tid) RETURNS tid[]
LANGUAGE C STRICT STABLE AS 'MODULE_PATHNAME', 'dist_join_row_versions';

-- These two tell a coordinator of release 1.0 that it is behind.
CREATE FUNCTION dist_join.run_fragment(description bytea, request bytea)
RETURNS bytea
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_run_fragment';

CREATE FUNCTION dist_join.renew_snapshot() RETURNS void
LANGUAGE C AS 'MODULE_PATHNAME', 'dist_join_renew_snapshot';

-- Batches hold raw datums, so only the link role may deliver them.
CREATE FUNCTION dist_join.deliver(message bytea)
RETURNS void
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_deliver';

-- For src/catalog/ctid.c.
CREATE FUNCTION dist_join_internal.shift_ctid(ctid tid, shift integer) RETURNS tid
LANGUAGE C STRICT IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dist_join_shift_ctid';

-- An INSERT has a row for none of a table's range or list partitions.
CREATE FUNCTION dist_join_internal.no_partition(schema text, rel text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE check_violation USING SCHEMA = schema, TABLE = rel,
        MESSAGE = format('no partition of relation "%s" found for row', rel);
END
$$;
