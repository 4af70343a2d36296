-- complain if script is sourced in psql, rather than via CREATE EXTENSION
\echo Use "CREATE EXTENSION dist_join CASCADE" or "ALTER EXTENSION dist_join UPDATE" to load this file. \quit

-- A server goes on running the library that it started with.
LOAD 'MODULE_PATHNAME';
DO $$
BEGIN
    IF current_setting('dist_join.library_version', true) IS DISTINCT FROM '1.1' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'this server is not running release 1.1 of dist_join',
            HINT = 'Restart it, so that it loads the library that was installed.';
    END IF;
END
$$;

/*
 * Schema dist_join has what the manual describes, and the names that dumps and
 * nodes of other releases refer to.  Every other function is in this one, and
 * may change in any release.
 */
CREATE SCHEMA dist_join_internal;

GRANT USAGE ON SCHEMA dist_join, dist_join_internal TO PUBLIC;
