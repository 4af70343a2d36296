
-- Spreading a table over the datanodes.

CREATE FUNCTION dist_join.is_hashable(type regtype) RETURNS boolean
LANGUAGE C STRICT STABLE AS 'MODULE_PATHNAME', 'dist_join_is_hashable';

CREATE FUNCTION dist_join.make_partitioned(rel regclass, key int2) RETURNS void
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_make_partitioned';

CREATE FUNCTION dist_join.attnum(rel regclass, column_name name) RETURNS int2
LANGUAGE sql STABLE
RETURN (SELECT attnum FROM pg_attribute
        WHERE attrelid = rel AND attname = column_name AND attnum > 0);

CREATE FUNCTION dist_join.lock_table(rel regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_class WHERE oid = rel AND relkind IN ('r', 'p')) THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is not a table', coalesce(rel::text, 'NULL'));
    END IF;
    EXECUTE format('LOCK %s', rel);
END
$$;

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
 * indexes pass for ordinary ones meanwhile.  Afterwards they are marked as
 * invalid, like those of CREATE UNIQUE INDEX ON ONLY: they define keys that
 * only the shards can enforce.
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

    UPDATE pg_index SET indisunique = true, indisvalid = false
    WHERE indexrelid = ANY (keys)
       OR indexrelid IN (SELECT pg_partition_ancestors(key) FROM unnest(keys) key);
END
$$;

-- Moves a plain table to shards, and returns how many rows it had.
CREATE FUNCTION dist_join.create_shards(rel regclass, key name, anchors regclass[])
RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rows bigint;
BEGIN
    PERFORM dist_join.execute_on(anchors, dist_join.create_table_command(rel));
    rows := dist_join.send_rows(rel, anchors, dist_join.attnum(rel, key));
    PERFORM dist_join.execute_on(anchors, command)
    FROM dist_join.part_definitions(rel);

    -- What describes storage has no meaning for a partitioned table.
    UPDATE pg_class SET reloptions = NULL WHERE oid = rel;
    UPDATE pg_index SET indisclustered = false WHERE indrelid = rel;

    PERFORM dist_join.make_partitioned(rel, dist_join.attnum(rel, key));
    PERFORM dist_join.create_partitions(rel, anchors);
    RETURN rows;
END
$$;

CREATE FUNCTION dist_join.distribute(relation regclass, key text DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM dist_join.begin_administration(changes_nodes => false);
    PERFORM dist_join.require_datanodes();
    PERFORM dist_join.lock_table(relation);
    IF EXISTS (SELECT FROM dist_join.table_catalog WHERE relid = relation) THEN
        RAISE duplicate_object USING
            MESSAGE = format('table %s is already distributed', relation);
    END IF;
    key := coalesce(key, dist_join.default_key(relation));
    PERFORM dist_join.check_key(relation, key);

    IF dist_join.create_shards(relation, key, dist_join.anchors()) > 0 THEN
        PERFORM dist_join.execute_on(dist_join.anchors(), format('ANALYZE %s', relation));
        EXECUTE format('ANALYZE %s', relation);
    END IF;
    INSERT INTO dist_join.table_catalog VALUES (relation, false, key);
END
$$;
