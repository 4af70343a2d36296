
-- Roles on the datanodes, with the rights that they have on the coordinator.

-- Whom each role is on a datanode, by its own user mapping or PUBLIC's.
CREATE FUNCTION dist_join_internal.remote_roles(server name)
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

-- How the names of the roles that we create on a datanode begin.
CREATE FUNCTION dist_join_internal.role_prefix(node_id text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN 'dist_join_' || node_id || '_';

/*
 * The rights on a shard that it takes to do what a role may do, also for
 * postgres_fdw after DROP EXTENSION.  A wrapper names every column in an INSERT,
 * finds the rows of an UPDATE or DELETE by locking and reading their ctid, and
 * reads the columns that policies look at.
 */
CREATE FUNCTION dist_join_internal.needed_privileges(role oid, rel regclass, as_copy boolean)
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
CREATE FUNCTION dist_join_internal.open_schema(schema name, owner name, may_create boolean) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM dist_join_internal.ensure_schema(schema);
    IF NOT has_schema_privilege(owner, schema, 'USAGE WITH GRANT OPTION') THEN
        EXECUTE format('GRANT USAGE ON SCHEMA %I TO %I WITH GRANT OPTION', schema, owner);
    END IF;
    IF may_create AND NOT has_schema_privilege(owner, schema, 'CREATE WITH GRANT OPTION') THEN
        EXECUTE format('GRANT CREATE ON SCHEMA %I TO %I WITH GRANT OPTION', schema, owner);
    END IF;
END
$$;

-- On a datanode.
CREATE FUNCTION dist_join_internal.apply_owner(rel regclass, owner name) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regrole(quote_ident(owner)) <> (SELECT relowner FROM pg_class WHERE oid = rel) THEN
        EXECUTE format('ALTER TABLE %s OWNER TO %I', rel, owner);
    END IF;
END
$$;

/*
 * On a datanode: makes a table's rights as "wanted" says.  Those of roles that
 * the coordinator does not use are left alone.
 */
CREATE FUNCTION dist_join_internal.apply_privileges(rel regclass, wanted jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    schema CONSTANT regnamespace := (SELECT relnamespace FROM pg_class WHERE oid = rel);
    command text;
BEGIN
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
CREATE FUNCTION dist_join_internal.apply_memberships(prefix text, wanted jsonb) RETURNS void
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
CREATE FUNCTION dist_join_internal.create_login(role name) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = role) THEN
        EXECUTE format('CREATE ROLE %I LOGIN', role);
    END IF;
    IF NOT has_database_privilege(role, current_database(), 'CONNECT') THEN
        EXECUTE format('GRANT CONNECT ON DATABASE %I TO %I', current_database(), role);
    END IF;
    RETURN dist_join_internal.reset_password(role);
END
$$;

/*
 * Gives a role a user mapping where it has none.  Its counterpart has a name
 * of its own, so that no password of an existing role is needed or changed.
 */
CREATE FUNCTION dist_join_internal.map_role(role regrole) RETURNS boolean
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
        remote := dist_join_internal.role_prefix(node.node_id)
            || left(dist_join_internal.random_id(), 6) || '_' || local_name;
        PERFORM dist_join_internal.create_user_mapping(local_name, node.name, ARRAY[
            'user=' || remote,
            'password_required=false',
            'password=' || dist_join_internal.execute_as_admin(dist_join_internal.anchor(node.node_id),
                format('SELECT dist_join_internal.create_login(%L)', remote))]);
    END LOOP;
    RETURN FOUND;
END
$$;

-- Whoever has the rights of a table's owner has them on the shards as well.
CREATE FUNCTION dist_join_internal.sync_roles() RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join_internal.execute_as_admin(dist_join_internal.anchor(node_id), format(
        'SELECT dist_join_internal.apply_memberships(%L, %L); %s',
        dist_join_internal.role_prefix(node_id),
        (SELECT coalesce(jsonb_agg(jsonb_build_array(o.remote, m.remote)), '[]')
         FROM dist_join_internal.remote_roles(name) o, dist_join_internal.remote_roles(name) m
         WHERE o.role <> m.role AND pg_has_role(m.role, o.role, 'USAGE')
           AND m.role NOT IN (SELECT oid FROM pg_roles WHERE rolsuper)),
        (SELECT string_agg(format(
             $sql$SELECT dist_join_internal.set_superuser(%L, %L)$sql$, remote, rolsuper), ';')
         FROM dist_join_internal.remote_roles(name) JOIN pg_roles r ON r.oid = role
         WHERE starts_with(remote, dist_join_internal.role_prefix(node_id)))))
    FROM dist_join.node_catalog n
    WHERE EXISTS (SELECT FROM dist_join_internal.remote_roles(name)
                  WHERE starts_with(remote, dist_join_internal.role_prefix(node_id)))
$$;

-- On a datanode.
CREATE FUNCTION dist_join_internal.set_superuser(role name, super boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_roles WHERE rolname = role AND rolsuper <> super) THEN
        EXECUTE format('ALTER ROLE %I %sSUPERUSER', role, CASE WHEN NOT super THEN 'NO' END);
    END IF;
END
$$;

-- Gives a table's owner, on some datanodes, the rights that it has here on the table's schema.
CREATE FUNCTION dist_join_internal.sync_schema_rights(rel regclass, anchors regclass[]) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    -- A table partitioned by range or list has no shards, but may get some.
    SELECT dist_join_internal.execute_as_admin(dist_join_internal.anchor(node_id), format(
        'SELECT dist_join_internal.open_schema(%L, %L, %L)', nspname, remote,
        has_schema_privilege(role, n.oid, 'CREATE')))
    FROM dist_join.node_catalog, dist_join_internal.remote_roles(name),
         pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE c.oid = rel AND role = relowner
      AND (cardinality(anchors) = 0 OR dist_join_internal.anchor(node_id) = ANY (anchors))
      AND role NOT IN (SELECT oid FROM pg_roles WHERE rolsuper)
$$;

/*
 * Gives the shards or copies of one table, on some datanodes, the table's owner.  Only of
 * new ones are we sure that their name is not that of another role's table.
 */
CREATE FUNCTION dist_join_internal.sync_owner(rel regclass, anchors regclass[], is_new boolean DEFAULT false)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    node record;
BEGIN
    PERFORM dist_join_internal.sync_schema_rights(rel, anchors);
    FOR node IN
        SELECT anchor, format('SELECT dist_join_internal.apply_owner(%L, %L)', rel, remote) AS command
        FROM dist_join.node_catalog, dist_join_internal.anchor(node_id), dist_join_internal.remote_roles(name)
        WHERE role = (SELECT relowner FROM pg_class WHERE oid = rel) AND anchor = ANY (anchors)
    LOOP
        IF is_new THEN
            PERFORM dist_join_internal.execute_as_admin(node.anchor, node.command);
        ELSE
            PERFORM dist_join_internal.execute_as_owner(rel, node.anchor, node.command);
        END IF;
    END LOOP;
END
$$;

-- Gives the shards or copies of one table its owner and privileges.
CREATE FUNCTION dist_join_internal.sync_privileges(rel regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    as_copy CONSTANT boolean := (SELECT replicated FROM dist_join.table_catalog WHERE relid = rel);
    anchors CONSTANT regclass[] := dist_join_internal.anchors_of(rel);
BEGIN
    PERFORM dist_join_internal.sync_owner(rel, anchors);
    PERFORM dist_join_internal.execute_as_owner(rel, dist_join_internal.anchor(node_id), format(
        'SELECT dist_join_internal.apply_privileges(%L, %L)', rel, jsonb_build_object(
            'prefix', dist_join_internal.role_prefix(node_id),
            'roles', ARRAY(SELECT remote FROM dist_join_internal.remote_roles(name)),
            'grants', ARRAY(
                SELECT DISTINCT jsonb_build_array(remote, privilege, column_name)
                FROM dist_join_internal.remote_roles(name),
                     dist_join_internal.needed_privileges(role, rel, as_copy)))))
    FROM dist_join.node_catalog
    WHERE dist_join_internal.anchor(node_id) = ANY (anchors);
END
$$;

-- Sees that the datanodes have the owners of some tables.
CREATE FUNCTION dist_join_internal.map_owners(tables regclass[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM dist_join_internal.map_role(relowner) FROM pg_class
    WHERE oid = ANY (tables) AND pg_get_userbyid(relowner) !~ '^pg_';
    PERFORM dist_join_internal.sync_roles();
END
$$;

-- For exactly these tables of ours.
CREATE FUNCTION dist_join_internal.sync_tables(tables regclass[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM dist_join_internal.map_owners(tables);
    PERFORM dist_join_internal.sync_privileges(rel) FROM unnest(tables) rel;
    PERFORM dist_join_internal.share_rights(tables);
END
$$;

-- For some tables and their partitions, or with NULL for all tables.
CREATE FUNCTION dist_join_internal.sync_access(tables regclass[]) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join_internal.sync_tables(ARRAY(
        SELECT relid FROM dist_join.table_catalog
        WHERE tables IS NULL OR relid IN (SELECT dist_join_internal.tree(t) FROM unnest(tables) t)
        ORDER BY relid));
    SELECT dist_join_internal.share_rights(NULL) WHERE tables IS NULL
$$;

CREATE FUNCTION dist_join.grant_access(role regrole) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM dist_join_internal.begin_administration(changes_nodes => false);
    PERFORM dist_join_internal.require_datanodes();
    PERFORM dist_join_internal.map_role(role);
    PERFORM dist_join_internal.sync_access(NULL);
END
$$;

-- Takes away the user mappings and roles that grant_access() made on a node.
CREATE FUNCTION dist_join_internal.unmap_roles(node dist_join.node_catalog, roles oid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    mapping record;
BEGIN
    FOR mapping IN
        SELECT * FROM dist_join_internal.remote_roles(node.name)
        WHERE role = ANY (roles) AND starts_with(remote, dist_join_internal.role_prefix(node.node_id))
    LOOP
        PERFORM dist_join_internal.execute_as_admin(dist_join_internal.anchor(node.node_id), format(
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
    PERFORM dist_join_internal.begin_administration(changes_nodes => false);
    PERFORM dist_join_internal.require_datanodes();
    IF owned IS NOT NULL THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('role %s needs its access, because it owns table %s', role, owned),
            HINT = 'Give the table another owner first.';
    END IF;
    PERFORM dist_join_internal.unmap_roles(node, ARRAY[role::oid]) FROM dist_join.node_catalog node;
END
$$;
