
-- What datanodes run for a coordinator and for each other.

-- Runs one fragment with the caller's own privileges.
CREATE FUNCTION dist_join.run_fragment(description bytea, request bytea)
RETURNS bytea
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_run_fragment';

-- Batches hold raw datums, so only the link role may deliver them.
CREATE FUNCTION dist_join.deliver(message bytea)
RETURNS void
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_deliver';
