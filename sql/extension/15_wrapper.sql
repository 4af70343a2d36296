-- The foreign-data wrapper that the datanodes' servers belong to.

CREATE FUNCTION dist_join_internal.wrapper_handler() RETURNS fdw_handler
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_wrapper_handler';

CREATE FOREIGN DATA WRAPPER dist_join
    HANDLER dist_join_internal.wrapper_handler VALIDATOR postgres_fdw_validator;

-- Gives a server to that wrapper, or back to postgres_fdw.
CREATE FUNCTION dist_join_internal.serve_server(server name, ours boolean) RETURNS void
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_serve_server';

