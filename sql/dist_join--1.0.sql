-- complain if script is sourced in psql, rather than via CREATE EXTENSION
\echo Use "CREATE EXTENSION dist_join CASCADE" to load this file. \quit

GRANT USAGE ON SCHEMA dist_join TO PUBLIC;

-- What the coordinator knows.  src/cluster/catalog.c reads these by position.

CREATE TABLE dist_join.node_catalog (
    position integer PRIMARY KEY,
    name name NOT NULL UNIQUE,          -- of the foreign server
    node_id text NOT NULL UNIQUE,
    adopted boolean NOT NULL            -- the server is not ours to drop
);

-- A table partitioned by range or list is here with each of its partitions.
CREATE TABLE dist_join.table_catalog (
    relid regclass PRIMARY KEY,
    replicated boolean NOT NULL,
    key name NOT NULL                   -- empty if replicated
);

-- Which database may write to the datanodes.  A dump leaves it out.
CREATE TABLE dist_join.claim_catalog (
    fingerprint text NOT NULL
);

-- How to reach each datanode as its link role; kept on every node.
CREATE TABLE dist_join.link_catalog (
    node_id text PRIMARY KEY,
    conninfo text NOT NULL
);

-- On a datanode: the node_id that its coordinator knows it by.
CREATE TABLE dist_join.identity_catalog (
    node_id text PRIMARY KEY
);

-- pg_dump would succeed without a word about the rows that it leaves out.
CREATE FUNCTION dist_join.may_dump(replicated boolean) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT replicated AND NOT current_setting('dist_join.dump_without_shards')::boolean THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'a dump of the coordinator lacks the rows of its distributed tables',
            HINT = 'Dump each datanode as well, and the coordinator with PGOPTIONS="-c dist_join.dump_without_shards=on".';
    END IF;
    RETURN true;
END
$$;

SELECT pg_catalog.pg_extension_config_dump('dist_join.node_catalog', '');
SELECT pg_catalog.pg_extension_config_dump('dist_join.table_catalog',
    'WHERE dist_join.may_dump(replicated)');
SELECT pg_catalog.pg_extension_config_dump('dist_join.identity_catalog', '');

GRANT SELECT ON dist_join.node_catalog, dist_join.table_catalog,
    dist_join.claim_catalog, dist_join.identity_catalog TO PUBLIC;

-- Neither default privileges nor pg_read_all_data may reveal the passwords.
ALTER TABLE dist_join.link_catalog ENABLE ROW LEVEL SECURITY;

CREATE FUNCTION dist_join.catalog_changed() RETURNS trigger
LANGUAGE C AS 'MODULE_PATHNAME', 'dist_join_catalog_changed';

CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE
ON dist_join.node_catalog EXECUTE FUNCTION dist_join.catalog_changed();
CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE
ON dist_join.table_catalog EXECUTE FUNCTION dist_join.catalog_changed();
CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE
ON dist_join.claim_catalog EXECUTE FUNCTION dist_join.catalog_changed();
ALTER TABLE dist_join.node_catalog ENABLE ALWAYS TRIGGER changed;
ALTER TABLE dist_join.table_catalog ENABLE ALWAYS TRIGGER changed;
ALTER TABLE dist_join.claim_catalog ENABLE ALWAYS TRIGGER changed;

CREATE FUNCTION dist_join.fingerprint() RETURNS text
LANGUAGE C STABLE AS 'MODULE_PATHNAME', 'dist_join_fingerprint';

CREATE FUNCTION dist_join.require_datanodes() RETURNS void
LANGUAGE C AS 'MODULE_PATHNAME', 'dist_join_require_datanodes';

-- The foreign table through which a datanode's sessions are borrowed.
CREATE FUNCTION dist_join.anchor(node_id text) RETURNS regclass
LANGUAGE sql STABLE
RETURN to_regclass('dist_join.anchor_' || node_id);

CREATE FUNCTION dist_join.anchors() RETURNS regclass[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT dist_join.anchor(node_id)
             FROM dist_join.node_catalog ORDER BY position);

CREATE FUNCTION dist_join.server_of(foreign_table regclass) RETURNS name
LANGUAGE sql STABLE
RETURN (SELECT srvname
        FROM pg_foreign_table JOIN pg_foreign_server s ON s.oid = ftserver
        WHERE ftrelid = foreign_table);

-- The foreign partitions of a table, if it is partitioned by hash.
CREATE FUNCTION dist_join.partitions_of(rel regclass)
RETURNS TABLE (partition regclass, modulus integer, remainder integer, server name)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT inhrelid, bound[1]::int, bound[2]::int, dist_join.server_of(inhrelid)
    FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid,
         regexp_match(pg_get_expr(relpartbound, 0),
                      '^FOR VALUES WITH [(]modulus ([0-9]+), remainder ([0-9]+)') bound
    WHERE inhparent = rel AND relkind = 'f' AND bound IS NOT NULL;
END;

-- Where a table's own shards or copies are; for shards, by remainder.
CREATE FUNCTION dist_join.anchors_of(rel regclass) RETURNS regclass[]
LANGUAGE sql STABLE
RETURN CASE
    WHEN (SELECT replicated FROM dist_join.table_catalog WHERE relid = rel)
    THEN dist_join.anchors()
    ELSE ARRAY(SELECT dist_join.anchor(node_id)
               FROM dist_join.partitions_of(rel) JOIN dist_join.node_catalog ON name = server
               ORDER BY remainder) END;

-- Runs SQL on several datanodes at once, and returns the first row of each.
CREATE FUNCTION dist_join.execute_on(anchors regclass[], sql text)
RETURNS text[]
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_execute_on';

CREATE FUNCTION dist_join.execute_on(anchor regclass, sql text) RETURNS text
LANGUAGE sql
RETURN (dist_join.execute_on(ARRAY[anchor], sql))[1];

-- The same in the session of the superuser who added the datanode.
CREATE FUNCTION dist_join.execute_as_admin(anchor regclass, sql text) RETURNS text
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_execute_as_admin';

-- The same in a session that has the rights of a table's owner.
CREATE FUNCTION dist_join.execute_as_owner(rel regclass, anchor regclass, sql text)
RETURNS void
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_execute_as_owner';

CREATE FUNCTION dist_join.run_on_datanodes(sql text)
RETURNS TABLE (datanode text, result text)
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_run_on_datanodes';

/*
 * Administration reads the catalogs after waiting for its locks, which takes
 * a new snapshot.  Changes to the set of datanodes exclude all other work.
 */
CREATE FUNCTION dist_join.begin_administration(changes_nodes boolean)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('transaction_isolation')
        IN ('repeatable read', 'serializable') THEN
        RAISE invalid_transaction_state USING
            MESSAGE = 'datanodes and their tables can be administered only in a READ COMMITTED transaction',
            HINT = 'Start it with BEGIN ISOLATION LEVEL READ COMMITTED.';
    END IF;
    IF changes_nodes THEN
        LOCK dist_join.node_catalog IN EXCLUSIVE MODE;
    ELSE
        LOCK dist_join.node_catalog IN ROW SHARE MODE;
    END IF;
END
$$;

CREATE FUNCTION dist_join.reserve_table(rel regclass) RETURNS void
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_reserve_table';

CREATE FUNCTION dist_join.lock_table(rel regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_class WHERE oid = rel AND relkind IN ('r', 'p')) THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is not a table', coalesce(rel::text, 'NULL'));
    END IF;
    EXECUTE format('LOCK %s', rel);
    PERFORM dist_join.reserve_table(rel);
END
$$;

CREATE FUNCTION dist_join.begin_administration_of(rel regclass) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    SELECT dist_join.begin_administration(changes_nodes => false);
    SELECT dist_join.require_datanodes();
    SELECT dist_join.lock_table(rel);
END;

-- What datanodes run for a coordinator and for each other.

-- Runs one fragment with the caller's own privileges.
CREATE FUNCTION dist_join.run_fragment(description bytea, request bytea)
RETURNS bytea
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_run_fragment';

-- Batches hold raw datums, so only the link role may deliver them.
CREATE FUNCTION dist_join.deliver(message bytea)
RETURNS void
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_deliver';
REVOKE ALL ON FUNCTION dist_join.deliver(bytea) FROM PUBLIC;

-- Adding datanodes, and introducing them to each other.

CREATE FUNCTION dist_join.parse_conninfo(conninfo text)
RETURNS TABLE (keyword text, value text)
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_parse_conninfo';

CREATE FUNCTION dist_join.create_user_mapping(role name, server name, options text[])
RETURNS void
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_create_user_mapping';

CREATE FUNCTION dist_join.reset_password(role name) RETURNS text
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_reset_password';

CREATE FUNCTION dist_join.random_id() RETURNS text
LANGUAGE sql
RETURN left(encode(sha256(uuid_send(gen_random_uuid())), 'hex'), 16);

CREATE FUNCTION dist_join.link_role(node_id text) RETURNS name
LANGUAGE sql IMMUTABLE
RETURN 'dist_join_link_' || node_id;

CREATE FUNCTION dist_join.create_server(server name, conninfo text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    personal CONSTANT text[] := '{user, password, sslpassword}';
    -- For the waits that dist_join.node_timeout cannot end.
    defaults CONSTANT jsonb := '{"connect_timeout": 20, "keepalives_idle": 15,
                                 "keepalives_interval": 5, "keepalives_count": 3}';
BEGIN
    EXECUTE format(
        $sql$CREATE SERVER %I FOREIGN DATA WRAPPER postgres_fdw OPTIONS (%s
            async_capable 'true', fetch_size '10000', batch_size '1000',
            parallel_commit 'true' %s)$sql$,
        server,
        (SELECT string_agg(format('%I %L, ', keyword, chosen), '')
         FROM dist_join.parse_conninfo(conninfo), coalesce(value, defaults ->> keyword) chosen
         WHERE chosen IS NOT NULL AND keyword <> ALL (personal)),
        CASE WHEN current_setting('server_version_num')::int >= 160000
            THEN $sql$, parallel_abort 'true'$sql$ END);
    PERFORM dist_join.create_user_mapping(current_user, server, ARRAY(
        SELECT keyword || '=' || value
        FROM dist_join.parse_conninfo(conninfo)
        WHERE value IS NOT NULL AND keyword = ANY (personal)));
END
$$;

-- As a member of the extension, an anchor is dropped with it and not dumped.
CREATE FUNCTION dist_join.create_anchor(server name, node_id text)
RETURNS regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format(
        $sql$CREATE FOREIGN TABLE dist_join.%1$I (node_id text) SERVER %2$I
                 OPTIONS (schema_name 'dist_join', table_name 'identity_catalog');
             ALTER EXTENSION dist_join ADD FOREIGN TABLE dist_join.%1$I$sql$,
        'anchor_' || node_id, server);
    RETURN dist_join.anchor(node_id);
END
$$;

/*
 * An advisory lock is seen by every session in one database of one running
 * server and nowhere else, whatever names lead there and wherever the data
 * directory was copied from.
 */
