
-- Adding datanodes, and introducing them to each other.

CREATE FUNCTION dist_join_internal.parse_conninfo(conninfo text)
RETURNS TABLE (keyword text, value text)
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_parse_conninfo';

CREATE FUNCTION dist_join_internal.create_user_mapping(role name, server name, options text[])
RETURNS void
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_create_user_mapping';

CREATE FUNCTION dist_join_internal.reset_password(role name) RETURNS text
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_reset_password';

CREATE FUNCTION dist_join_internal.random_id() RETURNS text
LANGUAGE sql
RETURN left(encode(sha256(uuid_send(gen_random_uuid())), 'hex'), 16);

CREATE FUNCTION dist_join_internal.link_role(node_id text) RETURNS name
LANGUAGE sql IMMUTABLE
RETURN 'dist_join_link_' || node_id;

CREATE FUNCTION dist_join_internal.create_server(server name, conninfo text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    personal CONSTANT text[] := '{user, password, sslpassword}';
    -- For the waits that dist_join.node_timeout cannot end.
    defaults CONSTANT jsonb := '{"connect_timeout": 20, "keepalives_idle": 15,
                                 "keepalives_interval": 5, "keepalives_count": 3}';
BEGIN
    -- Some of these options count only once postgres_fdw has the server back.
    EXECUTE format(
        $sql$CREATE SERVER %I FOREIGN DATA WRAPPER postgres_fdw OPTIONS (%s
            async_capable 'true', fetch_size '10000', batch_size '1000',
            parallel_commit 'true' %s)$sql$,
        server,
        (SELECT string_agg(format('%I %L, ', keyword, chosen), '')
         FROM dist_join_internal.parse_conninfo(conninfo), coalesce(value, defaults ->> keyword) chosen
         WHERE chosen IS NOT NULL AND keyword <> ALL (personal)),
        CASE WHEN current_setting('server_version_num')::int >= 160000
            THEN $sql$, parallel_abort 'true'$sql$ END);
    PERFORM dist_join_internal.create_user_mapping(current_user, server, ARRAY(
        SELECT keyword || '=' || value
        FROM dist_join_internal.parse_conninfo(conninfo)
        WHERE value IS NOT NULL AND keyword = ANY (personal)));
END
$$;

-- As a member of the extension, an anchor is dropped with it and not dumped.
CREATE FUNCTION dist_join_internal.create_anchor(server name, node_id text)
RETURNS regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format(
        $sql$CREATE FOREIGN TABLE dist_join.%1$I (node_id text) SERVER %2$I
                 OPTIONS (schema_name 'dist_join', table_name 'identity_catalog');
             ALTER EXTENSION dist_join ADD FOREIGN TABLE dist_join.%1$I$sql$,
        'anchor_' || node_id, server);
    RETURN dist_join_internal.anchor(node_id);
END
$$;

/*
 * An advisory lock is seen by every session in one database of one running
 * server and nowhere else, whatever names lead there and wherever the data
 * directory was copied from.
 */
