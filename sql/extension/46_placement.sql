
-- Changing where a table's rows are, and which datanodes there are.

CREATE FUNCTION dist_join_internal.make_plain(rel regclass, anchors regclass[]) RETURNS void
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_make_plain';

-- Brings the rows of a whole tree back to the coordinator.
CREATE FUNCTION dist_join_internal.gather_tree(root regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tables CONSTANT regclass[] := ARRAY(SELECT dist_join_internal.tree(root) ORDER BY 1);
    leaf regclass;
    anchors regclass[];
    options text;
BEGIN
    FOREACH leaf IN ARRAY tables LOOP
        anchors := dist_join_internal.anchors_of(leaf);
        CONTINUE WHEN cardinality(anchors) = 0;

        PERFORM dist_join_internal.drop_partitions(leaf);
        UPDATE pg_class SET reloptions = NULL WHERE oid = leaf;
        PERFORM dist_join_internal.make_plain(leaf, anchors);
        options := dist_join_internal.execute_on(anchors[1],
            format('SELECT dist_join_internal.storage_options(%L)', leaf));
        IF options IS NOT NULL THEN
            EXECUTE format('ALTER TABLE %s SET (%s)', leaf, options);
        END IF;
        PERFORM dist_join_internal.execute_on(anchors, format('DROP TABLE %s', leaf));
    END LOOP;

    DELETE FROM dist_join.table_catalog WHERE relid = ANY (tables);
    PERFORM dist_join_internal.arm_foreign_keys(root);
END
$$;

CREATE FUNCTION dist_join_internal.require_whole_table(rel regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF dist_join_internal.root_of(rel) <> rel THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is a partition of distributed table %s',
                             rel, dist_join_internal.root_of(rel)),
            HINT = 'Name the whole table, or detach the partition first.';
    END IF;
END
$$;

CREATE FUNCTION dist_join.distribute(relation regclass, key text DEFAULT NULL) RETURNS void
LANGUAGE C AS 'MODULE_PATHNAME', 'dist_join_distribute';

CREATE FUNCTION dist_join_internal.distribute(relation regclass, key text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known dist_join.table_catalog;
BEGIN
    PERFORM dist_join_internal.begin_administration_of(relation, admits_readers => EXISTS (
        SELECT FROM dist_join.table_catalog WHERE relid = relation AND NOT replicated));
    PERFORM dist_join_internal.check_actor_owns(relation);
    PERFORM dist_join_internal.require_whole_table(relation);
    SELECT * INTO known FROM dist_join.table_catalog WHERE relid = relation AND NOT replicated;
    key := coalesce(key, known.key, dist_join_internal.default_key(relation));
    PERFORM dist_join_internal.check_key(relation, key);

    IF known IS NULL THEN
        -- It may have been undistributed while we waited for the weaker lock.
        PERFORM dist_join_internal.lock_table(relation);
        PERFORM dist_join_internal.refuse('distribute', relation, ARRAY(
            SELECT format('%s is replicated: undistribute it.', relid)
            FROM dist_join.table_catalog WHERE relid = relation));
        PERFORM dist_join_internal.distribute_tree(relation, key, dist_join_internal.anchors());
        PERFORM dist_join_internal.sync_access(ARRAY[relation]);
        PERFORM dist_join_internal.explain_changes(relation);
    ELSIF key <> known.key OR dist_join_internal.tree_anchors(relation) <> dist_join_internal.anchors() THEN
        PERFORM dist_join_internal.redistribute(ARRAY[relation], key, dist_join_internal.anchors());
    ELSE
        RAISE duplicate_object USING
            MESSAGE = format('table %s is already distributed by column "%s" over all datanodes',
                             relation, key),
            HINT = 'Name another column, or add a datanode first.';
    END IF;
END
$$;

CREATE FUNCTION dist_join.undistribute(relation regclass) RETURNS void
LANGUAGE C AS 'MODULE_PATHNAME', 'dist_join_undistribute';

CREATE FUNCTION dist_join_internal.undistribute(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    replicated boolean;
BEGIN
    PERFORM dist_join_internal.begin_administration_of(relation);
    PERFORM dist_join_internal.check_actor_owns(relation);
    PERFORM dist_join_internal.require_whole_table(relation);
    SELECT t.replicated INTO replicated FROM dist_join.table_catalog t WHERE relid = relation;

    IF replicated IS NULL THEN
        RAISE wrong_object_type USING
            MESSAGE = format('table %s is neither distributed nor replicated', relation);
    ELSIF replicated THEN
        PERFORM dist_join_internal.drop_remote_tables(relation::text, dist_join_internal.anchors());
        PERFORM dist_join_internal.set_copy_version(relation, 0);
        PERFORM dist_join_internal.drop_triggers(relation);
        DELETE FROM dist_join.table_catalog WHERE relid = relation;
    ELSE
        PERFORM dist_join_internal.gather_tree(relation);
        EXECUTE format('ANALYZE %s', relation);
    END IF;
END
$$;

-- The distributed tables that are not partitions of another.
CREATE FUNCTION dist_join_internal.roots() RETURNS TABLE (root regclass, key name)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT relid, key FROM dist_join.table_catalog
    WHERE NOT replicated AND dist_join_internal.root_of(relid) = relid ORDER BY relid;
END;

-- Takes what we put on a datanode off it again, except the extension.
CREATE FUNCTION dist_join_internal.clear_datanode(node dist_join.node_catalog) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM dist_join_internal.drop_remote_tables(relid::text, ARRAY[dist_join_internal.anchor(node.node_id)])
    FROM dist_join.table_catalog WHERE replicated;

    -- A database that came with other uses may have had them before.
    PERFORM dist_join_internal.drop_from(
        ARRAY(SELECT sent FROM dist_join.object_catalog
              WHERE class NOT IN ('pg_namespace'::regclass, 'pg_extension'::regclass)),
        ARRAY[dist_join_internal.anchor(node.node_id)])
    WHERE NOT node.adopted;
    PERFORM dist_join_internal.execute_on(dist_join_internal.anchor(node.node_id), concat_ws('; ',
        format('DELETE FROM dist_join.link_catalog WHERE node_id = ANY (%L)',
               ARRAY(SELECT node_id FROM dist_join.node_catalog)),
        format('DELETE FROM dist_join.identity_catalog WHERE node_id = %L', node.node_id),
        format('DROP OWNED BY %1$I; DROP ROLE %1$I', dist_join_internal.link_role(node.node_id))));
    PERFORM dist_join_internal.unmap_roles(node, ARRAY(SELECT oid FROM pg_roles));
END
$$;

CREATE FUNCTION dist_join.remove_datanode(name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET dist_join.propagate_ddl = off SET quote_all_identifiers = off SET array_nulls = on AS $$
DECLARE
    node dist_join.node_catalog;
    anchor regclass;
    others regclass[];
    mapped name;
BEGIN
    PERFORM dist_join_internal.begin_administration(changes_nodes => true);
    SELECT * INTO node FROM dist_join.node_catalog n WHERE n.name = remove_datanode.name;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('datanode "%s" does not exist', name);
    END IF;
    PERFORM dist_join_internal.require_datanodes();
    anchor := dist_join_internal.anchor(node.node_id);
    others := array_remove(dist_join_internal.anchors(), anchor);

    IF cardinality(others) = 0 AND EXISTS (SELECT FROM dist_join.table_catalog) THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = 'cannot remove the last datanode while there are tables on it',
            HINT = 'Drop or undistribute the tables in dist_join.tables first.';
    END IF;

    PERFORM dist_join_internal.redistribute(
        ARRAY(SELECT root FROM dist_join_internal.roots()
              WHERE EXISTS (SELECT FROM dist_join_internal.tree(root) rel
                            WHERE anchor = ANY (dist_join_internal.anchors_of(rel)))),
        NULL, others, ARRAY(SELECT relid FROM dist_join.table_catalog WHERE replicated ORDER BY relid));

    PERFORM dist_join_internal.clear_datanode(node);
    PERFORM dist_join_internal.execute_on(others,
        format('DELETE FROM dist_join.link_catalog WHERE node_id = %L', node.node_id));
    DELETE FROM dist_join.link_catalog WHERE node_id = node.node_id;
    DELETE FROM dist_join.node_catalog WHERE node_id = node.node_id;
    EXECUTE format('ALTER EXTENSION dist_join DROP FOREIGN TABLE %1$s; DROP FOREIGN TABLE %1$s', anchor);

    -- A server that came with other uses, or has gained some, stays.
    IF NOT node.adopted AND NOT EXISTS (
        SELECT FROM pg_foreign_table WHERE dist_join_internal.server_of(ftrelid) = node.name) THEN
        FOR mapped IN SELECT usename FROM pg_user_mappings WHERE srvname = node.name LOOP
            EXECUTE format('DROP USER MAPPING FOR %I SERVER %I', mapped, node.name);
        END LOOP;
        EXECUTE format('DROP SERVER %I', node.name);
    ELSE
        PERFORM dist_join_internal.serve_server(node.name, ours => false);
    END IF;
END
$$;

-- A type, and those that it is made of.
CREATE FUNCTION dist_join_internal.types_within(type regtype) RETURNS SETOF oid
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE within (oid) AS (
        SELECT type::oid
        UNION
        SELECT part FROM within JOIN pg_type t USING (oid), LATERAL (
            VALUES (typbasetype), (typelem)
            UNION SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0
            UNION SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)
        ) parts (part))
    TABLE within
$$;

-- Enum and reg* values hash by OID, and a restored database has other OIDs.
CREATE FUNCTION dist_join_internal.hashes_by_oid(type regtype) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT bool_or(typtype = 'e' OR (typname ~ '^reg' AND oid < 16384))
    FROM pg_type WHERE oid IN (SELECT dist_join_internal.types_within(type))
$$;

-- Some table whose key has values of this type in it, or NULL.
CREATE FUNCTION dist_join_internal.table_hashed_on(type regtype) RETURNS regclass
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT first_table
    FROM (SELECT atttypid, min(relid::oid)
          FROM dist_join.table_catalog JOIN pg_attribute ON (attrelid, attname) = (relid, key)
          GROUP BY atttypid) keys (key_type, first_table)
    WHERE type IN (SELECT dist_join_internal.types_within(key_type))
    LIMIT 1
$$;

-- Lets a restored, cloned or promoted coordinator write to the datanodes.
CREATE FUNCTION dist_join.claim_datanodes() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET dist_join.propagate_ddl = off SET quote_all_identifiers = off SET array_nulls = on AS $$
DECLARE
    node dist_join.node_catalog;
    anchor regclass;
    was_claimed boolean;
BEGIN
    PERFORM dist_join_internal.begin_administration(changes_nodes => true);

    FOR node IN SELECT * FROM dist_join.node_catalog ORDER BY position LOOP
        PERFORM dist_join_internal.serve_server(node.name, ours => true);
        anchor := coalesce(dist_join_internal.anchor(node.node_id),
                           dist_join_internal.create_anchor(node.name, node.node_id));
        PERFORM dist_join_internal.check_node_fits(anchor);
        IF NOT dist_join_internal.is_right_node(node.node_id) THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('server "%s" does not lead to that datanode or to a copy of it', node.name),
                HINT = 'Correct its host, port and dbname with ALTER SERVER.';
        END IF;
    END LOOP;
    was_claimed := dist_join_internal.is_claimed();
    DELETE FROM dist_join.claim_catalog;
    INSERT INTO dist_join.claim_catalog VALUES (dist_join_internal.fingerprint());

    -- This comes before anything is written on the datanodes.
    PERFORM dist_join_internal.take_over_commits() WHERE NOT was_claimed;
    PERFORM dist_join_internal.update_schemas();
    PERFORM dist_join_internal.update_replica_identities();

    -- A restore or pg_upgrade gives functions other OIDs.
    DELETE FROM dist_join.object_catalog;
    PERFORM dist_join_internal.adopt_objects();

    PERFORM dist_join_internal.validate_restored_indexes();
    PERFORM dist_join_internal.mirror_parameters(relid, (dist_join_internal.anchors_of(relid))[1])
    FROM dist_join.table_catalog WHERE NOT replicated;
    PERFORM dist_join_internal.inherit_not_valid(relid) FROM dist_join.table_catalog WHERE NOT replicated;

    PERFORM dist_join.refresh_links();
    PERFORM dist_join.replicate(relid)
    FROM (SELECT relid FROM dist_join.table_catalog WHERE replicated ORDER BY relid) copied;
    PERFORM dist_join_internal.redistribute(ARRAY[root], key, dist_join_internal.tree_anchors(root))
    FROM dist_join_internal.roots() JOIN pg_attribute ON (attrelid, attname) = (root, key)
    WHERE CASE WHEN dist_join_internal.hashes_by_oid(atttypid) THEN EXISTS (
        SELECT FROM dist_join_internal.tree(root) rel, dist_join_internal.partitions_of(rel)
        WHERE dist_join_internal.misplaced_rows(partition) > 0) END;
    PERFORM dist_join_internal.sync_access(NULL);
END
$$;

CREATE FUNCTION dist_join_internal.is_right_node(node_id text) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp
RETURN CASE
    WHEN dist_join_internal.execute_on(dist_join_internal.anchor(node_id),
        $sql$SELECT to_regclass('dist_join.identity_catalog')$sql$) IS NULL THEN false
    ELSE dist_join_internal.execute_on(dist_join_internal.anchor(node_id),
        format('SELECT 1 FROM dist_join.identity_catalog WHERE node_id = %L', node_id)) IS NOT NULL
END;

-- After TRUNCATE, as for a plain table.
CREATE FUNCTION dist_join_internal.forget_row_counts(tables regclass[]) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    UPDATE pg_class SET reltuples = -1, relpages = 0
    WHERE reltuples >= 0
      AND oid IN (SELECT relid FROM unnest(tables) rel, pg_partition_tree(rel))
$$;