CREATE FUNCTION dist_join.check_node_is_new(anchor regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key CONSTANT bigint := ('x' || dist_join.random_id())::bit(64)::bigint;
    try_lock CONSTANT text := format('SELECT pg_try_advisory_xact_lock(%L::int8)', key);
    other regclass;
BEGIN
    PERFORM dist_join.execute_on(anchor, try_lock);
    IF NOT pg_try_advisory_xact_lock(key) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('datanode "%s" is the coordinator itself',
                             dist_join.server_of(anchor)),
            HINT = 'Name another server, or another database of this one.';
    END IF;
    FOREACH other IN ARRAY array_remove(dist_join.anchors(), anchor) LOOP
        IF NOT dist_join.execute_on(other, try_lock)::boolean THEN
            RAISE duplicate_object USING
                MESSAGE = format('datanode "%s" is the same database as datanode "%s"',
                                 dist_join.server_of(anchor), dist_join.server_of(other)),
                HINT = 'Each datanode needs a database of its own.';
        END IF;
    END LOOP;
END
$$;

-- Nodes exchange raw datums and hash and sort for each other.
CREATE FUNCTION dist_join.check_node_fits(anchor regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    node CONSTANT name := dist_join.server_of(anchor);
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
    IF NOT dist_join.execute_on(anchor, 'SHOW is_superuser')::boolean THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('the user on datanode "%s" is not a superuser', node),
            HINT = 'Connect as a superuser, who can install the extension and create roles there.';
    END IF;

    -- The version comes first, because an older server cannot describe itself.
    theirs := dist_join.execute_on(anchor, $sql$SELECT json_build_object(
        'PostgreSQL version', current_setting('server_version_num')::int / 10000)$sql$);
    EXECUTE describe INTO ours;
    IF theirs ->> 'PostgreSQL version' = ours ->> 'PostgreSQL version' THEN
        theirs := dist_join.execute_on(anchor, describe);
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

    IF dist_join.execute_on(anchor, 'SELECT pg_is_in_recovery()')::boolean THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('datanode "%s" is a standby', node),
            HINT = 'Name its primary.';
    END IF;
    IF dist_join.execute_on(anchor,
        $sql$SELECT 1 FROM pg_settings WHERE name = 'dist_join.enabled'$sql$) IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('dist_join is not preloaded on datanode "%s"', node),
            HINT = 'Install dist_join there, add it to "shared_preload_libraries" and restart that server.';
    END IF;
END
$$;

CREATE FUNCTION dist_join.install_on(anchor regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ours CONSTANT text := (SELECT extversion FROM pg_extension WHERE extname = 'dist_join');
    theirs CONSTANT text := dist_join.execute_on(anchor, $sql$
        CREATE SCHEMA IF NOT EXISTS dist_join;
        CREATE EXTENSION IF NOT EXISTS postgres_fdw SCHEMA dist_join;
        CREATE EXTENSION IF NOT EXISTS dist_join;
        SELECT extversion FROM pg_extension WHERE extname = 'dist_join'$sql$);
BEGIN
    IF theirs <> ours THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('datanode "%s" has version %s of dist_join, and the coordinator has %s',
                             dist_join.server_of(anchor), theirs, ours),
            HINT = 'Install the same release everywhere, and run ALTER EXTENSION dist_join UPDATE.';
    END IF;
END
$$;

-- On a datanode: makes sure of the link role, and returns its new password.
CREATE FUNCTION dist_join.prepare_link_role(node_id text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    link CONSTANT name := dist_join.link_role(node_id);
    password CONSTANT text := dist_join.create_login(link);
BEGIN
    EXECUTE format('GRANT EXECUTE ON FUNCTION dist_join.deliver(bytea) TO %I', link);
    RETURN password;
END
$$;

-- Those options of a foreign server that are libpq's.
CREATE FUNCTION dist_join.link_options(server name) RETURNS jsonb
LANGUAGE sql STABLE
RETURN (SELECT coalesce(jsonb_object_agg(option_name, option_value), '{}')
        FROM pg_foreign_server, pg_options_to_table(srvoptions)
        WHERE srvname = server
          AND option_name IN (SELECT keyword FROM dist_join.parse_conninfo('')));

-- Gives a datanode's link role a new password, and notes how to reach it.
CREATE FUNCTION dist_join.store_link(node dist_join.node_catalog) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    anchor CONSTANT regclass := dist_join.anchor(node.node_id);
    options jsonb;
BEGIN
    options := dist_join.link_options(node.name) || jsonb_build_object(
        'dbname', dist_join.execute_on(anchor, 'SELECT current_database()'),
        'user', dist_join.link_role(node.node_id),
        'password', dist_join.execute_on(anchor,
            format('SELECT dist_join.prepare_link_role(%L)', node.node_id)));

    DELETE FROM dist_join.link_catalog WHERE node_id = node.node_id;
    INSERT INTO dist_join.link_catalog
    SELECT node.node_id,
           string_agg(format('%s=''%s''', key,
                             regexp_replace(value, E'([\\\\''])', E'\\\\\\1', 'g')), ' ')
    FROM jsonb_each_text(options);
END
$$;

-- The links travel as COPY data, which no log setting records.
CREATE FUNCTION dist_join.publish_links() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM dist_join.execute_on(dist_join.anchors(), format(
        'DELETE FROM dist_join.link_catalog WHERE node_id = ANY (%L)',
        ARRAY(SELECT node_id FROM dist_join.link_catalog)));
    PERFORM dist_join.send_rows('dist_join.link_catalog', dist_join.anchors(),
                                key => 0::int2, is_new => false);
END
$$;

CREATE FUNCTION dist_join.refresh_links() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM dist_join.begin_administration(changes_nodes => true);
    PERFORM dist_join.require_datanodes();
    PERFORM dist_join.store_link(node) FROM dist_join.node_catalog node;
    PERFORM dist_join.publish_links();
END
$$;

CREATE FUNCTION dist_join.add_datanode(name text, conninfo text DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET dist_join.propagate_ddl = off AS $$
DECLARE
    server CONSTANT name := name;
    wrapper name;
    node dist_join.node_catalog;
    anchor regclass;
BEGIN
    IF coalesce(server, '') = '' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a datanode needs a name';
    END IF;
    PERFORM dist_join.begin_administration(changes_nodes => true);
    IF EXISTS (SELECT FROM dist_join.node_catalog) THEN
        PERFORM dist_join.require_datanodes();
    ELSE
        DELETE FROM dist_join.claim_catalog;
        INSERT INTO dist_join.claim_catalog VALUES (dist_join.fingerprint());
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
        PERFORM dist_join.create_server(server, conninfo);
    ELSIF wrapper IS NULL THEN
        RAISE undefined_object USING
            MESSAGE = format('server "%s" does not exist', server),
            HINT = 'Give a connection string to create it.';
    ELSIF wrapper <> 'postgres_fdw' THEN
        RAISE wrong_object_type USING
            MESSAGE = format('server "%s" does not use postgres_fdw', server);
    END IF;

    node := ROW((SELECT coalesce(max(position), 0) + 1 FROM dist_join.node_catalog),
                server, dist_join.random_id(), conninfo IS NULL);
    anchor := dist_join.create_anchor(server, node.node_id);
    PERFORM dist_join.check_node_is_new(anchor);
    PERFORM dist_join.check_node_fits(anchor);
    PERFORM dist_join.warn_unless_atomic(anchor);
    PERFORM dist_join.install_on(anchor);
    PERFORM dist_join.execute_on(anchor, format(
        'INSERT INTO dist_join.identity_catalog VALUES (%L)', node.node_id));

    INSERT INTO dist_join.node_catalog VALUES (node.*);
    PERFORM dist_join.store_link(node);
    PERFORM dist_join.publish_links();

    -- Roles that can use the other datanodes, and the copies, come along.
    PERFORM dist_join.map_role(role)
    FROM dist_join.node_catalog n, dist_join.remote_roles(n.name)
    WHERE starts_with(remote, dist_join.role_prefix(n.node_id));
    PERFORM dist_join.create_copies(relid, ARRAY[anchor])
    FROM (SELECT relid FROM dist_join.table_catalog WHERE replicated ORDER BY relid) copied;
    PERFORM dist_join.sync_access(NULL);

    -- Not a member of the extension, because the tables outlive it.
    IF to_regnamespace('dist_join_shards') IS NULL THEN
        CREATE SCHEMA dist_join_shards;
    END IF;
END
$$;

/*
 * What a table on a datanode consists of.  Creating it, altering it and
 * looking for drift all start from this one description.  Names come out
 * qualified and constants unambiguous, whatever the caller's settings.
 */

CREATE TYPE dist_join.part AS (
    kind text,
    id bigint,          -- an attnum or OID: what stays when it is renamed
    name name,
    definition text
);

CREATE FUNCTION dist_join.storage_name(storage "char") RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE storage WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL'
                    WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END;

-- Defaults and identities stay on the coordinator, which sends whole rows.
CREATE FUNCTION dist_join.describe_columns(rel regclass, as_copy boolean)
RETURNS SETOF dist_join.part
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
SET datestyle = ISO SET intervalstyle = postgres SET extra_float_digits = 3
AS $$
    SELECT kind, attnum::bigint, attname, definition
    FROM pg_attribute
         JOIN pg_type t ON t.oid = atttypid
         LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum),
         LATERAL (VALUES
            ('column', true, format_type(atttypid, atttypmod)
                || coalesce(' COLLATE ' || nullif(attcollation, typcollation)::regcollation, '')),
            ('generation', true, 'GENERATED ALWAYS AS (' || pg_get_expr(adbin, adrelid) || ') '
                || CASE attgenerated WHEN 's' THEN 'STORED' WHEN 'v' THEN 'VIRTUAL' END),
            ('not null', true, CASE WHEN attnotnull THEN 'NOT NULL' END),
            ('storage', false, dist_join.storage_name(nullif(attstorage, typstorage))),
            ('compression', false, CASE attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END),
            ('statistics', false, nullif(attstattarget, -1)::text)
         ) AS aspect (kind, in_copies, definition)
    WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped
      AND definition IS NOT NULL AND (in_copies OR NOT as_copy)
$$;

-- A shard enforces the constraints.  A copy need not: the coordinator does.
CREATE FUNCTION dist_join.describe(rel regclass, as_copy boolean)
RETURNS SETOF dist_join.part
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
SET datestyle = ISO SET intervalstyle = postgres SET extra_float_digits = 3
AS $$
    SELECT 'table', 0, relname, nspname::text COLLATE "default"
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE c.oid = rel
    UNION ALL
    SELECT * FROM dist_join.describe_columns(rel, as_copy)
    UNION ALL
    SELECT 'constraint', oid::bigint, conname, pg_get_constraintdef(oid)
    FROM pg_constraint
    WHERE conrelid = rel AND contype IN ('c', 'p', 'u') AND NOT as_copy
    UNION ALL
    SELECT 'constraint', 0, 'dist_join_bounds',
           format('CHECK (%s OR dist_join.leaves_partition())', bounds)
    FROM pg_get_partition_constraintdef(rel) bounds
    WHERE bounds IS NOT NULL
    UNION ALL
    SELECT CASE WHEN indisunique AND NOT as_copy THEN 'unique index' ELSE 'index' END,
           c.oid::bigint, relname,
           substr(pg_get_indexdef(c.oid), 1 + length(format('CREATE %sINDEX %I ON %s%s ',
               CASE WHEN indisunique THEN 'UNIQUE ' END, relname,
               CASE relkind WHEN 'I' THEN 'ONLY ' END, rel)))
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    WHERE indrelid = rel AND NOT indisexclusion AND (indisvalid OR relkind = 'I')
      AND (as_copy OR NOT EXISTS (
              SELECT FROM pg_constraint
              WHERE conrelid = rel AND conindid = c.oid AND contype IN ('p', 'u')))
$$;

CREATE FUNCTION dist_join.parts(rel regclass, as_copy boolean)
RETURNS dist_join.part[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT p FROM dist_join.describe(rel, as_copy) p ORDER BY p.id, p.kind);

CREATE FUNCTION dist_join.table_name(parts dist_join.part[]) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN (SELECT format('%I.%I', definition, name) FROM unnest(parts) WHERE kind = 'table');

CREATE FUNCTION dist_join.column_definition(parts dist_join.part[], attnum bigint)
RETURNS text
LANGUAGE sql IMMUTABLE
RETURN (SELECT format('%I %s', name, string_agg(definition, ' ' ORDER BY kind))
        FROM unnest(parts)
        WHERE id = attnum AND kind IN ('column', 'generation', 'not null')
        GROUP BY name);

CREATE FUNCTION dist_join.storage_options(rel regclass) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT string_agg(format('%s%I = %L', prefix, option_name, option_value), ', ')
        FROM pg_class heap, LATERAL (VALUES ('', heap.oid), ('toast.', reltoastrelid)) part (prefix, oid),
             pg_class c, pg_options_to_table(c.reloptions)
        WHERE heap.oid = rel AND c.oid = part.oid);

-- Adds to a table anything but a column.
CREATE FUNCTION dist_join.add_command(tab text, p dist_join.part) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN format(CASE p.kind
    WHEN 'constraint' THEN 'ALTER TABLE %s ADD CONSTRAINT %I %s'
    WHEN 'index' THEN 'CREATE INDEX %2$I ON %1$s %3$s'
    WHEN 'unique index' THEN 'CREATE UNIQUE INDEX %2$I ON %1$s %3$s'
    WHEN 'not null' THEN 'ALTER TABLE %s ALTER %I SET %s'
    WHEN 'storage' THEN 'ALTER TABLE %s ALTER %I SET STORAGE %s'
    WHEN 'compression' THEN 'ALTER TABLE %s ALTER %I SET COMPRESSION %s'
    WHEN 'statistics' THEN 'ALTER TABLE %s ALTER %I SET STATISTICS %s'
END, tab, p.name, p.definition);

-- On a datanode.  IF NOT EXISTS would ask for the right to create schemas.
CREATE FUNCTION dist_join.ensure_schema(schema name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = schema) THEN
        EXECUTE format('CREATE SCHEMA %I', schema);
    END IF;
END
$$;

/*
 * Sends each row to the datanode that its key hashes to; with key 0, to all.
 * Rows in a new table are frozen, so that older snapshots see them too.
 */
CREATE FUNCTION dist_join.send_rows(rel regclass, anchors regclass[], key int2, is_new boolean)
RETURNS bigint
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_send_rows';

-- Makes a plain table's shards, or with key 0 its copies.  Returns its rows.
CREATE FUNCTION dist_join.create_remote_tables(rel regclass, anchors regclass[], key int2)
RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts CONSTANT dist_join.part[] := dist_join.parts(rel, as_copy => key = 0);
    rows bigint;
BEGIN
    PERFORM dist_join.execute_on(anchors, format(
        'SELECT dist_join.ensure_schema(%L); CREATE TABLE %s (%s)%s; %s',
        (SELECT definition FROM unnest(parts) WHERE kind = 'table'),
        rel,
        (SELECT string_agg(dist_join.column_definition(parts, id), ', ' ORDER BY id)
         FROM unnest(parts) WHERE kind = 'column'),
        ' WITH (' || dist_join.storage_options(rel) || ')',
        (SELECT string_agg(dist_join.add_command(rel::text, p), '; ')
         FROM unnest(parts) p WHERE kind IN ('storage', 'compression', 'statistics'))));

    rows := dist_join.send_rows(rel, anchors, key, is_new => true);

    PERFORM dist_join.execute_on(anchors, dist_join.add_command(rel::text, p))
    FROM unnest(parts) p WHERE kind IN ('constraint', 'index', 'unique index');
    RETURN rows;
END
$$;

-- On a datanode: an UPDATE there cannot move a row to where it belongs.
CREATE FUNCTION dist_join.refuse_key_change() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE feature_not_supported USING
        MESSAGE = format('cannot change the distribution key of a row of table "%s"', TG_TABLE_NAME),
        HINT = 'Delete the row and insert it again, as in WITH moved AS (DELETE ... RETURNING *) INSERT ...';
END
$$;

CREATE FUNCTION dist_join.leaves_partition() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE check_violation USING
        MESSAGE = 'a row of a distributed table would lie outside the bounds of its partition',
        HINT = 'Delete the row and insert it again, as in WITH moved AS (DELETE ... RETURNING *) INSERT ...';
END
$$;

-- What keeps a table from being distributed or replicated.

-- A table, and its range or list partitions at any depth.
CREATE FUNCTION dist_join.tree(root regclass) RETURNS SETOF regclass
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT root
    UNION
    SELECT relid FROM pg_partition_tree(root) JOIN pg_class c ON c.oid = relid
    WHERE c.relnamespace IS DISTINCT FROM to_regnamespace('dist_join_shards');
END;

-- The topmost of a table and its ancestors that is ours.
CREATE FUNCTION dist_join.root_of(rel regclass) RETURNS regclass
LANGUAGE sql STABLE
RETURN coalesce((SELECT relid FROM pg_partition_ancestors(rel) WITH ORDINALITY
                 WHERE relid IN (SELECT relid FROM dist_join.table_catalog)
                 ORDER BY ordinality DESC LIMIT 1), rel);

CREATE FUNCTION dist_join.attnum(rel regclass, column_name name) RETURNS int2
LANGUAGE sql STABLE
RETURN (SELECT attnum FROM pg_attribute
        WHERE attrelid = rel AND attname = column_name AND attnum > 0);

CREATE FUNCTION dist_join.common_obstacles(rel regclass) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format(problem, rel)
    FROM pg_class c, LATERAL (VALUES
        (relpersistence = 't', '%s is temporary.'),
        (relpersistence = 'u', '%s is unlogged: make it logged.'),
        (reloftype <> 0, '%s is a typed table: use ALTER TABLE ... NOT OF.'),
        (relnamespace::regnamespace::text IN ('pg_catalog', 'information_schema', 'dist_join'),
         '%s belongs to the system.')
    ) AS rule (applies, problem)
    WHERE c.oid = rel AND applies
    UNION ALL
    SELECT format('%s inherits from %s: use ALTER TABLE ... NO INHERIT.',
                  inhrelid::regclass, inhparent::regclass)
    FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid
    WHERE rel IN (inhrelid, inhparent) AND NOT relispartition
$$;

CREATE FUNCTION dist_join.replication_obstacles(rel regclass) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join.common_obstacles(rel)
    UNION ALL
    SELECT format('%s is %s: only a plain table can be replicated.', rel,
                  CASE WHEN relispartition THEN 'a partition' ELSE 'partitioned' END)
    FROM pg_class WHERE oid = rel AND (relispartition OR relkind = 'p')
$$;

CREATE FUNCTION dist_join.key_obstacles(rel regclass, key name) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('Unique key %s does not include column %I: add that, drop the key, or distribute by another column.',
                  indexrelid::regclass, key)
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    WHERE indrelid = rel AND indisunique AND NOT relispartition
      AND NOT EXISTS (
          SELECT FROM pg_attribute, generate_series(0, indnkeyatts - 1) i
          WHERE attrelid = rel AND attname = key
            AND indkey[i] = attnum AND indcollation[i] = attcollation)
$$;

-- Those of one table of a tree.
CREATE FUNCTION dist_join.sharding_obstacles(rel regclass, key name) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join.common_obstacles(rel)
    UNION ALL
    SELECT format(problem, rel)
    FROM pg_class c LEFT JOIN pg_partitioned_table ON partrelid = c.oid
         LEFT JOIN dist_join.table_catalog known ON relid = c.oid, LATERAL (VALUES
        (relkind = 'f', '%s is a foreign table: detach it.'),
        (partstrat = 'h' AND relid IS NULL,
         '%s is partitioned by hash: only range and list partitions can be distributed.'),
        (replicated, '%s is replicated: undistribute it.'),
        (NOT replicated AND known.key <> sharding_obstacles.key,
         '%s is distributed by another key: undistribute it.'),
        (relkind = 'r' AND relam <> (SELECT oid FROM pg_am WHERE amname = 'heap'),
         '%s has an access method of its own: set it to heap.'),
        (relreplident = 'i', '%s has an index as its replica identity: set that to DEFAULT.')
    ) AS rule (applies, problem)
    WHERE c.oid = rel AND applies
    UNION ALL
    SELECT format(problem, conname, conrelid::regclass)
    FROM pg_constraint, LATERAL (VALUES
        (contype = 'f', 'Foreign key %I of %s cannot be enforced across nodes: drop it.'),
        (contype = 'x', 'Exclusion constraint %I of %s cannot be enforced across nodes: drop it.'),
        (contype = 't', 'Constraint trigger %I of %s cannot fire for a shard: make it an ordinary trigger.'),
        (contype IN ('c', 'n') AND connoinherit, 'Constraint %I of %s is NO INHERIT: create it without that.'),
        (contype IN ('p', 'u') AND condeferred,
         'Constraint %I of %s is INITIALLY DEFERRED: create it without that.')
    ) AS rule (applies, problem)
    WHERE rel IN (conrelid, confrelid) AND conparentid = 0 AND applies
    UNION ALL
    SELECT dist_join.key_obstacles(rel, key)
    UNION ALL
    SELECT format('Index %s is invalid: drop or reindex it.', indexrelid::regclass)
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    WHERE indrelid = rel AND relkind = 'i' AND NOT indisvalid
    UNION ALL
    SELECT format('Trigger %I of %s has transition tables: make it a row trigger without them.', tgname, rel)
    FROM pg_trigger
    WHERE tgrelid = rel AND num_nonnulls(tgoldtable, tgnewtable) > 0
    UNION ALL
    SELECT format('Publication %I would miss the changes to %s: take the table out of it.', pubname, rel)
    FROM pg_publication p
    WHERE puballtables
       OR p.oid IN (SELECT prpubid FROM pg_publication_rel WHERE prrelid = rel)
       OR p.oid IN (SELECT pnpubid FROM pg_publication_namespace, pg_class c
                    WHERE c.oid = rel AND pnnspid = relnamespace)
    UNION ALL
    SELECT format('A subscription cannot write to the shards of %s: take the table out of it.', rel)
    FROM pg_subscription_rel WHERE srrelid = rel
    UNION ALL
    SELECT DISTINCT format('%s reads ONLY %s, which would be empty: leave out ONLY.', ev_class::regclass, rel)
    FROM pg_depend JOIN pg_rewrite r ON r.oid = objid AND classid = 'pg_rewrite'::regclass
    WHERE (refclassid, refobjid) = ('pg_class'::regclass, rel)
      AND position(format('ONLY %s ', rel) IN translate(pg_get_ruledef(r.oid), E'\n;)', '   ')) > 0
$$;

CREATE FUNCTION dist_join.distribution_obstacles(root regclass, key name) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join.sharding_obstacles(rel, key) FROM dist_join.tree(root) rel
    UNION
    SELECT format('%s is a partition of %s, which is not distributed: distribute the whole table.',
                  root, pg_partition_root(root))
    WHERE pg_partition_root(root) <> root
$$;

-- The users' own objects that a table on a datanode needs, each with a test.
CREATE FUNCTION dist_join.prerequisites(rel regclass, as_copy boolean)
RETURNS TABLE (object text, test text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH user_of (class, id) AS (
        SELECT 'pg_class'::regclass, rel::oid
        UNION ALL
        SELECT 'pg_class', indexrelid FROM pg_index WHERE indrelid = rel AND NOT indisexclusion
        UNION ALL
        SELECT 'pg_constraint', oid FROM pg_constraint
        WHERE conrelid = rel AND contype = 'c' AND NOT as_copy
        UNION ALL
        SELECT 'pg_attrdef', d.oid
        FROM pg_attrdef d JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
        WHERE adrelid = rel AND attgenerated <> '')
    SELECT DISTINCT format('%s %s', type, identity), format(
        'EXISTS (SELECT FROM %s WHERE oid >= 16384 AND (pg_identify_object(tableoid, oid, 0)).identity = %L)',
        refclassid::regclass, identity)
    FROM user_of JOIN pg_depend ON (classid, objid) = (class, id),
         pg_identify_object(refclassid, refobjid, 0)
    WHERE refclassid::regclass::text IN
              ('pg_type', 'pg_collation', 'pg_proc', 'pg_operator', 'pg_opclass', 'pg_ts_config')
      AND refobjid >= 16384     -- FirstNormalObjectId: the rest come with initdb
$$;

-- What the datanodes lack, or have already, for a table that is to come.
CREATE FUNCTION dist_join.remote_obstacles(rel regclass, anchors regclass[], as_copy boolean)
RETURNS SETOF text
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH rule (problem, remedy, test) AS (
        SELECT format('The %s is missing', object),
               'create it there, or with dist_join.run_on_datanodes()', test
        FROM dist_join.prerequisites(rel, as_copy)
        UNION ALL
        SELECT format('A relation %s exists already', c.oid::regclass), 'drop or rename it there',
               format('NOT EXISTS (SELECT FROM pg_class, pg_namespace n
                                   WHERE n.oid = relnamespace AND (nspname, relname) = (%L, %L))',
                      nspname, relname)
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE c.oid = rel OR c.oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = rel))
    SELECT format('%s on %s: %s.', problem,
                  string_agg(dist_join.server_of(anchor), ', ' ORDER BY place), remedy)
    FROM rule, unnest(anchors, dist_join.execute_on(anchors, 'SELECT ' || test))
             WITH ORDINALITY AS node (anchor, passed, place)
    WHERE NOT passed::boolean
    GROUP BY problem, remedy
$$;

CREATE FUNCTION dist_join.refuse(action text, rel regclass, obstacles text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF cardinality(obstacles) > 0 THEN
        RAISE feature_not_supported USING
            MESSAGE = format('cannot %s table %s', action, rel),
            DETAIL = (SELECT string_agg(DISTINCT o COLLATE "C", E'\n' ORDER BY o COLLATE "C")
                      FROM unnest(obstacles) o);
    END IF;
END
$$;

-- Roles on the datanodes, with the rights that they have on the coordinator.

-- Whom each role is on a datanode, by its own user mapping or PUBLIC's.
CREATE FUNCTION dist_join.remote_roles(server name)
RETURNS TABLE (role oid, remote name)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT DISTINCT ON (r.oid) r.oid,
           coalesce((SELECT option_value::name FROM pg_options_to_table(umoptions)
                     WHERE option_name = 'user'), rolname)
    FROM pg_foreign_server s
         JOIN pg_user_mapping ON umserver = s.oid
         JOIN pg_roles r ON umuser IN (r.oid, 0)
    WHERE srvname = server AND rolname !~ '^pg_'
    ORDER BY r.oid, umuser DESC
$$;

-- For src/commands/policy.c.  It is volatile so that it is not called early.
CREATE FUNCTION dist_join.violate_policy(table_name text, policy text) RETURNS boolean
LANGUAGE C AS 'MODULE_PATHNAME', 'dist_join_violate_policy';

-- How the names of the roles that we create on a datanode begin.
CREATE FUNCTION dist_join.role_prefix(node_id text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN 'dist_join_' || node_id || '_';

/*
 * The rights that let postgres_fdw do what a role may do.  It names every
 * column in an INSERT, finds the rows of an UPDATE or DELETE by locking and
 * reading their ctid, and reads the columns that policies look at.
 */
CREATE FUNCTION dist_join.needed_privileges(role oid, rel regclass, as_copy boolean)
RETURNS TABLE (privilege text, column_name name)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH path (rel) AS (SELECT rel UNION SELECT pg_partition_ancestors(rel)),
    held (privilege, column_name) AS (
        SELECT privilege, NULL::name
        FROM path, unnest('{SELECT, UPDATE, DELETE, TRUNCATE}'::text[]) privilege
        WHERE has_table_privilege(role, path.rel, privilege)
        UNION
        SELECT 'INSERT', NULL FROM path WHERE has_any_column_privilege(role, path.rel, 'INSERT')
        UNION
        SELECT privilege, attname
        FROM path JOIN pg_attribute ON attrelid = path.rel,
             unnest('{SELECT, UPDATE}'::text[]) privilege
        WHERE attnum > 0 AND NOT attisdropped
          AND has_column_privilege(role, path.rel, attnum, privilege)
          AND NOT has_table_privilege(role, path.rel, privilege))
    SELECT * FROM held WHERE privilege = 'SELECT' OR NOT as_copy
    UNION
    SELECT needed, 'ctid' FROM held, unnest('{SELECT, UPDATE}'::text[]) needed
    WHERE privilege IN ('UPDATE', 'DELETE') AND NOT as_copy
      AND NOT EXISTS (SELECT FROM held WHERE privilege = needed AND column_name IS NULL)
    UNION
    SELECT 'SELECT', attname
    FROM path JOIN pg_depend ON (refclassid, refobjid) = ('pg_class'::regclass, path.rel)
         JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
    WHERE classid = 'pg_policy'::regclass AND EXISTS (TABLE held)
      AND NOT EXISTS (SELECT FROM held WHERE privilege = 'SELECT' AND column_name IS NULL)
    UNION
    SELECT 'UPDATE', attname FROM held, pg_attribute
    WHERE privilege = 'UPDATE' AND column_name IS NOT NULL AND NOT as_copy
      AND attrelid = rel AND attgenerated <> '' AND NOT attisdropped
$$;

-- On a datanode: lets a table's owner add partitions and indexes, and grant.
CREATE FUNCTION dist_join.open_schema(schema name, owner name, may_create boolean) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM dist_join.ensure_schema(schema);
    IF NOT has_schema_privilege(owner, schema, 'USAGE WITH GRANT OPTION') THEN
        EXECUTE format('GRANT USAGE ON SCHEMA %I TO %I WITH GRANT OPTION', schema, owner);
    END IF;
    IF may_create AND NOT has_schema_privilege(owner, schema, 'CREATE WITH GRANT OPTION') THEN
        EXECUTE format('GRANT CREATE ON SCHEMA %I TO %I WITH GRANT OPTION', schema, owner);
    END IF;
END
$$;

/*
 * On a datanode: makes a table's rights as "wanted" says.  Those of roles that
 * the coordinator does not use are left alone.
 */
CREATE FUNCTION dist_join.apply_privileges(rel regclass, wanted jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    schema CONSTANT regnamespace := (SELECT relnamespace FROM pg_class WHERE oid = rel);
    owner CONSTANT regrole := to_regrole(quote_ident(wanted ->> 'owner'));
    command text;
BEGIN
    IF owner <> (SELECT relowner FROM pg_class WHERE oid = rel) THEN
        EXECUTE format('ALTER TABLE %s OWNER TO %s', rel, owner);
    END IF;

    FOR command IN
        WITH ours AS (
            SELECT r.oid, rolname FROM pg_roles r, pg_class c
            WHERE c.oid = rel AND r.oid <> relowner AND NOT rolsuper
              AND (wanted -> 'roles' ? rolname OR starts_with(rolname, wanted ->> 'prefix'))),
        want AS (
            SELECT ours.oid, g ->> 1 AS privilege, g ->> 2 AS column_name
            FROM jsonb_array_elements(wanted -> 'grants') g JOIN ours ON rolname = g ->> 0),
        have AS (
            SELECT grantee AS oid, privilege_type, attname::text COLLATE "default"
            FROM (SELECT NULL::name, relacl FROM pg_class WHERE oid = rel
                  UNION ALL
                  SELECT attname, attacl FROM pg_attribute
                  WHERE attrelid = rel AND NOT attisdropped) acl (attname, items),
                 aclexplode(items)
            WHERE grantee IN (SELECT oid FROM ours)),
        stale AS (
            SELECT DISTINCT oid
            FROM ((TABLE want EXCEPT TABLE have) UNION (TABLE have EXCEPT TABLE want)) differing)
        SELECT format('REVOKE ALL ON %s FROM %s;', rel, stale.oid::regrole)
            || coalesce(string_agg(format('GRANT %s %s ON %s TO %s;', privilege,
                   '(' || quote_ident(column_name) || ')', rel, want.oid::regrole), '')
                   FILTER (WHERE want.oid IS NOT NULL), '')
        FROM stale LEFT JOIN want USING (oid)
        GROUP BY stale.oid
        UNION ALL
        SELECT DISTINCT format('GRANT USAGE ON SCHEMA %s TO %s', schema, oid::regrole)
        FROM want WHERE NOT has_schema_privilege(oid, schema, 'USAGE')
    LOOP
        EXECUTE command;
    END LOOP;
END
$$;

-- On a datanode: makes our roles members of each other as listed, and no more.
CREATE FUNCTION dist_join.apply_memberships(prefix text, wanted jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    command text;
BEGIN
    FOR command IN
        WITH ours AS (SELECT oid, rolname FROM pg_roles WHERE starts_with(rolname, prefix)),
        want AS (SELECT o.oid AS roleid, m.oid AS member
                 FROM jsonb_array_elements(wanted) pair
                      JOIN ours o ON o.rolname = pair ->> 0 JOIN ours m ON m.rolname = pair ->> 1),
        have AS (SELECT roleid, member FROM pg_auth_members
                 WHERE roleid IN (SELECT oid FROM ours) AND member IN (SELECT oid FROM ours))
        SELECT format('REVOKE %s FROM %s', roleid::regrole, member::regrole)
        FROM (TABLE have EXCEPT TABLE want) stale
        UNION ALL
        SELECT format('GRANT %s TO %s', roleid::regrole, member::regrole)
        FROM (TABLE want EXCEPT TABLE have) missing
    LOOP
        EXECUTE command;
    END LOOP;
END
$$;

-- On a datanode: creates a role, and returns its password.
CREATE FUNCTION dist_join.create_login(role name) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = role) THEN
        EXECUTE format('CREATE ROLE %I LOGIN', role);
    END IF;
    IF NOT has_database_privilege(role, current_database(), 'CONNECT') THEN
        EXECUTE format('GRANT CONNECT ON DATABASE %I TO %I', current_database(), role);
    END IF;
    RETURN dist_join.reset_password(role);
END
$$;

/*
 * Gives a role a user mapping where it has none.  Its counterpart has a name
 * of its own, so that no password of an existing role is needed or changed.
 */
CREATE FUNCTION dist_join.map_role(role regrole) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    local_name CONSTANT name := pg_get_userbyid(role);
    node dist_join.node_catalog;
    remote name;
BEGIN
    FOR node IN
        SELECT * FROM dist_join.node_catalog n
        WHERE NOT EXISTS (SELECT FROM pg_user_mappings
                          WHERE srvname = n.name AND umuser IN (role, 0))
    LOOP
        remote := dist_join.role_prefix(node.node_id)
            || left(dist_join.random_id(), 6) || '_' || local_name;
        PERFORM dist_join.create_user_mapping(local_name, node.name, ARRAY[
            'user=' || remote,
            'password_required=false',
            'password=' || dist_join.execute_as_admin(dist_join.anchor(node.node_id),
                format('SELECT dist_join.create_login(%L)', remote))]);
    END LOOP;
    RETURN FOUND;
END
$$;

-- Whoever has the rights of a table's owner has them on the shards as well.
CREATE FUNCTION dist_join.sync_roles() RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join.execute_as_admin(dist_join.anchor(node_id), format(
        'SELECT dist_join.apply_memberships(%L, %L); %s',
        dist_join.role_prefix(node_id),
        (SELECT coalesce(jsonb_agg(jsonb_build_array(o.remote, m.remote)), '[]')
         FROM dist_join.remote_roles(name) o, dist_join.remote_roles(name) m
         WHERE o.role <> m.role AND pg_has_role(m.role, o.role, 'USAGE')
           AND m.role NOT IN (SELECT oid FROM pg_roles WHERE rolsuper)),
        (SELECT string_agg(format(
             $sql$SELECT dist_join.set_superuser(%L, %L)$sql$, remote, rolsuper), ';')
         FROM dist_join.remote_roles(name) JOIN pg_roles r ON r.oid = role
         WHERE starts_with(remote, dist_join.role_prefix(node_id)))))
    FROM dist_join.node_catalog n
    WHERE EXISTS (SELECT FROM dist_join.remote_roles(name)
                  WHERE starts_with(remote, dist_join.role_prefix(node_id)))
$$;

-- On a datanode.
CREATE FUNCTION dist_join.set_superuser(role name, super boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_roles WHERE rolname = role AND rolsuper <> super) THEN
        EXECUTE format('ALTER ROLE %I %sSUPERUSER', role, CASE WHEN NOT super THEN 'NO' END);
    END IF;
END
$$;

-- Gives the shards or copies of one table its owner and privileges.
CREATE FUNCTION dist_join.sync_privileges(rel regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    class CONSTANT pg_class := (SELECT c FROM pg_class c WHERE oid = rel);
    as_copy CONSTANT boolean := (SELECT replicated FROM dist_join.table_catalog WHERE relid = rel);
    anchors CONSTANT regclass[] := dist_join.anchors_of(rel);
BEGIN
    -- A table partitioned by range or list has no shards, but may get some.
    PERFORM dist_join.execute_as_owner(rel, dist_join.anchor(node_id), format(
        'SELECT dist_join.open_schema(%L, %L, %L)', nspname, remote,
        has_schema_privilege(role, n.oid, 'CREATE')))
    FROM dist_join.node_catalog, dist_join.remote_roles(name), pg_namespace n
    WHERE role = class.relowner AND n.oid = class.relnamespace
      AND (cardinality(anchors) = 0 OR dist_join.anchor(node_id) = ANY (anchors))
      AND role NOT IN (SELECT oid FROM pg_roles WHERE rolsuper);

    PERFORM dist_join.execute_as_owner(rel, dist_join.anchor(node_id), format(
        'SELECT dist_join.apply_privileges(%L, %L)', rel, jsonb_build_object(
            'prefix', dist_join.role_prefix(node_id),
            'owner', (SELECT remote FROM dist_join.remote_roles(name) WHERE role = class.relowner),
            'roles', ARRAY(SELECT remote FROM dist_join.remote_roles(name)),
            'grants', ARRAY(
                SELECT DISTINCT jsonb_build_array(remote, privilege, column_name)
                FROM dist_join.remote_roles(name), dist_join.needed_privileges(role, rel, as_copy)))))
    FROM dist_join.node_catalog
    WHERE dist_join.anchor(node_id) = ANY (anchors);
END
$$;

-- For some tables and their partitions, or with NULL for all tables.
CREATE FUNCTION dist_join.sync_access(tables regclass[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    affected CONSTANT regclass[] := ARRAY(
        SELECT relid FROM dist_join.table_catalog
        WHERE tables IS NULL OR relid IN (SELECT dist_join.tree(t) FROM unnest(tables) t)
        ORDER BY relid);
BEGIN
    PERFORM dist_join.map_role(relowner) FROM pg_class
    WHERE oid = ANY (affected) AND pg_get_userbyid(relowner) !~ '^pg_';
    PERFORM dist_join.sync_roles();
    PERFORM dist_join.sync_privileges(rel) FROM unnest(affected) rel;
END
$$;

CREATE FUNCTION dist_join.grant_access(role regrole) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM dist_join.begin_administration(changes_nodes => false);
    PERFORM dist_join.require_datanodes();
    PERFORM dist_join.map_role(role);
    PERFORM dist_join.sync_access(NULL);
END
$$;

-- Takes away the user mappings and roles that grant_access() made on a node.
CREATE FUNCTION dist_join.unmap_roles(node dist_join.node_catalog, roles oid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    mapping record;
BEGIN
    FOR mapping IN
        SELECT * FROM dist_join.remote_roles(node.name)
        WHERE role = ANY (roles) AND starts_with(remote, dist_join.role_prefix(node.node_id))
    LOOP
        PERFORM dist_join.execute_as_admin(dist_join.anchor(node.node_id), format(
            'REASSIGN OWNED BY %1$I TO CURRENT_USER; DROP OWNED BY %1$I; DROP ROLE %1$I',
            mapping.remote));
        EXECUTE format('DROP USER MAPPING FOR %s SERVER %I', mapping.role::regrole, node.name);
    END LOOP;
END
$$;

CREATE FUNCTION dist_join.revoke_access(role regrole) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
SET dist_join.propagate_ddl = off AS $$
DECLARE
    owned CONSTANT regclass := (
        SELECT relid FROM dist_join.table_catalog JOIN pg_class ON oid = relid
        WHERE relowner = role ORDER BY relid LIMIT 1);
BEGIN
    PERFORM dist_join.begin_administration(changes_nodes => false);
    PERFORM dist_join.require_datanodes();
    IF owned IS NOT NULL THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('role %s needs its access, because it owns table %s', role, owned),
            HINT = 'Give the table another owner first.';
    END IF;
    PERFORM dist_join.unmap_roles(node, ARRAY[role::oid]) FROM dist_join.node_catalog node;
END
$$;

-- Spreading a table over the datanodes.

CREATE FUNCTION dist_join.is_hashable(type regtype) RETURNS boolean
LANGUAGE C STRICT STABLE AS 'MODULE_PATHNAME', 'dist_join_is_hashable';

CREATE FUNCTION dist_join.make_partitioned(rel regclass, key int2) RETURNS void
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_make_partitioned';

-- The first column of the primary key, or else of the table.
CREATE FUNCTION dist_join.default_key(rel regclass) RETURNS name
LANGUAGE sql STABLE
RETURN (SELECT attname
        FROM pg_attribute LEFT JOIN pg_index ON indrelid = rel AND indisprimary
        WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped
        ORDER BY attnum IS DISTINCT FROM indkey[0], attnum LIMIT 1);

CREATE FUNCTION dist_join.check_key(rel regclass, key name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    col pg_attribute;
BEGIN
    IF key IS NULL THEN
        RAISE invalid_table_definition USING
            MESSAGE = format('table %s has no column to distribute it by', rel);
    END IF;
    SELECT * INTO col FROM pg_attribute
    WHERE attrelid = rel AND attnum = dist_join.attnum(rel, key);

    IF NOT FOUND THEN
        RAISE undefined_column USING
            MESSAGE = format('column "%s" of table %s does not exist', key, rel),
            HINT = 'Name one column, in its exact case and without double quotes.';
    ELSIF NOT dist_join.is_hashable(col.atttypid) THEN
        RAISE undefined_object USING
            MESSAGE = format('cannot distribute by column "%s", because type %s has no hash function',
                             key, col.atttypid::regtype),
            HINT = 'Choose another column.';
    ELSIF col.attgenerated <> '' THEN
        RAISE invalid_table_definition USING
            MESSAGE = format('cannot distribute by generated column "%s"', key),
            HINT = 'Choose another column.';
    END IF;
END
$$;

/*
 * PostgreSQL gives no foreign partition to a table with a unique index, so the
 * indexes pass for ordinary ones meanwhile.  They are truthful all the same:
 * each includes the distribution column, and the shards enforce it.
 */
CREATE FUNCTION dist_join.create_partitions(rel regclass, anchors regclass[])
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    keys CONSTANT oid[] := ARRAY(SELECT indexrelid FROM pg_index
                                 WHERE indrelid = rel AND indisunique);
    class pg_class;
    server name;
    partition name;
    suffix text;
BEGIN
    SELECT * INTO class FROM pg_class WHERE oid = rel;
    UPDATE pg_index SET indisunique = false WHERE indexrelid = ANY (keys);

    FOR i IN 1 .. cardinality(anchors) LOOP
        server := dist_join.server_of(anchors[i]);
        partition := class.relname || '_' || server;
        WHILE to_regclass(format('dist_join_shards.%I', partition)) IS NOT NULL LOOP
            suffix := coalesce(suffix::int + 1, 1);
            partition := suffix || '_' || class.relname || '_' || server;
        END LOOP;
        EXECUTE format(
            'CREATE FOREIGN TABLE dist_join_shards.%1$I PARTITION OF %2$s
                 FOR VALUES WITH (MODULUS %3$s, REMAINDER %4$s)
                 SERVER %5$I OPTIONS (schema_name %6$L, table_name %7$L);
             ALTER FOREIGN TABLE dist_join_shards.%1$I OWNER TO %8$s',
            partition, rel, cardinality(anchors), i - 1, server,
            (SELECT nspname FROM pg_namespace WHERE oid = class.relnamespace),
            class.relname, class.relowner::regrole);
    END LOOP;

    UPDATE pg_index SET indisunique = true WHERE indexrelid = ANY (keys);
END
$$;

-- Those of a whole tree.  The shards stay.
CREATE FUNCTION dist_join.drop_partitions(root regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shard regclass;
BEGIN
    PERFORM dist_join.lock_table(root);
    FOR shard IN SELECT partition FROM dist_join.tree(root) rel, dist_join.partitions_of(rel) LOOP
        EXECUTE format('DROP FOREIGN TABLE %s', shard);
    END LOOP;
END
$$;

-- Moves a plain table to shards, and returns how many rows it had.
CREATE FUNCTION dist_join.create_shards(rel regclass, key name, anchors regclass[])
RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    attnum CONSTANT int2 := dist_join.attnum(rel, key);
    rows CONSTANT bigint := dist_join.create_remote_tables(rel, anchors, attnum);
BEGIN
    PERFORM dist_join.execute_on(anchors, format($sql$
        CREATE TRIGGER dist_join_key AFTER UPDATE OF %2$I ON %1$s FOR EACH ROW
            WHEN (NOT record_image_eq(ROW(OLD.%2$I), ROW(NEW.%2$I)))
            EXECUTE FUNCTION dist_join.refuse_key_change();
        ALTER TABLE %1$s ENABLE ALWAYS TRIGGER dist_join_key$sql$, rel, key));

    -- What describes storage has no meaning for a partitioned table.
    UPDATE pg_class SET reloptions = NULL WHERE oid = rel;
    UPDATE pg_index SET indisclustered = false WHERE indrelid = rel;

    PERFORM dist_join.make_partitioned(rel, attnum);
    PERFORM dist_join.create_partitions(rel, anchors);
    RETURN rows;
END
$$;

-- Distributes those tables of a tree that are not distributed yet.
CREATE FUNCTION dist_join.distribute_tree(root regclass, key name, anchors regclass[])
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tables CONSTANT regclass[] := ARRAY(
        SELECT dist_join.tree(root) EXCEPT SELECT relid FROM dist_join.table_catalog ORDER BY 1);
    leaves CONSTANT regclass[] := ARRAY(
        SELECT oid FROM pg_class WHERE oid = ANY (tables) AND relkind = 'r' ORDER BY 1);
    rows numeric;
BEGIN
    IF cardinality(tables) = 0 THEN
        RETURN;
    END IF;
    PERFORM dist_join.refuse('distribute', root, ARRAY(
        SELECT dist_join.distribution_obstacles(root, key) WHERE root = ANY (tables)
        UNION ALL
        SELECT dist_join.remote_obstacles(leaf, anchors, as_copy => false) FROM unnest(leaves) leaf));

    SELECT sum(dist_join.create_shards(leaf, key, anchors)) INTO rows FROM unnest(leaves) leaf;
    INSERT INTO dist_join.table_catalog SELECT unnest(tables), false, key;
    IF rows > 0 THEN
        EXECUTE format('ANALYZE %s', root);
    END IF;
END
$$;

-- The datanodes of a tree's newest shards, or all of them if it has none.
CREATE FUNCTION dist_join.tree_anchors(root regclass) RETURNS regclass[]
LANGUAGE sql STABLE
RETURN coalesce((SELECT anchors FROM dist_join.tree(root) rel, dist_join.anchors_of(rel) anchors
                 WHERE cardinality(anchors) > 0 ORDER BY rel DESC LIMIT 1),
                dist_join.anchors());

CREATE FUNCTION dist_join.distribute_new_partitions(root regclass) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    SELECT dist_join.distribute_tree(root, key, dist_join.tree_anchors(root))
    FROM dist_join.table_catalog WHERE relid = root AND NOT replicated;
END;

CREATE FUNCTION dist_join.analyze_if_analyzed(rel regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (SELECT reltuples >= 0 FROM pg_class WHERE oid = rel) THEN
        EXECUTE format('ANALYZE %s', rel);
    END IF;
END
$$;

-- Tells the user what distribute() has changed for the table's users.
CREATE FUNCTION dist_join.explain_changes(rel regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    locked_out CONSTANT text := (
        SELECT string_agg(r.oid::regrole::text, ', ' ORDER BY rolname) FROM pg_roles r
        WHERE rolcanlogin AND EXISTS (SELECT FROM dist_join.needed_privileges(r.oid, rel, false))
          AND NOT EXISTS (SELECT FROM pg_user_mappings JOIN dist_join.node_catalog ON name = srvname
                          WHERE umuser IN (r.oid, 0)));
BEGIN
    IF locked_out IS NOT NULL THEN
        RAISE NOTICE USING
            MESSAGE = format('some roles with rights on table %s have no access to the datanodes', rel),
            DETAIL = format('They are: %s.', locked_out),
            HINT = 'Give it to them with dist_join.grant_access().';
    END IF;
    IF EXISTS (SELECT FROM pg_index WHERE indrelid = rel AND indisunique) THEN
        RAISE NOTICE USING
            MESSAGE = format('the unique keys of table %s are now enforced by its shards', rel),
            DETAIL = 'Foreign keys cannot refer to them, and a later key must include the distribution column too.';
    END IF;
END
$$;

-- Tables of which every datanode has a copy; see src/commands/replicate.c.

CREATE FUNCTION dist_join.note_change() RETURNS trigger
LANGUAGE C AS 'MODULE_PATHNAME', 'dist_join_note_change';

CREATE FUNCTION dist_join.forget_changes(rel regclass) RETURNS void
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_forget_changes';

-- Returns the first value, or the number of rows changed.
CREATE FUNCTION dist_join.on_latest_snapshot(sql text) RETURNS text
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_on_latest_snapshot';

/*
 * On a datanode: deletes one row for each of those given, and returns how many
 * it found.  Rows are compared as text, which every type has; the comparison
 * of indexed columns is only there to use the index.
 */
CREATE FUNCTION dist_join.delete_from_copy(rel regclass, rows text[]) RETURNS bigint
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join.on_latest_snapshot(format($sql$
        WITH gone AS MATERIALIZED (
            SELECT image::%1$s AS old, count(*) AS times
            FROM unnest(%2$L::text[]) image GROUP BY image)
        DELETE FROM %1$s WHERE ctid = ANY (ARRAY(
            SELECT ctid
            FROM (SELECT t.ctid, times, row_number() OVER (PARTITION BY old::text) AS nth
                  FROM %1$s t JOIN gone ON ROW(%3$s)::text = ROW(%4$s)::text %5$s) matches
            WHERE nth <= times))$sql$,
        rel, rows,
        string_agg(format('t.%I', attname), ', ' ORDER BY attnum),
        string_agg(format('(gone.old).%I', attname), ', ' ORDER BY attnum),
        string_agg(format(' AND t.%1$I = (gone.old).%1$I', attname), '') FILTER (
            WHERE attnotnull
              AND atttypid = ANY ('{int2, int4, int8, numeric, text, varchar, bpchar, uuid, date, timestamp, timestamptz}'::regtype[])
              AND EXISTS (SELECT FROM pg_index WHERE indrelid = rel AND attnum = ANY (indkey)))
    ))::bigint
    FROM pg_attribute
    WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
$$;

CREATE FUNCTION dist_join.create_copies(rel regclass, anchors regclass[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM dist_join.lock_table(rel);
    PERFORM dist_join.refuse('replicate', rel, ARRAY(
        SELECT dist_join.replication_obstacles(rel)
        UNION ALL
        SELECT dist_join.remote_obstacles(rel, anchors, as_copy => true)));

    PERFORM dist_join.forget_changes(rel);
    IF dist_join.create_remote_tables(rel, anchors, key => 0::int2) > 0 THEN
        PERFORM dist_join.execute_on(anchors, format('ANALYZE %s', rel));
    END IF;
END
$$;

CREATE FUNCTION dist_join.remake_copies(rel regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM dist_join.lock_table(rel);
    PERFORM dist_join.execute_on(dist_join.anchors(), format('DROP TABLE IF EXISTS %s', rel));
    PERFORM dist_join.create_copies(rel, dist_join.anchors());
END
$$;

-- Neither session_replication_role nor DISABLE TRIGGER may stop the triggers.
CREATE FUNCTION dist_join.enable_triggers(rel regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    trigger name;
BEGIN
    FOR trigger IN
        SELECT tgname FROM pg_trigger
        WHERE tgrelid = rel AND tgfoid = 'dist_join.note_change'::regproc AND tgenabled <> 'A'
    LOOP
        EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER %I', rel, trigger);
    END LOOP;
END
$$;

CREATE FUNCTION dist_join.drop_triggers(rel regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET client_min_messages = warning AS $$
BEGIN
    EXECUTE format('DROP TRIGGER IF EXISTS dist_join_replicate ON %1$s;
                    DROP TRIGGER IF EXISTS dist_join_replicate_truncate ON %1$s', rel);
END
$$;

-- For a table that is replicated already, this makes the copies anew.
CREATE FUNCTION dist_join.replicate(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET dist_join.propagate_ddl = off AS $$
DECLARE
    replicated boolean;
BEGIN
    PERFORM dist_join.begin_administration_of(relation);
    SELECT t.replicated INTO replicated FROM dist_join.table_catalog t WHERE relid = relation;

    IF NOT replicated THEN
        RAISE wrong_object_type USING
            MESSAGE = format('table %s is distributed', relation),
            HINT = 'Call dist_join.undistribute() first.';
    ELSIF replicated THEN
        PERFORM dist_join.remake_copies(relation);
    ELSE
        PERFORM dist_join.create_copies(relation, dist_join.anchors());
        INSERT INTO dist_join.table_catalog VALUES (relation, true, '');
    END IF;

    PERFORM dist_join.drop_triggers(relation);
    EXECUTE format($sql$
        CREATE TRIGGER dist_join_replicate AFTER INSERT OR UPDATE OR DELETE ON %1$s
            FOR EACH ROW EXECUTE FUNCTION dist_join.note_change();
        CREATE TRIGGER dist_join_replicate_truncate AFTER TRUNCATE ON %1$s
            EXECUTE FUNCTION dist_join.note_change();
        ALTER TRIGGER dist_join_replicate ON %1$s DEPENDS ON EXTENSION dist_join;
        ALTER TRIGGER dist_join_replicate_truncate ON %1$s DEPENDS ON EXTENSION dist_join$sql$,
        relation);
    PERFORM dist_join.enable_triggers(relation);
    PERFORM dist_join.sync_access(ARRAY[relation]);

    IF pg_relation_size(relation) > 0 THEN
        EXECUTE format('ANALYZE %s', relation);
    END IF;
END
$$;

-- Changing where a table's rows are, and which datanodes there are.

CREATE FUNCTION dist_join.make_plain(rel regclass, anchors regclass[]) RETURNS void
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_make_plain';

-- Brings the rows of a whole tree back to the coordinator.
CREATE FUNCTION dist_join.gather_tree(root regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tables CONSTANT regclass[] := ARRAY(SELECT dist_join.tree(root) ORDER BY 1);
    leaf regclass;
    anchors regclass[];
    options text;
BEGIN
    FOREACH leaf IN ARRAY tables LOOP
        anchors := dist_join.anchors_of(leaf);
        CONTINUE WHEN cardinality(anchors) = 0;

        PERFORM dist_join.drop_partitions(leaf);
        PERFORM dist_join.make_plain(leaf, anchors);
        options := dist_join.execute_on(anchors[1],
            format('SELECT dist_join.storage_options(%L)', leaf));
        IF options IS NOT NULL THEN
            EXECUTE format('ALTER TABLE %s SET (%s)', leaf, options);
        END IF;
        PERFORM dist_join.execute_on(anchors, format('DROP TABLE %s', leaf));
    END LOOP;

    DELETE FROM dist_join.table_catalog WHERE relid = ANY (tables);
END
$$;

CREATE FUNCTION dist_join.redistribute(root regclass, key name, anchors regclass[])
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM dist_join.lock_table(root);
    PERFORM dist_join.refuse('distribute', root, ARRAY(
        SELECT dist_join.key_obstacles(rel, key) FROM dist_join.tree(root) rel
        UNION ALL
        SELECT dist_join.remote_obstacles(rel,
            ARRAY(SELECT unnest(anchors) EXCEPT SELECT unnest(present) ORDER BY 1), as_copy => false)
        FROM dist_join.tree(root) rel, dist_join.anchors_of(rel) present
        WHERE cardinality(present) > 0));
    PERFORM dist_join.gather_tree(root);
    PERFORM dist_join.distribute_tree(root, key, anchors);
    PERFORM dist_join.sync_access(ARRAY[root]);
END
$$;

CREATE FUNCTION dist_join.require_whole_table(rel regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF dist_join.root_of(rel) <> rel THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is a partition of distributed table %s', rel, dist_join.root_of(rel)),
            HINT = 'Name the whole table, or detach the partition first.';
    END IF;
END
$$;

CREATE FUNCTION dist_join.distribute(relation regclass, key text DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET dist_join.propagate_ddl = off AS $$
DECLARE
    known dist_join.table_catalog;
BEGIN
    PERFORM dist_join.begin_administration_of(relation);
    PERFORM dist_join.require_whole_table(relation);
    SELECT * INTO known FROM dist_join.table_catalog WHERE relid = relation AND NOT replicated;
    key := coalesce(key, known.key, dist_join.default_key(relation));
    PERFORM dist_join.check_key(relation, key);

    IF known IS NULL THEN
        PERFORM dist_join.refuse('distribute', relation, ARRAY(
            SELECT format('%s is replicated: undistribute it.', relid)
            FROM dist_join.table_catalog WHERE relid = relation));
        PERFORM dist_join.distribute_tree(relation, key, dist_join.anchors());
        PERFORM dist_join.sync_access(ARRAY[relation]);
        PERFORM dist_join.explain_changes(relation);
    ELSIF key <> known.key OR dist_join.tree_anchors(relation) <> dist_join.anchors() THEN
        PERFORM dist_join.redistribute(relation, key, dist_join.anchors());
    ELSE
        RAISE duplicate_object USING
            MESSAGE = format('table %s is already distributed by column "%s" over all datanodes',
                             relation, key),
            HINT = 'Name another column, or add a datanode first.';
    END IF;
END
$$;

CREATE FUNCTION dist_join.undistribute(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET dist_join.propagate_ddl = off AS $$
DECLARE
    replicated boolean;
BEGIN
    PERFORM dist_join.begin_administration_of(relation);
    PERFORM dist_join.require_whole_table(relation);
    SELECT t.replicated INTO replicated FROM dist_join.table_catalog t WHERE relid = relation;

    IF replicated IS NULL THEN
        RAISE wrong_object_type USING
            MESSAGE = format('table %s is neither distributed nor replicated', relation);
    ELSIF replicated THEN
        PERFORM dist_join.execute_on(dist_join.anchors(), format('DROP TABLE IF EXISTS %s', relation));
        PERFORM dist_join.drop_triggers(relation);
        DELETE FROM dist_join.table_catalog WHERE relid = relation;
    ELSE
        PERFORM dist_join.gather_tree(relation);
        EXECUTE format('ANALYZE %s', relation);
    END IF;
END
$$;

-- The distributed tables that are not partitions of another.
CREATE FUNCTION dist_join.roots() RETURNS TABLE (root regclass, key name)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT relid, key FROM dist_join.table_catalog
    WHERE NOT replicated AND dist_join.root_of(relid) = relid ORDER BY relid;
END;

-- Takes what we put on a datanode off it again, except the extension.
CREATE FUNCTION dist_join.clear_datanode(node dist_join.node_catalog) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM dist_join.execute_on(dist_join.anchor(node.node_id), concat_ws('; ',
        (SELECT 'DROP TABLE IF EXISTS ' || string_agg(relid::text, ', ')
         FROM dist_join.table_catalog WHERE replicated),
        format('DELETE FROM dist_join.link_catalog WHERE node_id = ANY (%L)',
               ARRAY(SELECT node_id FROM dist_join.node_catalog)),
        format('DELETE FROM dist_join.identity_catalog WHERE node_id = %L', node.node_id),
        format('DROP OWNED BY %1$I; DROP ROLE %1$I', dist_join.link_role(node.node_id))));
    PERFORM dist_join.unmap_roles(node, ARRAY(SELECT oid FROM pg_roles));
END
$$;

CREATE FUNCTION dist_join.remove_datanode(name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET dist_join.propagate_ddl = off AS $$
DECLARE
    node dist_join.node_catalog;
    anchor regclass;
    others regclass[];
    mapped name;
BEGIN
    PERFORM dist_join.begin_administration(changes_nodes => true);
    SELECT * INTO node FROM dist_join.node_catalog n WHERE n.name = remove_datanode.name;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('datanode "%s" does not exist', name);
    END IF;
    PERFORM dist_join.require_datanodes();
    anchor := dist_join.anchor(node.node_id);
    others := array_remove(dist_join.anchors(), anchor);

    IF cardinality(others) = 0 AND EXISTS (SELECT FROM dist_join.table_catalog) THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = 'cannot remove the last datanode while there are tables on it',
            HINT = 'Drop or undistribute the tables in dist_join.tables first.';
    END IF;

    PERFORM dist_join.lock_table(relid)
    FROM (SELECT relid FROM dist_join.table_catalog WHERE replicated ORDER BY relid) copied;
    PERFORM dist_join.redistribute(root, key, others) FROM dist_join.roots()
    WHERE EXISTS (SELECT FROM dist_join.tree(root) rel WHERE anchor = ANY (dist_join.anchors_of(rel)));

    PERFORM dist_join.clear_datanode(node);
    PERFORM dist_join.execute_on(others,
        format('DELETE FROM dist_join.link_catalog WHERE node_id = %L', node.node_id));
    DELETE FROM dist_join.link_catalog WHERE node_id = node.node_id;
    DELETE FROM dist_join.node_catalog WHERE node_id = node.node_id;
    EXECUTE format('ALTER EXTENSION dist_join DROP FOREIGN TABLE %1$s; DROP FOREIGN TABLE %1$s', anchor);

    -- A server that came with other uses, or has gained some, stays.
    IF NOT node.adopted AND NOT EXISTS (
        SELECT FROM pg_foreign_table WHERE dist_join.server_of(ftrelid) = node.name) THEN
        FOR mapped IN SELECT usename FROM pg_user_mappings WHERE srvname = node.name LOOP
            EXECUTE format('DROP USER MAPPING FOR %I SERVER %I', mapped, node.name);
        END LOOP;
        EXECUTE format('DROP SERVER %I', node.name);
    END IF;
END
$$;

-- Enum and reg* values hash by OID, and a restored database has other OIDs.
CREATE FUNCTION dist_join.hashes_by_oid(type regtype) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE within (oid) AS (
        SELECT type::oid
        UNION
        SELECT part FROM within JOIN pg_type t USING (oid), LATERAL (
            VALUES (typbasetype), (typelem)
            UNION SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid
            UNION SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)
        ) parts (part))
    SELECT bool_or(typtype = 'e' OR (typname ~ '^reg' AND oid < 16384))
    FROM within JOIN pg_type USING (oid)
$$;

-- Lets a restored, cloned or promoted coordinator write to the datanodes.
CREATE FUNCTION dist_join.claim_datanodes() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET dist_join.propagate_ddl = off AS $$
DECLARE
    node dist_join.node_catalog;
    anchor regclass;
BEGIN
    PERFORM dist_join.begin_administration(changes_nodes => true);

    FOR node IN SELECT * FROM dist_join.node_catalog ORDER BY position LOOP
        anchor := coalesce(dist_join.anchor(node.node_id),
                           dist_join.create_anchor(node.name, node.node_id));
        PERFORM dist_join.check_node_fits(anchor);
        IF NOT dist_join.is_right_node(node.node_id) THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('server "%s" does not lead to that datanode or to a copy of it', node.name),
                HINT = 'Correct its host, port and dbname with ALTER SERVER.';
        END IF;
    END LOOP;
    DELETE FROM dist_join.claim_catalog;
    INSERT INTO dist_join.claim_catalog VALUES (dist_join.fingerprint());

    -- A restore makes them ON ONLY, and has no foreign indexes to attach.
    UPDATE pg_index SET indisvalid = true
    WHERE NOT indisvalid
      AND indrelid IN (SELECT relid FROM dist_join.table_catalog WHERE NOT replicated);

    PERFORM dist_join.refresh_links();
    PERFORM dist_join.replicate(relid)
    FROM (SELECT relid FROM dist_join.table_catalog WHERE replicated ORDER BY relid) copied;
    PERFORM dist_join.redistribute(root, key, dist_join.tree_anchors(root))
    FROM dist_join.roots() JOIN pg_attribute ON (attrelid, attname) = (root, key)
    WHERE CASE WHEN dist_join.hashes_by_oid(atttypid) THEN EXISTS (
        SELECT FROM dist_join.tree(root) rel, dist_join.partitions_of(rel)
        WHERE dist_join.misplaced_rows(partition) > 0) END;
    PERFORM dist_join.sync_access(NULL);
END
$$;

CREATE FUNCTION dist_join.is_right_node(node_id text) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp
RETURN CASE
    WHEN dist_join.execute_on(dist_join.anchor(node_id),
        $sql$SELECT to_regclass('dist_join.identity_catalog')$sql$) IS NULL THEN false
    ELSE dist_join.execute_on(dist_join.anchor(node_id),
        format('SELECT 1 FROM dist_join.identity_catalog WHERE node_id = %L', node_id)) IS NOT NULL
END;

-- After TRUNCATE, as for a plain table.
CREATE FUNCTION dist_join.forget_row_counts(tables regclass[]) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    UPDATE pg_class SET reltuples = -1, relpages = 0
    WHERE reltuples >= 0
      AND oid IN (SELECT relid FROM unnest(tables) rel, pg_partition_tree(rel))
$$;

-- Carrying DDL to the shards and the copies; see src/commands/ddl.c.

-- What DDL must not bring about, because distribute() would have refused it.
CREATE FUNCTION dist_join.obstacles(root regclass) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join.replication_obstacles(root)
    FROM dist_join.table_catalog WHERE relid = root AND replicated
    UNION ALL
    SELECT dist_join.distribution_obstacles(root, key)
    FROM dist_join.table_catalog WHERE relid = root AND NOT replicated
$$;

CREATE TYPE dist_join.description AS (
    rel oid,
    as_copy boolean,
    anchors regclass[],
    parts dist_join.part[],
    obstacles text[]
);

CREATE FUNCTION dist_join.describe_tree(root regclass) RETURNS dist_join.description[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
RETURN ARRAY(
    SELECT ROW(relid, replicated, dist_join.anchors_of(relid),
               dist_join.parts(relid, replicated),
               ARRAY(SELECT dist_join.obstacles(root) WHERE relid = root ORDER BY 1)
           )::dist_join.description
    FROM dist_join.table_catalog
    WHERE relid IN (SELECT dist_join.tree(root))
    ORDER BY relid);

-- A statement that renames or moves something does nothing else.
CREATE FUNCTION dist_join.rename_command(old dist_join.part[], new dist_join.part[])
RETURNS text
LANGUAGE sql IMMUTABLE
RETURN (SELECT format(CASE
            WHEN o.name = n.name THEN 'SELECT dist_join.ensure_schema(%5$L); ALTER TABLE %1$s SET SCHEMA %5$I'
            WHEN kind = 'table' THEN 'ALTER TABLE %1$s RENAME TO %3$I'
            WHEN kind = 'column' THEN 'ALTER TABLE %1$s RENAME %2$I TO %3$I'
            WHEN kind = 'constraint' THEN 'ALTER TABLE %1$s RENAME CONSTRAINT %2$I TO %3$I'
            ELSE 'ALTER INDEX %4$I.%2$I RENAME TO %3$I' END,
            dist_join.table_name(old), o.name, n.name,
            (SELECT definition FROM unnest(old) WHERE kind = 'table'), n.definition)
        FROM unnest(old) o JOIN unnest(new) n USING (kind, id)
        WHERE kind IN ('table', 'column', 'constraint', 'index', 'unique index')
          AND (o.name <> n.name OR (kind = 'table' AND o.definition <> n.definition)));

-- On a datanode.
CREATE FUNCTION dist_join.require_empty(rel regclass, column_name name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF dist_join.on_latest_snapshot(format('SELECT 1 FROM %s LIMIT 1', rel)) IS NOT NULL THEN
        RAISE feature_not_supported USING
            MESSAGE = format('cannot compute column "%s" for the existing rows of distributed table %s',
                             column_name, rel),
            DETAIL = 'It needs a sequence or a function that only the coordinator can run.',
            HINT = 'Add a column without a default, fill it with UPDATE, and then give it its default or identity.';
    END IF;
END
$$;

/*
 * The commands that take a shard from one description to another.  What fills
 * a new column, or converts an old one, is given by the column's name.
 */
CREATE FUNCTION dist_join.alter_commands(old dist_join.part[], new dist_join.part[],
                                         fills jsonb, conversions jsonb)
RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH pair AS (
        SELECT kind, id, coalesce(n.name, o.name) AS name, n AS part,
               o.definition AS was, n.definition AS becomes,
               expressions ? n.name AS computed, expressions ->> n.name AS expression,
               dist_join.table_name(new) AS tab,
               id IN (SELECT id FROM unnest(old) WHERE kind = 'column'
                      INTERSECT SELECT id FROM unnest(new) WHERE kind = 'column') AS column_stays
        FROM unnest(old) o FULL JOIN unnest(new) n USING (kind, id),
             LATERAL (SELECT CASE WHEN o.name IS NULL THEN fills ELSE conversions END) e (expressions)),
    command (step, id, sql) AS (
        SELECT 1, id, format('SELECT dist_join.require_empty(%L, %L)', tab, name)
        FROM pair WHERE kind = 'column' AND becomes IS NOT NULL
                    AND computed AND expression IS NULL
        UNION ALL
        SELECT 2, id, format('ALTER TABLE %s DROP CONSTRAINT IF EXISTS %I', tab, name)
        FROM pair WHERE kind = 'constraint' AND was IS NOT NULL
                    AND (becomes IS NULL OR (id = 0 AND becomes <> was))
        UNION ALL
        SELECT 2, id, format('DROP INDEX IF EXISTS %I.%I',
                             (SELECT definition FROM unnest(new) WHERE kind = 'table'), name)
        FROM pair WHERE kind IN ('index', 'unique index') AND becomes IS NULL
        UNION ALL
        SELECT 3, id, format('ALTER TABLE %s ALTER %I %s', tab, name, CASE kind
            WHEN 'generation' THEN 'DROP EXPRESSION'
            WHEN 'not null' THEN 'DROP NOT NULL'
            WHEN 'compression' THEN 'SET COMPRESSION DEFAULT'
            WHEN 'statistics' THEN 'SET STATISTICS -1'
            WHEN 'storage' THEN 'SET STORAGE ' || (
                SELECT dist_join.storage_name(attstorage) FROM pg_attribute
                WHERE attrelid = tab::regclass AND attnum = id) END)
        FROM pair WHERE kind <> 'column' AND column_stays AND becomes IS NULL
        UNION ALL
        -- One command, so that the table is rewritten once and from its old values.
        SELECT 4, 0, format('ALTER TABLE %s ', tab) || string_agg(CASE
            WHEN becomes IS NULL THEN format('DROP %I', name)
            WHEN was IS NULL THEN format('ADD %s%s',
                dist_join.column_definition(new, id), ' DEFAULT (' || expression || ')')
            ELSE format('ALTER %I TYPE %s%s', name, becomes, ' USING ' ||
                CASE WHEN computed THEN coalesce(expression, 'NULL') END)
            END, ', ' ORDER BY id)
        FROM pair WHERE kind = 'column' AND (was IS DISTINCT FROM becomes OR computed)
        GROUP BY tab
        UNION ALL
        SELECT 5, id, format('ALTER TABLE %s ALTER %I DROP DEFAULT', tab, name)
        FROM pair WHERE kind = 'column' AND was IS NULL AND expression IS NOT NULL
        UNION ALL
        SELECT 6, id, CASE
            WHEN kind = 'constraint' AND id <> 0 AND was IS NOT NULL
            THEN format('ALTER TABLE %s VALIDATE CONSTRAINT %I', tab, name)
            ELSE dist_join.add_command(tab, part) END
        FROM pair WHERE kind NOT IN ('table', 'column', 'generation')
                    AND becomes IS NOT NULL AND becomes IS DISTINCT FROM was)
    SELECT string_agg(sql, '; ' ORDER BY step, id) FROM command
$$;

-- Tells a table's foreign partitions the present name of its shards.
CREATE FUNCTION dist_join.follow_name(rel regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shard record;
BEGIN
    FOR shard IN
        SELECT partition, nspname, relname
        FROM dist_join.partitions_of(rel), pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE c.oid = rel
    LOOP
        EXECUTE format('ALTER FOREIGN TABLE %s OPTIONS (SET schema_name %L, SET table_name %L)',
                       shard.partition, shard.nspname, shard.relname);
    END LOOP;
END
$$;

CREATE FUNCTION dist_join.rename_schema(old name, new name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tables CONSTANT regclass[] := ARRAY(
        SELECT relid FROM dist_join.table_catalog JOIN pg_class ON oid = relid
        WHERE relnamespace = to_regnamespace(quote_ident(new)) ORDER BY relid);
BEGIN
    IF old IN ('dist_join', 'dist_join_shards') THEN
        RAISE feature_not_supported USING MESSAGE = format('cannot rename schema "%s"', old);
    END IF;
    PERFORM dist_join.lock_table(rel), dist_join.follow_name(rel) FROM unnest(tables) rel;

    -- The whole schema, so that the types and functions in it go along.
    PERFORM dist_join.execute_as_admin(anchor, format('ALTER SCHEMA %I RENAME TO %I', old, new))
    FROM (SELECT DISTINCT unnest(dist_join.anchors_of(rel)) FROM unnest(tables) rel) node (anchor);
END
$$;

CREATE FUNCTION dist_join.forget_dropped_tables() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dropped CONSTANT regclass[] := ARRAY(
        SELECT relid FROM dist_join.table_catalog
        WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = relid));
BEGIN
    -- Even a DELETE of nothing would discard every cached plan.
    IF cardinality(dropped) > 0 THEN
        DELETE FROM dist_join.table_catalog WHERE relid = ANY (dropped);
    END IF;
END
$$;

-- Returns whether there was a rename.
CREATE FUNCTION dist_join.propagate_rename(old dist_join.description) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    new CONSTANT dist_join.part[] := dist_join.parts(old.rel, old.as_copy);
    command CONSTANT text := dist_join.rename_command(old.parts, new);
BEGIN
    IF command IS NOT NULL THEN
        PERFORM dist_join.execute_on(old.anchors, command);
        PERFORM dist_join.follow_name(old.rel);
        UPDATE dist_join.table_catalog SET key = n.name
        FROM unnest(old.parts) o JOIN unnest(new) n USING (kind, id)
        WHERE relid = old.rel AND kind = 'column' AND o.name = key;
    END IF;
    RETURN command IS NOT NULL;
END
$$;

CREATE FUNCTION dist_join.propagate_changes(old dist_join.description, fills jsonb,
                                            conversions jsonb, settings text[])
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    new CONSTANT dist_join.part[] := dist_join.parts(old.rel, old.as_copy);
    command text := dist_join.alter_commands(old.parts, new, fills, conversions);
BEGIN
    IF old.as_copy THEN
        PERFORM dist_join.enable_triggers(old.rel);
        IF conversions <> '{}'
            OR ARRAY(SELECT p FROM unnest(old.parts) p WHERE kind <> 'index')
            <> ARRAY(SELECT p FROM unnest(new) p WHERE kind <> 'index') THEN
            PERFORM dist_join.remake_copies(old.rel);
            RETURN;
        END IF;
    END IF;

    IF command IS NOT NULL THEN
        -- Afterwards the session must be as postgres_fdw set it up.
        PERFORM dist_join.execute_on(old.anchors, concat_ws('; ',
            array_to_string(settings, '; '), command,
            'SET LOCAL timezone = UTC; SET LOCAL datestyle = ISO',
            'SET LOCAL intervalstyle = postgres; SET LOCAL extra_float_digits = 3',
            'SET LOCAL bytea_output = hex'));
    END IF;
END
$$;

-- Gives back the foreign partitions that drop_partitions() took away.
CREATE FUNCTION dist_join.restore_partitions(old dist_join.description) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF cardinality(dist_join.anchors_of(old.rel)) = cardinality(old.anchors) THEN
        RETURN false;
    END IF;
    PERFORM dist_join.create_partitions(old.rel, old.anchors);
    RETURN true;
END
$$;

CREATE FUNCTION dist_join.propagate(trees text[], fills jsonb, conversions jsonb, settings text[])
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tables CONSTANT dist_join.description[] := ARRAY(
        SELECT unnest(tree::dist_join.description[]) FROM unnest(trees) tree);
    old dist_join.description;
    kept dist_join.description[] := '{}';
    roots regclass[];
    renamed boolean := false;
BEGIN
    FOREACH old IN ARRAY tables LOOP
        IF EXISTS (SELECT FROM pg_class WHERE oid = old.rel) THEN
            kept := kept || old;
            renamed := dist_join.propagate_rename(old) OR renamed;
        ELSE
            PERFORM dist_join.execute_on(old.anchors,
                'DROP TABLE IF EXISTS ' || dist_join.table_name(old.parts));
        END IF;
    END LOOP;
    PERFORM dist_join.forget_dropped_tables();
    roots := ARRAY(SELECT DISTINCT dist_join.root_of(rel) FROM unnest(kept));

    IF NOT renamed THEN
        PERFORM dist_join.refuse('make this change to', root, ARRAY(
            SELECT dist_join.obstacles(root) EXCEPT SELECT unnest(obstacles) FROM unnest(tables)))
        FROM unnest(roots) root;

        PERFORM dist_join.propagate_changes(t, fills, conversions, settings)
        FROM unnest(kept) t;
        PERFORM dist_join.analyze_if_analyzed(root)
        FROM (SELECT DISTINCT dist_join.root_of(rel)
              FROM unnest(kept) t WHERE dist_join.restore_partitions(t) ORDER BY 1) remade (root);
        PERFORM dist_join.follow_owner(rel) FROM unnest(kept);
        PERFORM dist_join.distribute_new_partitions(root) FROM unnest(roots) root;
    END IF;
    PERFORM dist_join.sync_access(roots) WHERE cardinality(roots) > 0;
END
$$;

-- Foreign partitions belong to the owner of their table.
CREATE FUNCTION dist_join.follow_owner(rel regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner CONSTANT regrole := (SELECT relowner FROM pg_class WHERE oid = rel);
    shard regclass;
BEGIN
    FOR shard IN
        SELECT partition FROM dist_join.partitions_of(rel) JOIN pg_class ON oid = partition
        WHERE relowner <> owner
    LOOP
        EXECUTE format('ALTER FOREIGN TABLE %s OWNER TO %s', shard, owner);
    END LOOP;
END
$$;

-- Views of the cluster.  They ask the datanodes, and show NULL for no answer.

-- On a datanode.  Small tables are counted; for others, rows are as dense as at the last ANALYZE.
CREATE FUNCTION dist_join.estimate_size(rel regclass, OUT pages bigint, OUT rows bigint, OUT bytes bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    pages := pg_relation_size(rel) / current_setting('block_size')::int;
    bytes := pg_total_relation_size(rel);
    SELECT reltuples::float8 / relpages * pages INTO rows FROM pg_class
    WHERE oid = rel AND reltuples > 0 AND relpages > 0 AND pages > 1000;
    IF NOT FOUND THEN
        EXECUTE format('SELECT count(*) FROM %s', rel) INTO rows;
    END IF;
END
$$;

-- A datanode's answer, or else why there is none.
CREATE FUNCTION dist_join.ask(anchor regclass, sql text, OUT answer text, OUT failure text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    detail text;
BEGIN
    answer := dist_join.execute_on(anchor, sql);
EXCEPTION
    WHEN insufficient_privilege THEN RAISE;
    WHEN OTHERS THEN
        GET STACKED DIAGNOSTICS failure = MESSAGE_TEXT, detail = PG_EXCEPTION_DETAIL;
        failure := concat_ws(': ', failure, nullif(detail, ''));
END
$$;

-- Each shard and copy.  A datanode is asked once, about all of its tables.
CREATE FUNCTION dist_join.measure_shards()
RETURNS TABLE (rel regclass, node name, rows bigint, bytes bigint)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH placed AS MATERIALIZED (
        SELECT anchor, array_agg(relid) AS tables
        FROM dist_join.table_catalog, unnest(dist_join.anchors_of(relid)) anchor
        WHERE anchor IS NOT NULL
        GROUP BY anchor)
    SELECT rel, dist_join.server_of(anchor),
           (answer::jsonb -> rel::text ->> 'rows')::bigint,
           (answer::jsonb -> rel::text ->> 'bytes')::bigint
    FROM placed,
         dist_join.ask(anchor, format(
             'SELECT jsonb_object_agg(name, dist_join.estimate_size(name::regclass))
              FROM unnest(%L::text[]) name WHERE to_regclass(name) IS NOT NULL', tables)),
         unnest(tables) rel
$$;

CREATE VIEW dist_join.shards AS
SELECT dist_join.root_of(rel) AS table_name, rel AS shard_name, node AS datanode,
       remainder, rows, bytes
FROM dist_join.measure_shards()
     LEFT JOIN LATERAL dist_join.partitions_of(rel) ON server = node;

CREATE VIEW dist_join.tables AS
WITH per_node AS MATERIALIZED (
    SELECT table_name, datanode, sum(rows) AS rows, sum(bytes) AS bytes
    FROM dist_join.shards GROUP BY table_name, datanode)
SELECT relid AS table_name,
       CASE WHEN replicated THEN 'replicated' ELSE 'distributed' END AS placement,
       nullif(key, '') AS key,
       count(datanode)::integer AS datanodes,
       CASE WHEN replicated THEN max(rows)
            WHEN count(rows) = count(datanode) THEN coalesce(sum(rows), 0) END::bigint AS rows,
       CASE WHEN count(bytes) = count(datanode) THEN coalesce(sum(bytes), 0) END::bigint AS bytes,
       CASE WHEN count(rows) = count(datanode)
            THEN round(max(rows) / nullif(avg(rows), 0), 2) END AS skew
FROM dist_join.table_catalog LEFT JOIN per_node ON table_name = relid
WHERE dist_join.root_of(relid) = relid
GROUP BY relid, replicated, key;

CREATE VIEW dist_join.datanodes AS
WITH per_node AS MATERIALIZED (
    SELECT datanode, count(*) AS shards, sum(rows) AS rows, sum(bytes) AS bytes
    FROM dist_join.shards GROUP BY datanode)
SELECT name, options ->> 'host' AS host, options ->> 'port' AS port,
       options ->> 'dbname' AS dbname, answer IS NOT NULL AS reachable,
       coalesce(shards, 0)::integer AS shards, rows::bigint, bytes::bigint
FROM dist_join.node_catalog
     CROSS JOIN dist_join.link_options(name) options
     CROSS JOIN dist_join.ask(dist_join.anchor(node_id), 'SELECT 1')
     LEFT JOIN per_node ON datanode = name
ORDER BY position;

-- The streams that are running.

-- On a datanode: what each backend has received on each of its streams.
CREATE FUNCTION dist_join.local_streams()
RETURNS TABLE (pid integer, stream integer, rows bigint, bytes bigint)
LANGUAGE C AS 'MODULE_PATHNAME', 'dist_join_local_streams';
REVOKE ALL ON FUNCTION dist_join.local_streams() FROM PUBLIC;

-- Each session shows its backends on the datanodes in pg_locks; see announce_session().
CREATE VIEW dist_join.streams AS
SELECT l.pid, s.stream, n.name AS datanode, s.pid AS datanode_pid, s.rows, s.bytes
FROM dist_join.node_catalog n
     JOIN pg_catalog.pg_foreign_server server ON srvname = n.name
     CROSS JOIN dist_join.ask(dist_join.anchor(node_id),
                              'SELECT json_agg(s) FROM dist_join.local_streams() s')
     CROSS JOIN json_to_recordset(answer::json) s (pid integer, stream integer, rows bigint, bytes bigint)
     LEFT JOIN pg_catalog.pg_locks l
         ON (l.locktype, l.classid, l.objid) = ('userlock', server.oid, s.pid::oid)
        AND l.database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())
ORDER BY l.pid, s.stream, n.position;

-- Looking for whatever could make answers wrong or slow.

CREATE TYPE dist_join.finding AS (
    problem text,
    table_name regclass,
    datanode name,
    detail text,
    remedy text
);

-- OFFSET keeps the test here, where the OID in it means something.
CREATE FUNCTION dist_join.misplaced_rows(partition regclass) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rows bigint;
BEGIN
    EXECUTE format('SELECT count(*) FROM (SELECT * FROM %s OFFSET 0) shard WHERE NOT (%s)',
                   partition, coalesce(pg_get_partition_constraintdef(partition), 'true'))
        INTO rows;
    RETURN rows;
END
$$;

CREATE FUNCTION dist_join.check_node(node dist_join.node_catalog) RETURNS SETOF dist_join.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    anchor CONSTANT regclass := dist_join.anchor(node.node_id);
    failure CONSTANT text := (dist_join.ask(anchor, 'SELECT 1')).failure;
    digest CONSTANT text := format(
        $sql$SELECT sha256(convert_to(string_agg(conninfo, ' ' ORDER BY node_id), getdatabaseencoding()))::text
             FROM dist_join.link_catalog WHERE node_id = ANY (%L)$sql$,
        ARRAY(SELECT node_id FROM dist_join.node_catalog));
    links text;
BEGIN
    EXECUTE digest INTO links;
    IF failure IS NOT NULL THEN
        RETURN NEXT ROW('unreachable datanode', NULL, node.name, failure,
            'Start it, or correct its address with ALTER SERVER and call dist_join.refresh_links().')::dist_join.finding;
    ELSIF NOT dist_join.is_right_node(node.node_id) THEN
        RETURN NEXT ROW('wrong datanode', NULL, node.name,
            'The server leads to another database than the one that was added.',
            'Correct its host, port and dbname with ALTER SERVER.')::dist_join.finding;
    ELSIF dist_join.execute_on(anchor, digest) IS DISTINCT FROM links
        OR dist_join.link_options(node.name) - 'dbname' IS DISTINCT FROM (
            SELECT jsonb_object_agg(keyword, value) - '{dbname, user, password}'::text[]
            FROM dist_join.link_catalog, dist_join.parse_conninfo(conninfo)
            WHERE node_id = node.node_id AND value IS NOT NULL) THEN
        RETURN NEXT ROW('stale links', NULL, node.name,
            'The datanodes would not reach each other as the coordinator does.',
            'SELECT dist_join.refresh_links();')::dist_join.finding;
    END IF;
END
$$;

-- A table's description in words, without what differs between nodes.
CREATE FUNCTION dist_join.outline(rel regclass, as_copy boolean) RETURNS text[]
LANGUAGE sql STABLE STRICT
RETURN ARRAY(
    SELECT concat_ws(' ', kind, quote_ident(name),
                     CASE WHEN name <> 'dist_join_bounds' AND kind <> 'not null' THEN definition END)
    FROM dist_join.describe(rel, as_copy)
    UNION ALL
    SELECT 'trigger dist_join_key' FROM pg_class c
    WHERE c.oid = rel AND (relkind = 'p' OR EXISTS (
        SELECT FROM pg_trigger WHERE tgrelid = rel AND tgname = 'dist_join_key' AND tgenabled = 'A')));

CREATE FUNCTION dist_join.check_schema(rel regclass, as_copy boolean, anchor regclass)
RETURNS SETOF dist_join.finding
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH outlines AS MATERIALIZED (
        SELECT dist_join.outline(rel, as_copy) AS ours, dist_join.execute_on(anchor,
            format('SELECT dist_join.outline(to_regclass(%L), false)', rel))::text[] AS theirs),
    drift (detail) AS (
        SELECT 'The table is missing.' FROM outlines WHERE theirs IS NULL
        UNION ALL
        SELECT 'Missing: ' || line FROM outlines, unnest(ours) line WHERE line <> ALL (theirs)
        UNION ALL
        SELECT 'Extra: ' || line FROM outlines, unnest(theirs) line WHERE line <> ALL (ours))
    SELECT 'schema drift', rel, dist_join.server_of(anchor), detail,
           CASE WHEN as_copy THEN format('SELECT dist_join.replicate(%L);', rel)
           ELSE 'Alter the shard on the datanode, or the table with dist_join.propagate_ddl off.' END
    FROM drift
$$;

CREATE FUNCTION dist_join.copy_matches(rel regclass, anchor regclass) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET timezone = UTC
SET datestyle = ISO SET intervalstyle = postgres SET extra_float_digits = 3 AS $$
DECLARE
    query CONSTANT text := format(
        'SELECT ROW(count(*), sum(hashtextextended(ROW(t.*)::text COLLATE "C", 0)))::text FROM %s t', rel);
BEGIN
    RETURN dist_join.on_latest_snapshot(query) = dist_join.execute_on(anchor,
        format('SELECT dist_join.on_latest_snapshot(%L)', query));
END
$$;

CREATE FUNCTION dist_join.check_copy(rel regclass, anchor regclass) RETURNS SETOF dist_join.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF dist_join.copy_matches(rel, anchor) THEN
        RETURN;
    END IF;

    -- A writer may have been committing; look again with writers kept out.
    EXECUTE format('LOCK %s IN SHARE MODE', rel);
    IF NOT dist_join.copy_matches(rel, anchor) THEN
        RETURN NEXT ROW('diverged copy', rel, dist_join.server_of(anchor),
            'The copy has other rows than the table.',
            format('SELECT dist_join.replicate(%L);', rel))::dist_join.finding;
    END IF;
END
$$;

CREATE FUNCTION dist_join.check_placement(partition regclass, remedy text)
RETURNS SETOF dist_join.finding
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'misplaced rows', pg_partition_root(partition), dist_join.server_of(partition),
           format('Rows of %s that belong in another partition: %s.', partition, rows), remedy
    FROM dist_join.misplaced_rows(partition) rows WHERE rows > 0
$$;

-- The shards or copies of one table, on the datanodes that work.
CREATE FUNCTION dist_join.check_table(t dist_join.table_catalog, broken name[])
RETURNS SETOF dist_join.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    anchor regclass;
BEGIN
    FOREACH anchor IN ARRAY dist_join.anchors_of(t.relid) LOOP
        CONTINUE WHEN dist_join.server_of(anchor) = ANY (broken);
        RETURN QUERY SELECT * FROM dist_join.check_schema(t.relid, t.replicated, anchor);
        CONTINUE WHEN FOUND;

        RETURN QUERY SELECT * FROM dist_join.check_copy(t.relid, anchor) WHERE t.replicated;
        RETURN QUERY
            SELECT finding.*
            FROM dist_join.partitions_of(t.relid), dist_join.check_placement(partition, format(
                'SELECT dist_join.undistribute(%1$L); SELECT dist_join.distribute(%1$L, %2$L);',
                dist_join.root_of(t.relid), t.key)) finding
            WHERE server = dist_join.server_of(anchor);
    END LOOP;

    RETURN QUERY
        SELECT 'unwatched table', t.relid, NULL::name,
               'Its triggers are gone, so its copies are neither kept nor used.',
               format('SELECT dist_join.replicate(%L);', t.relid)
        WHERE t.replicated AND 2 > (
            SELECT count(*) FROM pg_trigger
            WHERE tgrelid = t.relid AND tgenabled = 'A'
              AND tgname IN ('dist_join_replicate', 'dist_join_replicate_truncate'));
    RETURN QUERY
        SELECT 'unsupported feature', t.relid, NULL::name, split_part(obstacle, ': ', 1) || '.',
               upper(left(remedy, 1)) || substr(remedy, 2)
        FROM dist_join.obstacles(t.relid) obstacle, split_part(obstacle, ': ', 2) remedy
        WHERE dist_join.root_of(t.relid) = t.relid;
END
$$;

CREATE FUNCTION dist_join.check_statistics(rel regclass, rows numeric)
RETURNS SETOF dist_join.finding
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'stale statistics', rel, NULL::name,
           format('The table has about %s rows, and the planner %s.', rows,
                  CASE WHEN reltuples < 0 THEN 'knows nothing of them'
                       ELSE 'expects ' || reltuples::bigint END),
           format('ANALYZE %s;', rel)
    FROM pg_class
    WHERE oid = rel AND abs(rows - greatest(reltuples, 0)) > 50 + 0.2 * greatest(reltuples, 0)
$$;

-- One postgres_fdw partition of a layout that was built by hand.
CREATE FUNCTION dist_join.check_foreign_partition(partition regclass) RETURNS SETOF dist_join.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    root CONSTANT regclass := pg_partition_root(partition);
    server CONSTANT name := dist_join.server_of(partition);
    shard text;
    reply record;
    facts jsonb;
BEGIN
    SELECT format('%I.%I', coalesce(options ->> 'schema_name', nspname), coalesce(options ->> 'table_name', relname))
    INTO shard
    FROM pg_foreign_table JOIN pg_class c ON c.oid = ftrelid JOIN pg_namespace n ON n.oid = relnamespace,
         LATERAL (SELECT jsonb_object_agg(option_name, option_value) FROM pg_options_to_table(ftoptions)) o (options)
    WHERE ftrelid = partition;

    SELECT * INTO reply FROM dist_join.ask(partition, format($sql$
        SELECT json_build_object(
            'split', relkind = 'p' OR relhassubclass,
            'guarded', relispartition OR EXISTS (
                SELECT FROM pg_constraint
                WHERE conrelid = c.oid AND pg_get_constraintdef(oid) ~ 'satisfies_hash_partition')
                OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = 'dist_join_key'))
        FROM pg_class c WHERE oid = %L::regclass$sql$, shard));
    facts := reply.answer;

    RETURN QUERY
        SELECT 'unsafe layout', root, server, format(detail, partition, shard, reply.failure), remedy
        FROM (VALUES
            (reply.failure IS NOT NULL, '%1$s cannot be read: %3$s',
             'Start the server, or correct the options of the foreign table.'),
            (NOT EXISTS (SELECT FROM dist_join.node_catalog WHERE name = server),
             '%s is on a server that is not a datanode, so its joins run on the coordinator.',
             format('SELECT dist_join.add_datanode(%L);', server)),
            ((facts -> 'split')::boolean,
             'Shard %2$s has partitions or heirs, so an UPDATE or DELETE by ctid hits too many rows.',
             'Partition by range on the coordinator, and then by hash.'),
            (NOT (facts -> 'guarded')::boolean,
             'Nothing stops an UPDATE of the key from stranding a row in shard %2$s.',
             'Give the shard a CHECK constraint with satisfies_hash_partition().'),
            ((SELECT relrowsecurity FROM pg_class WHERE oid = root) AND EXISTS (
                SELECT FROM pg_class, aclexplode(relacl) WHERE oid = partition AND grantee <> relowner),
             '%s can be used directly, past the table''s row-level security.',
             'Revoke the privileges on it, and move it to a schema of its own.')
        ) AS rule (applies, detail, remedy)
        WHERE applies;
    IF reply.failure IS NULL THEN
        RETURN QUERY SELECT * FROM dist_join.check_placement(partition,
            'Delete them from that partition, and insert them into the table again.');
    END IF;
END
$$;

CREATE FUNCTION dist_join.check_hand_built() RETURNS SETOF dist_join.finding
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH layout AS MATERIALIZED (
        SELECT partrelid::regclass AS rel, partition
        FROM pg_partitioned_table, dist_join.partitions_of(partrelid)
             JOIN pg_foreign_server ON srvname = server
             JOIN pg_foreign_data_wrapper w ON w.oid = srvfdw
        WHERE fdwname = 'postgres_fdw' AND partrelid NOT IN (SELECT relid FROM dist_join.table_catalog))
    SELECT finding.* FROM layout, dist_join.check_foreign_partition(partition) finding
    UNION ALL
    SELECT 'unsafe layout', rel, NULL, 'Some remainders have no partition, so queries may miss rows.',
           'Create the missing partitions.'
    FROM (SELECT DISTINCT rel FROM layout) hashed
    WHERE 0.999999 > (
        SELECT sum(1.0 / substring(pg_get_expr(relpartbound, 0) FROM 'modulus ([0-9]+)')::int)
        FROM pg_inherits JOIN pg_class ON oid = inhrelid WHERE inhparent = rel)
    UNION ALL
    SELECT 'stale statistics', rel, NULL, 'The table has never been analyzed.', format('ANALYZE %s;', rel)
    FROM pg_class, (SELECT DISTINCT rel FROM layout) hashed WHERE oid = rel AND reltuples < 0
$$;

CREATE FUNCTION dist_join.check() RETURNS SETOF dist_join.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    nodes dist_join.finding[];
BEGIN
    IF EXISTS (SELECT FROM dist_join.node_catalog) AND NOT EXISTS (
        SELECT FROM dist_join.claim_catalog WHERE fingerprint = dist_join.fingerprint()) THEN
        RETURN NEXT ROW('unclaimed datanodes', NULL, NULL,
            'This database was restored, cloned or moved, and cannot write to the datanodes.',
            'SELECT dist_join.claim_datanodes();')::dist_join.finding;
        RETURN;
    END IF;

    PERFORM dist_join.forget_dropped_tables();
    nodes := ARRAY(SELECT dist_join.check_node(node) FROM dist_join.node_catalog node ORDER BY position);
    RETURN QUERY SELECT * FROM unnest(nodes);
    RETURN QUERY
        SELECT finding.* FROM dist_join.node_catalog, dist_join.check_commits(dist_join.anchor(node_id)) finding
        WHERE name NOT IN (SELECT datanode FROM unnest(nodes) WHERE problem <> 'stale links')
        ORDER BY position;
    RETURN QUERY
        SELECT finding.* FROM dist_join.table_catalog t, dist_join.check_table(t, ARRAY(
            SELECT datanode FROM unnest(nodes) WHERE problem <> 'stale links')) finding
        ORDER BY t.relid;
    RETURN QUERY
        SELECT finding.* FROM dist_join.tables t, dist_join.check_statistics(t.table_name, rows) finding
        ORDER BY t.table_name;
    RETURN QUERY SELECT * FROM dist_join.check_hand_built();
END
$$;

-- Transactions across nodes.  See src/transaction/README.

-- A row for each committed transaction that a datanode may still ask about.
CREATE TABLE dist_join.decision_catalog (
    decision bigint NOT NULL
);

CREATE FUNCTION dist_join.outcome(gid text) RETURNS text
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_outcome';

-- On a datanode: lets the transaction see what has been committed by now.
CREATE FUNCTION dist_join.renew_snapshot() RETURNS void
LANGUAGE C AS 'MODULE_PATHNAME', 'dist_join_renew_snapshot';

-- The rows of a query on each datanode that can be reached.
CREATE FUNCTION dist_join.survey(query text)
RETURNS TABLE (node dist_join.node_catalog, answer jsonb)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    FOR node IN SELECT * FROM dist_join.node_catalog ORDER BY position LOOP
        BEGIN
            RETURN QUERY SELECT node, jsonb_array_elements(dist_join.execute_as_admin(
                dist_join.anchor(node.node_id),
                format('SELECT pg_stat_clear_snapshot(); SELECT jsonb_agg(q) FROM (%s) q',
                       query))::jsonb);
        EXCEPTION WHEN connection_exception THEN
            RAISE WARNING 'datanode "%" is left out: %', node.name, SQLERRM;
        END;
    END LOOP;
END
$$;

CREATE VIEW dist_join.in_doubt_transactions AS
SELECT (node).name AS datanode, gid, prepared, outcome
FROM dist_join.survey('SELECT gid, prepared FROM pg_prepared_xacts
                       WHERE database = current_database()'),
     jsonb_to_record(answer) AS p (gid text, prepared timestamptz),
     dist_join.outcome(gid)
WHERE starts_with(gid, 'dist_join_' || (node).node_id || '_') AND outcome IS NOT NULL;

-- For check(): what a datanode that cannot prepare transactions puts at risk.
CREATE FUNCTION dist_join.check_commits(anchor regclass) RETURNS SETOF dist_join.finding
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'no atomic commit', NULL::regclass, dist_join.server_of(anchor),
           'If COMMIT fails, a transaction that wrote on this datanode and elsewhere may be committed in part.',
           'Set "max_prepared_transactions" there to its "max_connections", and restart it.'
    WHERE dist_join.execute_on(anchor, 'SHOW max_prepared_transactions') = '0'
$$;

CREATE FUNCTION dist_join.warn_unless_atomic(anchor regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    finding dist_join.finding;
BEGIN
    FOR finding IN SELECT * FROM dist_join.check_commits(anchor) LOOP
        RAISE WARNING USING
            MESSAGE = format('datanode "%s" cannot take part in atomic commits', finding.datanode),
            DETAIL = finding.detail,
            HINT = finding.remedy;
    END LOOP;
END
$$;

/*
 * Who waits for whom, on all nodes.  A process is named by its ID on the
 * coordinator, or as datanode/ID if it works for none there.  Each backend
 * holds a lock that names its sessions; see announce_session().
 */
CREATE FUNCTION dist_join.lock_waits()
RETURNS TABLE (datanode name, waiter text, holder text, since timestamptz)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    waits CONSTANT text := $sql$
        SELECT coalesce(leader_pid, pid) AS waiting, holding, waitstart
        FROM pg_locks JOIN pg_stat_activity USING (pid),
             unnest(pg_blocking_pids(coalesce(leader_pid, pid))) holding
        WHERE NOT granted AND datname = current_database()$sql$;
BEGIN
    PERFORM pg_stat_clear_snapshot();
    RETURN QUERY EXECUTE format(
        'SELECT NULL::name, waiting::text, holding::text, waitstart FROM (%s) w', waits);
    RETURN QUERY
    WITH sessions AS MATERIALIZED (
        SELECT srvname, objid::int AS remote, pid::text
        FROM pg_locks JOIN pg_foreign_server s ON s.oid = classid
        WHERE locktype = 'userlock' AND objsubid = 25706
          AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))
    SELECT (node).name,
           coalesce(w.pid, (node).name || '/' || waiting),
           coalesce(h.pid, (node).name || '/' || holding), waitstart
    FROM dist_join.survey(waits)
         CROSS JOIN jsonb_to_record(answer) AS r (waiting int, holding int, waitstart timestamptz)
         LEFT JOIN sessions w ON (w.srvname, w.remote) = ((node).name, waiting)
         LEFT JOIN sessions h ON (h.srvname, h.remote) = ((node).name, holding);
END
$$;

/*
 * A backend to cancel for each deadlock: of those that wait on a datanode, the
 * one whose transaction began last.  The nodes are not asked at one instant,
 * so only waits that two rounds have seen are known to have overlapped.
 */
CREATE FUNCTION dist_join.find_deadlocks()
RETURNS TABLE (victim integer, description text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    waits jsonb := (SELECT jsonb_agg(w) FROM dist_join.lock_waits() w WHERE since IS NOT NULL);
BEGIN
    IF waits IS NOT NULL THEN
        waits := (SELECT jsonb_agg(w) FROM dist_join.lock_waits() w
                  WHERE waits @> jsonb_build_array(w));
    END IF;

    WHILE waits IS NOT NULL LOOP
        WITH RECURSIVE
        edges AS (SELECT DISTINCT *
                  FROM jsonb_to_recordset(waits) AS w (datanode name, waiter text, holder text)),
        reach (origin, target) AS (
            SELECT waiter, holder FROM edges
            UNION
            SELECT origin, holder FROM reach JOIN edges ON waiter = target),
        cycles AS (
            SELECT edges.*, there.origin AS member
            FROM edges JOIN reach there ON there.target = waiter
                       JOIN reach back ON (back.origin, back.target) = (holder, there.origin))
        SELECT pid, string_agg(format('Process %s waits for process %s on %s.', waiter, holder,
                                      coalesce('datanode "' || datanode || '"', 'the coordinator')),
                               E'\n' ORDER BY waiter <> member, waiter)
        INTO victim, description
        FROM cycles JOIN pg_stat_activity ON pid::text = member
        GROUP BY pid, xact_start
        HAVING bool_or(waiter = member AND datanode IS NOT NULL)
        ORDER BY xact_start DESC LIMIT 1;
        EXIT WHEN NOT FOUND;

        RETURN NEXT;
        waits := (SELECT jsonb_agg(w) FROM jsonb_array_elements(waits) w
                  WHERE w ->> 'waiter' <> victim::text);
    END LOOP;
END
$$;

REVOKE ALL ON FUNCTION dist_join.outcome FROM PUBLIC;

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