CREATE FUNCTION dist_join_internal.check_node_is_new(anchor regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key CONSTANT bigint := ('x' || dist_join_internal.random_id())::bit(64)::bigint;
    try_lock CONSTANT text := format('SELECT pg_try_advisory_xact_lock(%L::int8)', key);
    other regclass;
BEGIN
    PERFORM dist_join_internal.execute_on(anchor, try_lock);
    IF NOT pg_try_advisory_xact_lock(key) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('datanode "%s" is the coordinator itself',
                             dist_join_internal.server_of(anchor)),
            HINT = 'Name another server, or another database of this one.';
    END IF;
    FOREACH other IN ARRAY array_remove(dist_join_internal.anchors(), anchor) LOOP
        IF NOT dist_join_internal.execute_on(other, try_lock)::boolean THEN
            RAISE duplicate_object USING
                MESSAGE = format('datanode "%s" is the same database as datanode "%s"',
                                 dist_join_internal.server_of(anchor), dist_join_internal.server_of(other)),
                HINT = 'Each datanode needs a database of its own.';
        END IF;
    END LOOP;
END
$$;

CREATE FUNCTION dist_join_internal.require_same_library(anchor regclass) RETURNS void
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_require_same_library';

-- Nodes exchange raw datums and hash and sort for each other.
CREATE FUNCTION dist_join_internal.check_node_fits(anchor regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    node CONSTANT name := dist_join_internal.server_of(anchor);
    describe CONSTANT text := $sql$
        SELECT json_build_object(
            'PostgreSQL version', current_setting('server_version_num')::int / 10000,
            'encoding', getdatabaseencoding(),
            'collation', concat_ws(' ',
                CASE d ->> 'datlocprovider'
                    WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END,
                d ->> 'daticulocale', d ->> 'datlocale', d ->> 'daticurules',
                concat(datcollate, '/', datctype)),
            'collation version',
                coalesce(pg_database_collation_actual_version(oid), 'none'),
            'architecture', format('%s-byte alignment, float8 by %s, %s-endian',
                max_data_alignment,
                CASE WHEN float8_pass_by_value THEN 'value' ELSE 'reference' END,
                CASE hashtext('dist_join') WHEN 1878222835 THEN 'little' ELSE 'big' END))
        FROM pg_database, to_json(pg_database) d, pg_control_init()
        WHERE datname = current_database()$sql$;
    ours json;
    theirs json;
    property text;
BEGIN
    IF NOT dist_join_internal.execute_on(anchor, 'SHOW is_superuser')::boolean THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('the user on datanode "%s" is not a superuser', node),
            HINT = 'Connect as a superuser, who can install the extension and create roles there.';
    END IF;

    -- The version comes first, because an older server cannot describe itself.
    theirs := dist_join_internal.execute_on(anchor, $sql$SELECT json_build_object(
        'PostgreSQL version', current_setting('server_version_num')::int / 10000)$sql$);
    EXECUTE describe INTO ours;
    IF theirs ->> 'PostgreSQL version' = ours ->> 'PostgreSQL version' THEN
        theirs := dist_join_internal.execute_on(anchor, describe);
    END IF;
    FOR property IN SELECT json_object_keys(theirs) LOOP
        IF theirs ->> property <> ours ->> property THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('datanode "%s" has another %s than the coordinator',
                                 node, property),
                DETAIL = format('The datanode has %s, and the coordinator has %s.',
                                theirs ->> property, ours ->> property),
                HINT = 'Create every node''s database alike, on the same kind of system.';
        END IF;
    END LOOP;

    IF dist_join_internal.execute_on(anchor, 'SELECT pg_is_in_recovery()')::boolean THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('datanode "%s" is a standby', node),
            HINT = 'Name its primary.';
    END IF;
    IF dist_join_internal.execute_on(anchor,
        $sql$SELECT 1 FROM pg_settings WHERE name = 'dist_join.enabled'$sql$) IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('dist_join is not preloaded on datanode "%s"', node),
            HINT = 'Install dist_join there, add it to "shared_preload_libraries" and restart that server.';
    END IF;
    PERFORM dist_join_internal.require_same_library(anchor);
END
$$;

CREATE FUNCTION dist_join_internal.install_on(anchor regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ours CONSTANT text := dist_join_internal.schema_version();
    theirs CONSTANT text := dist_join_internal.execute_on(anchor, $sql$
        CREATE SCHEMA IF NOT EXISTS dist_join;
        CREATE EXTENSION IF NOT EXISTS postgres_fdw SCHEMA dist_join;
        CREATE EXTENSION IF NOT EXISTS dist_join;
        SELECT extversion FROM pg_extension WHERE extname = 'dist_join'$sql$);
BEGIN
    IF theirs <> ours THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('datanode "%s" has version %s of dist_join, and the coordinator has %s',
                             dist_join_internal.server_of(anchor), theirs, ours),
            HINT = 'Install the same release everywhere, and run ALTER EXTENSION dist_join UPDATE on that datanode.';
    END IF;
END
$$;

-- On a datanode: makes sure of the link role, and returns its new password.
CREATE FUNCTION dist_join_internal.prepare_link_role(node_id text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    link CONSTANT name := dist_join_internal.link_role(node_id);
    password CONSTANT text := dist_join_internal.create_login(link);
BEGIN
    EXECUTE format('GRANT EXECUTE ON FUNCTION dist_join.deliver(bytea) TO %I', link);
    RETURN password;
END
$$;

-- Those options of a foreign server that are libpq's.
CREATE FUNCTION dist_join_internal.link_options(server name) RETURNS jsonb
LANGUAGE sql STABLE
RETURN (SELECT coalesce(jsonb_object_agg(option_name, option_value), '{}')
        FROM pg_foreign_server, pg_options_to_table(srvoptions)
        WHERE srvname = server
          AND option_name IN (SELECT keyword FROM dist_join_internal.parse_conninfo('')));

-- Gives a datanode's link role a new password, and notes how to reach it.
CREATE FUNCTION dist_join_internal.store_link(node dist_join.node_catalog) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    anchor CONSTANT regclass := dist_join_internal.anchor(node.node_id);
    options jsonb;
BEGIN
    options := dist_join_internal.link_options(node.name) || jsonb_build_object(
        'dbname', dist_join_internal.execute_on(anchor, 'SELECT current_database()'),
        'user', dist_join_internal.link_role(node.node_id),
        'password', dist_join_internal.execute_on(anchor,
            format('SELECT dist_join_internal.prepare_link_role(%L)', node.node_id)));

    DELETE FROM dist_join.link_catalog WHERE node_id = node.node_id;
    INSERT INTO dist_join.link_catalog
    SELECT node.node_id,
           string_agg(format('%s=''%s''', key,
                             regexp_replace(value, E'([\\\\''])', E'\\\\\\1', 'g')), ' ')
    FROM jsonb_each_text(options);
END
$$;

-- The links travel as COPY data, which no log setting records.
CREATE FUNCTION dist_join_internal.publish_links() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM dist_join_internal.execute_on(dist_join_internal.anchors(), format(
        'DELETE FROM dist_join.link_catalog WHERE node_id = ANY (%L)',
        ARRAY(SELECT node_id FROM dist_join.link_catalog)));
    PERFORM dist_join_internal.send_rows('dist_join.link_catalog', dist_join_internal.anchors(),
                                key => 0::int2, is_new => false);
END
$$;

CREATE FUNCTION dist_join.refresh_links() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM dist_join_internal.begin_administration(changes_nodes => true);
    PERFORM dist_join_internal.require_datanodes();
    PERFORM dist_join_internal.store_link(node) FROM dist_join.node_catalog node;
    PERFORM dist_join_internal.publish_links();
END
$$;

CREATE FUNCTION dist_join.add_datanode(name text, conninfo text DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET dist_join.propagate_ddl = off SET quote_all_identifiers = off SET array_nulls = on AS $$
DECLARE
    server CONSTANT name := name;
    wrapper name;
    node dist_join.node_catalog;
    anchor regclass;
BEGIN
    IF coalesce(server, '') = '' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a datanode needs a name';
    END IF;
    PERFORM dist_join_internal.begin_administration(changes_nodes => true);
    IF EXISTS (SELECT FROM dist_join.node_catalog) THEN
        PERFORM dist_join_internal.require_datanodes();
    ELSE
        DELETE FROM dist_join.claim_catalog;
        DELETE FROM dist_join.object_catalog;
        INSERT INTO dist_join.claim_catalog VALUES (dist_join_internal.fingerprint());
    END IF;

    SELECT fdwname INTO wrapper
    FROM pg_foreign_server JOIN pg_foreign_data_wrapper w ON w.oid = srvfdw
    WHERE srvname = server;

    IF EXISTS (SELECT FROM dist_join.node_catalog n WHERE n.name = server) THEN
        RAISE duplicate_object USING
            MESSAGE = format('datanode "%s" already exists', server);
    ELSIF conninfo IS NOT NULL AND wrapper IS NOT NULL THEN
        RAISE duplicate_object USING
            MESSAGE = format('server "%s" already exists', server),
            HINT = 'Leave out the connection string to adopt it, or choose another name.';
    ELSIF conninfo IS NOT NULL THEN
        PERFORM dist_join_internal.create_server(server, conninfo);
    ELSIF wrapper IS NULL THEN
        RAISE undefined_object USING
            MESSAGE = format('server "%s" does not exist', server),
            HINT = 'Give a connection string to create it.';
    ELSIF wrapper NOT IN ('postgres_fdw', 'dist_join') THEN
        RAISE wrong_object_type USING
            MESSAGE = format('server "%s" does not use postgres_fdw', server);
    ELSIF EXISTS (SELECT FROM pg_foreign_table JOIN pg_class c ON c.oid = ftrelid
                  WHERE relnamespace = to_regnamespace('dist_join_shards')
                    AND dist_join_internal.server_of(ftrelid) = server) THEN
        RAISE WARNING USING
            MESSAGE = format('server "%s" has shards that this database did not distribute', server),
            DETAIL = 'From now on it can write to them.',
            HINT = 'If this is a copy of another database''s schema, they hold that database''s rows: call dist_join.remove_datanode().';
    END IF;

    PERFORM dist_join_internal.serve_server(server, ours => true);
    node := ROW((SELECT coalesce(max(position), 0) + 1 FROM dist_join.node_catalog),
                server, dist_join_internal.random_id(), conninfo IS NULL);
    anchor := dist_join_internal.create_anchor(server, node.node_id);
    PERFORM dist_join_internal.check_node_is_new(anchor);
    PERFORM dist_join_internal.check_node_fits(anchor);
    PERFORM dist_join_internal.warn_unless_atomic(anchor);
    PERFORM dist_join_internal.install_on(anchor);
    PERFORM dist_join_internal.execute_on(anchor, format(
        'INSERT INTO dist_join.identity_catalog VALUES (%L)', node.node_id));

    INSERT INTO dist_join.node_catalog VALUES (node.*);
    PERFORM dist_join_internal.store_link(node);
    PERFORM dist_join_internal.publish_links();

    -- Roles that can use the other datanodes, the objects and the copies come along.
    PERFORM dist_join_internal.map_role(role)
    FROM dist_join.node_catalog n, dist_join_internal.remote_roles(n.name)
    WHERE starts_with(remote, dist_join_internal.role_prefix(n.node_id));
    PERFORM dist_join_internal.resend_objects(ARRAY[anchor]);
    PERFORM dist_join_internal.create_copies(relid, ARRAY[anchor])
    FROM (SELECT relid FROM dist_join.table_catalog WHERE replicated ORDER BY relid) copied;
    PERFORM dist_join_internal.sync_access(NULL);

    -- Not a member of the extension, because the tables outlive it.
    IF to_regnamespace('dist_join_shards') IS NULL THEN
        CREATE SCHEMA dist_join_shards;
    END IF;
END
$$;
