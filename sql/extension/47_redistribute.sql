
/*
 * Moving a distributed table to another key or to other datanodes.
 *
 * An INSERT ... SELECT takes the rows to a staging table, which is distributed as
 * the table is to be.  Each datanode copies its part into a new shard, and indexes
 * that.  All this happens in a schema apart, so the old shards can still be read
 * and the new ones have their final names.  Only the switch keeps readers out.
 */

CREATE FUNCTION dist_join_internal.fill_staging(staging regclass, command text, may_stream boolean)
RETURNS bigint
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_fill_staging';

CREATE FUNCTION dist_join_internal.is_own_xid(xid) RETURNS boolean
LANGUAGE C STRICT STABLE AS 'MODULE_PATHNAME', 'dist_join_is_own_xid';

-- On a datanode.
CREATE FUNCTION dist_join_internal.freeze_staged_rows(staging regclass, shard regclass) RETURNS bigint
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_freeze_staged_rows';

CREATE FUNCTION dist_join_internal.change_hash_key(rel regclass, key int2) RETURNS void
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_change_hash_key';

-- The tables of a tree that have shards.
CREATE FUNCTION dist_join_internal.leaves(root regclass) RETURNS SETOF regclass
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT rel FROM dist_join_internal.tree(root) rel
    WHERE cardinality(dist_join_internal.anchors_of(rel)) > 0 ORDER BY rel;
END;

/*
 * An enum value hashes as its OID on the coordinator would as an integer.  This is an
 * expression from which a datanode can have that; NULL if the key is not an enum.
 */
CREATE FUNCTION dist_join_internal.enum_oid_expression(leaf regclass, key name) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH types AS (
        SELECT t.oid, typtype
        FROM pg_attribute, dist_join_internal.types_within(atttypid) within JOIN pg_type t ON t.oid = within
        WHERE (attrelid, attname) = (leaf, key) AND typtype <> 'd')
    SELECT format('CASE %I::%s %s END', key, enumtypid::regtype,
                  string_agg(format('WHEN %L THEN %s', enumlabel, e.oid::int4), ' ' ORDER BY enumsortorder))
    FROM pg_enum e WHERE enumtypid = ALL (SELECT oid FROM types) GROUP BY enumtypid
$$;

-- The stored columns.  A value stays as the staging table has compressed it.
CREATE FUNCTION dist_join_internal.staging_parts(leaf regclass) RETURNS dist_join_internal.part[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT p FROM dist_join_internal.describe_columns(leaf, as_copy => false) p
                           JOIN pg_attribute ON (attrelid, attnum) = (leaf, id)
             WHERE kind IN ('column', 'storage', 'compression') AND attgenerated <> 'v'
             ORDER BY id, kind);

/*
 * It has the owner of the table, and nothing that could fire.  An enum key's OID goes
 * into one more column.
 *
 * It is logged: a server that crashes just after rolling back the creation of an
 * unlogged table fails to recover.
 */
CREATE FUNCTION dist_join_internal.create_staging(leaf regclass, key name, anchors regclass[])
RETURNS regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    schema CONSTANT name := dist_join_internal.schema_apart(leaf) || '_staging';
    staging CONSTANT text := format('%I.staging', schema);
    owner CONSTANT regrole := (SELECT relowner FROM pg_class WHERE oid = leaf);
BEGIN
    EXECUTE format('CREATE SCHEMA %I; %s', schema,
        dist_join_internal.create_command(staging, dist_join_internal.staging_parts(leaf), NULL));
    IF dist_join_internal.enum_oid_expression(leaf, key) IS NOT NULL THEN
        key := schema;
        EXECUTE format('ALTER TABLE %s ADD %I int4', staging, key);
    END IF;

    -- Another superuser may have no user mapping, and has the caller's rights anyway.
    IF NOT (SELECT rolsuper FROM pg_roles WHERE oid = owner) THEN
        EXECUTE format('ALTER TABLE %1$s OWNER TO %2$s; GRANT INSERT ON %1$s TO %2$s', staging, owner);
    END IF;

    PERFORM dist_join_internal.create_shards(staging::regclass, key, anchors);
    INSERT INTO dist_join.table_catalog VALUES (staging::regclass, false, key);

    -- Logical decoding skips the transient table of a rewrite.
    PERFORM dist_join_internal.execute_as_admins(anchors, format(
        'UPDATE pg_class SET relrewrite = oid
         WHERE oid IN (SELECT unnest(ARRAY[oid, reltoastrelid]) FROM pg_class WHERE oid = %L::regclass)',
        staging));
    RETURN staging::regclass;
