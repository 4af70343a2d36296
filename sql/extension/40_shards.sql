
-- Spreading a table over the datanodes.

CREATE FUNCTION dist_join_internal.is_hashable(type regtype) RETURNS boolean
LANGUAGE C STRICT STABLE AS 'MODULE_PATHNAME', 'dist_join_is_hashable';

CREATE FUNCTION dist_join_internal.make_partitioned(rel regclass, key int2) RETURNS void
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_make_partitioned';

-- The first column of the primary key, or else of the table.
CREATE FUNCTION dist_join_internal.default_key(rel regclass) RETURNS name
LANGUAGE sql STABLE
RETURN (SELECT attname
        FROM pg_attribute LEFT JOIN pg_index ON indrelid = rel AND indisprimary
        WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped
        ORDER BY attnum IS DISTINCT FROM indkey[0], attnum LIMIT 1);

CREATE FUNCTION dist_join_internal.check_key(rel regclass, key name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    col pg_attribute;
BEGIN
    IF key IS NULL THEN
        RAISE invalid_table_definition USING
            MESSAGE = format('table %s has no column to distribute it by', rel);
    END IF;
    SELECT * INTO col FROM pg_attribute
    WHERE attrelid = rel AND attnum = dist_join_internal.attnum(rel, key);

    IF NOT FOUND THEN
        RAISE undefined_column USING
            MESSAGE = format('column "%s" of table %s does not exist', key, rel),
            HINT = 'Name one column, in its exact case and without double quotes.';
    ELSIF NOT dist_join_internal.is_hashable(col.atttypid) THEN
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
 * A new partition is taken to be empty, so its constraints count as validated.  The
 * planner would then not look on its shard for the rows that violate them.
 */
CREATE FUNCTION dist_join_internal.inherit_not_valid(rel regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH changed AS (
        UPDATE pg_constraint child SET convalidated = false
        FROM pg_constraint parent, pg_inherits
        WHERE parent.conrelid = rel AND NOT parent.convalidated
          AND (inhparent, inhrelid) = (rel, child.conrelid) AND child.convalidated
          AND child.conrelid IN (SELECT ftrelid FROM pg_foreign_table)
          AND child.conname = parent.conname
        RETURNING child.conrelid)
    -- Only a change of this row makes sessions read the constraints again.
    UPDATE pg_class SET relchecks = relchecks WHERE oid IN (SELECT conrelid FROM changed)
$$;

/*
 * PostgreSQL gives no foreign partition to a table with a unique index, so the
 * indexes pass for ordinary ones meanwhile.  They are truthful all the same:
 * each includes the distribution column, and the shards enforce it.
 */
CREATE FUNCTION dist_join_internal.create_partitions(rel regclass, anchors regclass[])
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
    PERFORM dist_join_internal.disguise_foreign_keys(rel, true);

    FOR i IN 1 .. cardinality(anchors) LOOP
        server := dist_join_internal.server_of(anchors[i]);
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

    PERFORM dist_join_internal.disguise_foreign_keys(rel, false);
    UPDATE pg_index SET indisunique = true WHERE indexrelid = ANY (keys);
    PERFORM dist_join_internal.inherit_not_valid(rel);
END
$$;

-- Those of a whole tree.  The shards stay.
CREATE FUNCTION dist_join_internal.drop_partitions(root regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shard regclass;
BEGIN
    PERFORM dist_join_internal.lock_table(root);
    FOR shard IN
        SELECT partition FROM dist_join_internal.tree(root) rel, dist_join_internal.partitions_of(rel)
    LOOP
        EXECUTE format('DROP FOREIGN TABLE %s', shard);
    END LOOP;
END
$$;

CREATE FUNCTION dist_join_internal.guard_key(shard text, key name, anchors regclass[]) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join_internal.execute_on(anchors, format($sql$
        CREATE TRIGGER dist_join_key AFTER UPDATE OF %2$I ON %1$s FOR EACH ROW
            WHEN (NOT record_image_eq(ROW(OLD.%2$I), ROW(NEW.%2$I)))
            EXECUTE FUNCTION dist_join.refuse_key_change();
        ALTER TABLE %1$s ENABLE ALWAYS TRIGGER dist_join_key$sql$, shard, key))
$$;

-- Moves a plain table to shards, and returns how many rows it had.
CREATE FUNCTION dist_join_internal.create_shards(rel regclass, key name, anchors regclass[])
RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    attnum CONSTANT int2 := dist_join_internal.attnum(rel, key);
    rows CONSTANT bigint := dist_join_internal.create_remote_tables(rel, anchors, attnum);
BEGIN
    PERFORM dist_join_internal.guard_key(rel::text, key, anchors);

    -- A partitioned table has no TOAST table, and no order.
    UPDATE pg_class SET reloptions = dist_join_internal.storage_parameters(rel) WHERE oid = rel;
    UPDATE pg_index SET indisclustered = false WHERE indrelid = rel;

    PERFORM dist_join_internal.make_partitioned(rel, attnum);
    PERFORM dist_join_internal.create_partitions(rel, anchors);
    RETURN rows;
END
$$;

-- Distributes those tables of a tree that are not distributed yet.
CREATE FUNCTION dist_join_internal.distribute_tree(root regclass, key name, anchors regclass[])
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tables CONSTANT regclass[] := ARRAY(
        SELECT dist_join_internal.tree(root) EXCEPT SELECT relid FROM dist_join.table_catalog ORDER BY 1);
    leaves CONSTANT regclass[] := ARRAY(
        SELECT oid FROM pg_class WHERE oid = ANY (tables) AND relkind = 'r' ORDER BY 1);
    rows numeric;
BEGIN
    IF cardinality(tables) = 0 THEN
        RETURN;
    END IF;
    PERFORM dist_join_internal.refuse('distribute', root, ARRAY(
        SELECT dist_join_internal.distribution_obstacles(root, key) WHERE root = ANY (tables)
        UNION ALL
        SELECT dist_join_internal.remote_obstacles(leaf, anchors)
        FROM unnest(leaves) leaf));

    SELECT sum(dist_join_internal.create_shards(leaf, key, anchors)) INTO rows FROM unnest(leaves) leaf;
    INSERT INTO dist_join.table_catalog SELECT unnest(tables), false, key;
    PERFORM dist_join_internal.arm_foreign_keys(root);

    -- One more partition is no reason to sample all the others again.
    IF rows > 0 THEN
        EXECUTE format('ANALYZE %s', coalesce(
            (SELECT oid::regclass FROM pg_class
             WHERE oid = dist_join_internal.root_of(root) AND reltuples <= 0), root));
    END IF;
END
$$;

-- The datanodes of a tree's newest shards, or NULL.  It looks no further than it must.
CREATE FUNCTION dist_join_internal.newest_anchors(root regclass) RETURNS regclass[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    anchors regclass[];
    child regclass;
BEGIN
    IF EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = root AND partstrat = 'h') THEN
        RETURN nullif(dist_join_internal.anchors_of(root), '{}');
    END IF;
    FOR child IN SELECT inhrelid FROM pg_inherits WHERE inhparent = root ORDER BY 1 DESC LOOP
        anchors := dist_join_internal.newest_anchors(child);
        EXIT WHEN anchors IS NOT NULL;
    END LOOP;
    RETURN anchors;
END
$$;

-- Where a tree's next shards belong.
CREATE FUNCTION dist_join_internal.tree_anchors(root regclass) RETURNS regclass[]
LANGUAGE sql STABLE
RETURN coalesce(dist_join_internal.newest_anchors(root), dist_join_internal.anchors());

-- Returns the tables that it has distributed.
CREATE FUNCTION dist_join_internal.distribute_new_partitions(rel regclass) RETURNS SETOF regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    child record;
BEGIN
    FOR child IN
        SELECT root, key FROM dist_join.table_catalog, dist_join_internal.new_partitions(relid) root
        WHERE relid = rel AND NOT replicated
    LOOP
        PERFORM dist_join_internal.distribute_tree(child.root, child.key,
            dist_join_internal.tree_anchors(dist_join_internal.root_of(rel)));
        RETURN QUERY SELECT dist_join_internal.tree(child.root);
    END LOOP;
END
$$;

CREATE FUNCTION dist_join_internal.analyze_if_analyzed(rel regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (SELECT reltuples >= 0 FROM pg_class WHERE oid = rel) THEN
        EXECUTE format('ANALYZE %s', rel);
    END IF;
END
$$;

-- Tells the user what distribute() has changed for the table's users.
CREATE FUNCTION dist_join_internal.explain_changes(rel regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    locked_out CONSTANT text := (
        SELECT string_agg(r.oid::regrole::text, ', ' ORDER BY rolname) FROM pg_roles r
        WHERE rolcanlogin AND EXISTS (SELECT FROM dist_join_internal.needed_privileges(r.oid, rel, false))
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
            DETAIL = 'A later key must include the distribution column too.';
    END IF;
END
$$;