END
$$;

CREATE FUNCTION dist_join_internal.drop_staging(staging regclass, anchors regclass[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    command CONSTANT text := (SELECT format('DROP TABLE %s; DROP SCHEMA %s', staging, relnamespace::regnamespace)
                              FROM pg_class WHERE oid = staging);
BEGIN
    PERFORM dist_join_internal.execute_as_admins(anchors, command);
    DELETE FROM dist_join.table_catalog WHERE relid = staging;
    EXECUTE command;
END
$$;

/*
 * Only the coordinator can hash a value by its OID.  Nor can datanodes log in to
 * each other with passwords that this transaction has set.
 */
CREATE FUNCTION dist_join_internal.may_stream(staging regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT NOT dist_join_internal.hashes_by_oid(atttypid)
       AND NOT EXISTS (SELECT FROM dist_join.link_catalog WHERE dist_join_internal.is_own_xid(xmin))
    FROM dist_join.table_catalog JOIN pg_attribute ON (attrelid, attname) = (relid, key)
    WHERE relid = staging
$$;

CREATE FUNCTION dist_join_internal.stage_rows(leaf regclass, staging regclass, key name) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    command CONSTANT text := format('INSERT INTO %s SELECT %s FROM %s', staging,
        (SELECT string_agg(CASE WHEN dist_join_internal.attnum(leaf, attname) > 0 THEN quote_ident(attname)
                                ELSE dist_join_internal.enum_oid_expression(leaf, key) END,
                           ', ' ORDER BY attnum)
         FROM pg_attribute WHERE attrelid = staging AND attnum > 0),
        leaf);
BEGIN
    RETURN dist_join_internal.fill_staging(staging, command, dist_join_internal.may_stream(staging));
END
$$;

-- Makes a table's new shards beside its present ones, and returns how many rows they have.
CREATE FUNCTION dist_join_internal.build_shards(leaf regclass, staging regclass, key name, anchors regclass[])
RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts CONSTANT dist_join_internal.part[] := dist_join_internal.parts(leaf, as_copy => false);
    shard CONSTANT text := dist_join_internal.new_shard_name(leaf);
    options CONSTANT text := dist_join_internal.execute_on((dist_join_internal.anchors_of(leaf))[1],
        format('SELECT dist_join_internal.storage_options(%L)', leaf));
    rows CONSTANT bigint := dist_join_internal.stage_rows(leaf, staging, key);
    stored numeric;
BEGIN
    PERFORM dist_join_internal.provide_objects(leaf, as_copy => false);

    PERFORM dist_join_internal.open_schema_apart(leaf, anchors);
    PERFORM dist_join_internal.execute_on(anchors, dist_join_internal.create_command(shard, parts, options));

    SELECT sum(answer::bigint) INTO stored FROM unnest(dist_join_internal.execute_as_admins(anchors, format($sql$
        SELECT dist_join_internal.apply_owner(%2$L, pg_get_userbyid(relowner))
        FROM pg_class WHERE oid = %1$L::regclass;
        SELECT dist_join_internal.freeze_staged_rows(%1$L, %2$L)$sql$, staging, shard))) answer;
    IF stored <> rows THEN
        RAISE data_corrupted USING
            MESSAGE = format('the new shards of table %s have %s rows instead of %s', leaf, stored, rows),
            HINT = 'The table is unchanged. Run dist_join.check().';
    END IF;

    PERFORM dist_join_internal.add_indexes_and_constraints(shard, parts, anchors);
    PERFORM dist_join_internal.guard_key(shard, key, anchors);
    RETURN rows;
END
$$;

-- The same for a tree.  Partitions that are alike share a staging table, which saves many locks.
CREATE FUNCTION dist_join_internal.build_tree(root regclass, key name, anchors regclass[]) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    alike regclass[];
    staging regclass;
    leaf regclass;
    rows bigint := 0;
BEGIN
    FOR alike IN
        SELECT array_agg(rel ORDER BY rel) FROM dist_join_internal.leaves(root) rel JOIN pg_class ON oid = rel
        GROUP BY relowner, dist_join_internal.staging_parts(rel) ORDER BY 1
    LOOP
        staging := dist_join_internal.create_staging(alike[1], key, anchors);
        FOREACH leaf IN ARRAY alike LOOP
            rows := rows + dist_join_internal.build_shards(leaf, staging, key, anchors);
        END LOOP;
        PERFORM dist_join_internal.drop_staging(staging, anchors);
    END LOOP;
    RETURN rows;
END
$$;

-- Puts what build_shards() has made in the place of a table's shards.
CREATE FUNCTION dist_join_internal.switch_shards(leaf regclass, key name, anchors regclass[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM dist_join_internal.execute_on(dist_join_internal.anchors_of(leaf), format('DROP TABLE %s', leaf));
    PERFORM dist_join_internal.close_schema_apart(leaf, anchors);

    PERFORM dist_join_internal.drop_partitions(leaf);
    PERFORM dist_join_internal.change_hash_key(leaf, dist_join_internal.attnum(leaf, key));
    PERFORM dist_join_internal.create_partitions(leaf, anchors);
END
$$;

/*
 * A transaction that has read a table and waits to write it is in deadlock with the
 * switch.  Core would fail whoever comes last, and so undo the whole move.
 */
CREATE FUNCTION dist_join_internal.lock_for_switch(tables regclass[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    attempts CONSTANT int := 100;
BEGIN
    FOR attempt IN 1 .. attempts LOOP
        BEGIN
            PERFORM dist_join_internal.lock_table(rel) FROM unnest(tables) rel;
            RETURN;
        EXCEPTION WHEN deadlock_detected THEN
            IF attempt = attempts THEN
                RAISE;
            END IF;
        END;

        PERFORM pg_cancel_backend(pid)
        FROM (SELECT DISTINCT pid FROM pg_locks
              WHERE granted AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
                AND relation IN (SELECT unnest(tables)
                                 UNION SELECT relid FROM unnest(tables) rel, pg_partition_tree(rel))) reader
        WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid));
        PERFORM pg_sleep(0.001 * attempt);
    END LOOP;
END
$$;

CREATE FUNCTION dist_join_internal.check_move(root regclass, key name, anchors regclass[]) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join_internal.refuse('distribute', root, ARRAY(
        SELECT dist_join_internal.key_obstacles(rel, key) FROM dist_join_internal.tree(root) rel
        UNION ALL
        SELECT dist_join_internal.remote_obstacles(leaf,
            ARRAY(SELECT unnest(anchors) EXCEPT SELECT unnest(dist_join_internal.anchors_of(leaf)) ORDER BY 1))
        FROM dist_join_internal.leaves(root) leaf))
$$;

-- A predefined role has no counterpart on the datanodes, so no query can run as it.
CREATE FUNCTION dist_join_internal.can_stage(root regclass) RETURNS boolean
LANGUAGE sql STABLE
RETURN NOT EXISTS (SELECT FROM dist_join_internal.leaves(root) leaf JOIN pg_class ON oid = leaf
                   WHERE pg_get_userbyid(relowner) ~ '^pg_');

/*
 * Moves whole trees; with no key, each by its own.  All are copied before any is
 * switched.  The caller may name other tables that it needs to lock from then on.
 */
CREATE FUNCTION dist_join_internal.redistribute(roots regclass[], new_key name, anchors regclass[],
                                                others regclass[] DEFAULT '{}')
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    moves dist_join.table_catalog[];
    move dist_join.table_catalog;
    filled regclass[] := '{}';
BEGIN
    PERFORM dist_join_internal.lock_table(root, admits_readers => true) FROM unnest(roots) root;
    moves := ARRAY(SELECT ROW(relid, replicated, coalesce(new_key, key))::dist_join.table_catalog
                   FROM dist_join.table_catalog WHERE relid = ANY (roots) ORDER BY relid);
    PERFORM dist_join_internal.check_move(relid, key, anchors) FROM unnest(moves);

    FOREACH move IN ARRAY moves LOOP
        CONTINUE WHEN NOT dist_join_internal.can_stage(move.relid);
        IF dist_join_internal.build_tree(move.relid, move.key, anchors) > 0 THEN
            filled := filled || move.relid;
        END IF;
    END LOOP;

    PERFORM dist_join_internal.lock_for_switch(roots || others);
    FOREACH move IN ARRAY moves LOOP
        IF dist_join_internal.can_stage(move.relid) THEN
            PERFORM dist_join_internal.switch_shards(leaf, move.key, anchors)
            FROM dist_join_internal.leaves(move.relid) leaf;
            UPDATE dist_join.table_catalog SET key = move.key
            WHERE relid IN (SELECT dist_join_internal.tree(move.relid));
        ELSE
            PERFORM dist_join_internal.gather_tree(move.relid);
            PERFORM dist_join_internal.distribute_tree(move.relid, move.key, anchors);
        END IF;
        PERFORM dist_join_internal.sync_access(ARRAY[move.relid]);

        IF move.relid = ANY (filled) THEN
            EXECUTE format('ANALYZE %s', move.relid);
        END IF;
    END LOOP;
END
$$;
