
-- Carrying DDL to the shards and the copies; see src/ddl/ddl.c.

-- What DDL must not bring about, because distribute() would have refused it.
CREATE FUNCTION dist_join_internal.obstacles(rel regclass) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join_internal.replication_obstacles(rel)
    FROM dist_join.table_catalog WHERE relid = rel AND replicated
    UNION ALL
    SELECT obstacle FROM dist_join.table_catalog, LATERAL (
        SELECT dist_join_internal.sharding_obstacles(rel, key)
        UNION
        SELECT dist_join_internal.parent_obstacles(rel)
        UNION
        SELECT dist_join_internal.distribution_obstacles(child, key)
        FROM dist_join_internal.new_partitions(rel) child) found (obstacle)
    WHERE relid = rel AND NOT replicated
$$;

CREATE TYPE dist_join_internal.description AS (
    rel oid,
    as_copy boolean,
    anchors regclass[],
    parts dist_join_internal.part[],
    obstacles text[]
);

CREATE FUNCTION dist_join_internal.describe_tables(tables regclass[])
RETURNS dist_join_internal.description[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
RETURN ARRAY(
    SELECT ROW(relid, replicated, dist_join_internal.anchors_of(relid),
               dist_join_internal.parts(relid, replicated),
               ARRAY(SELECT dist_join_internal.obstacles(relid) ORDER BY 1)
           )::dist_join_internal.description
    FROM dist_join.table_catalog
    WHERE relid = ANY (tables)
    ORDER BY relid);

-- A statement that renames or moves something does nothing else, but for ADD ... USING INDEX.
CREATE FUNCTION dist_join_internal.rename_command(old dist_join_internal.part[],
                                                  new dist_join_internal.part[])
RETURNS text
LANGUAGE sql IMMUTABLE
RETURN (SELECT format(CASE
            WHEN o.name = n.name
            THEN 'SELECT dist_join_internal.ensure_schema(%5$L); ALTER TABLE %1$s SET SCHEMA %5$I'
            WHEN kind = 'table' THEN 'ALTER TABLE %1$s RENAME TO %3$I'
            WHEN kind = 'column' THEN 'ALTER TABLE %1$s RENAME %2$I TO %3$I'
            -- A key follows its index, whose renaming keeps nobody out.
            WHEN kind = 'constraint' AND n.definition !~ '^(PRIMARY KEY|UNIQUE)'
            THEN 'ALTER TABLE %1$s RENAME CONSTRAINT %2$I TO %3$I'
            WHEN kind = 'invalid index' THEN 'ALTER INDEX IF EXISTS %4$I.%2$I RENAME TO %3$I'
            ELSE 'ALTER INDEX %4$I.%2$I RENAME TO %3$I' END,
            dist_join_internal.table_name(old), o.name, n.name,
            (SELECT definition FROM unnest(old) WHERE kind = 'table'), n.definition)
        FROM unnest(old) o JOIN unnest(new) n USING (kind, id)
        WHERE kind IN ('table', 'column', 'constraint', 'index', 'unique index', 'invalid index')
          AND (o.name <> n.name OR (kind = 'table' AND o.definition <> n.definition))
          AND ARRAY(SELECT (kind, id)::text FROM unnest(old)) = ARRAY(SELECT (kind, id)::text FROM unnest(new)));

-- On a datanode.
CREATE FUNCTION dist_join_internal.count_from(first bigint, step bigint) RETURNS bigint
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_count_from';

-- On a datanode: its own of some numbers by node_id.  IMMUTABLE, so as to be called once.
CREATE FUNCTION dist_join_internal.own_number(numbers jsonb) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN (SELECT (numbers ->> node_id)::bigint FROM dist_join.identity_catalog WHERE numbers ? node_id);

-- Takes a number from a new column's sequence for each row.  Returns how the shards get them.
CREATE FUNCTION dist_join_internal.reserve_numbers(rel regclass, column_name name, anchors regclass[])
RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    counts CONSTANT bigint[] := dist_join_internal.execute_on(anchors, format(
        'LOCK %s; SELECT dist_join_internal.as_owner(%1$L, %L)', rel, format('SELECT count(*) FROM %s', rel)));
    sequence CONSTANT pg_sequence := (
        SELECT s FROM pg_sequence s
        WHERE seqrelid = pg_get_serial_sequence(dist_join_internal.root_of(rel)::text, column_name)::regclass);
    firsts jsonb := '{}';
    first bigint;
    last numeric;
BEGIN
    FOR i IN 1 .. cardinality(anchors) LOOP
        CONTINUE WHEN counts[i] = 0;
        first := nextval(sequence.seqrelid);
        last := first + (counts[i] - 1)::numeric * sequence.seqincrement;
        PERFORM setval(sequence.seqrelid, least(greatest(last, sequence.seqmin), sequence.seqmax)::bigint);

        -- For core's error.
        PERFORM nextval(sequence.seqrelid) WHERE last NOT BETWEEN sequence.seqmin AND sequence.seqmax;
        firsts := firsts || (SELECT jsonb_build_object(node_id, first) FROM dist_join.node_catalog
                             WHERE dist_join_internal.anchor(node_id) = anchors[i]);
    END LOOP;
    RETURN format('dist_join_internal.count_from(dist_join_internal.own_number(%L), %s)',
                  firsts, sequence.seqincrement);
END
$$;

/*
 * With a column's type, core makes its indexes and constraints anew.  So does a shard, and
 * without reading the rows where it can.  This gives them their new ids beforehand.  A copy's
 * index that has got a key's name is taken for another.
 */
CREATE FUNCTION dist_join_internal.follow_ids(old dist_join_internal.part[], new dist_join_internal.part[])
RETURNS dist_join_internal.part[]
LANGUAGE sql IMMUTABLE
RETURN ARRAY(
    SELECT ROW(o.kind, coalesce(n.id, (SELECT -id FROM unnest(new) WHERE (kind, id) = ('index', o.id) AND name <> o.name), o.id),
               o.name, o.definition)::dist_join_internal.part
    FROM unnest(old) o LEFT JOIN unnest(new) n
         ON (n.kind, n.name, n.definition) = (o.kind, o.name, o.definition)
            AND o.kind IN ('constraint', 'index', 'unique index')
            -- A column that goes takes them along.
            AND NOT EXISTS (SELECT id FROM unnest(old) WHERE kind = 'column'
                            EXCEPT SELECT id FROM unnest(new) WHERE kind = 'column'));

-- The subcommands of ALTER TABLE that change a column's values.
CREATE FUNCTION dist_join_internal.conversion(old dist_join_internal.part[], new dist_join_internal.part[],
                                              attnum bigint, conversions jsonb)
RETURNS text
LANGUAGE sql IMMUTABLE
RETURN (SELECT concat_ws(', ',
            CASE WHEN n.definition <> o.definition OR conversions ->> n.name IS NOT NULL
                 THEN format('ALTER %I TYPE %s%s', n.name, n.definition, ' USING ' || (conversions ->> n.name)) END,
            (SELECT format('ALTER %I SET EXPRESSION AS %s', name, substring(definition FROM '[(].*[)]'))
             FROM unnest(new) WHERE (kind, id) = ('generation', attnum) AND conversions ? name))
        FROM unnest(old) o JOIN unnest(new) n USING (kind, id) WHERE (kind, id) = ('column', attnum));

/*
 * The commands that take a shard from one description to another.  What fills
 * a new column, or converts an old one, is given by the column's name.
 */
CREATE FUNCTION dist_join_internal.alter_commands(old dist_join_internal.part[],
                                                  new dist_join_internal.part[],
                                                  fills jsonb, conversions jsonb)
RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH pair AS (
        SELECT kind, id, coalesce(n.name, o.name) AS name, n AS part,
               o.definition AS was, n.definition AS becomes,
               expressions ? n.name AS computed, expressions ->> n.name AS expression,
               (SELECT dist_join_internal.table_name(new)) AS tab,
               id IN (SELECT id FROM unnest(old) WHERE kind = 'column'
                      INTERSECT SELECT id FROM unnest(new) WHERE kind = 'column') AS column_stays
        FROM unnest(old) o FULL JOIN unnest(new) n USING (kind, id),
             LATERAL (SELECT CASE WHEN o.name IS NULL THEN fills ELSE conversions END) e (expressions)),
    -- By ADD CONSTRAINT ... USING INDEX.
    promoted AS (
        SELECT key.id AS key_id, index.id AS index_id, index.name AS index_name
        FROM pair key JOIN pair index ON index.id = dist_join_internal.index_of(key.part)
        WHERE key.kind = 'constraint' AND index.kind = 'unique index' AND index.becomes IS NULL),
    command (step, id, sql) AS (
        SELECT 2, id, format('ALTER TABLE %s DROP CONSTRAINT IF EXISTS %I', tab, name)
        FROM pair WHERE kind = 'constraint' AND was IS NOT NULL
                    AND (becomes IS NULL OR (id = 0 AND becomes <> was))
        UNION ALL
        SELECT 2, id, format('DROP INDEX IF EXISTS %I.%I',
                             (SELECT definition FROM unnest(new) WHERE kind = 'table'), name)
        FROM pair WHERE kind IN ('index', 'unique index', 'invalid index') AND becomes IS NULL
                    AND id NOT IN (SELECT index_id FROM promoted)
        UNION ALL
        SELECT DISTINCT 2, 0, format('SELECT dist_join_internal.drop_indexes(%L, NULL)', tab)
        FROM pair WHERE kind IN ('constraint', 'index', 'unique index') AND becomes IS NULL
        UNION ALL
        SELECT 3, id, format('ALTER TABLE %s ALTER %I %s', tab, name, CASE kind
            WHEN 'generation' THEN 'DROP EXPRESSION'
            WHEN 'not null' THEN 'DROP NOT NULL'
            WHEN 'compression' THEN 'SET COMPRESSION DEFAULT'
            WHEN 'statistics' THEN 'SET STATISTICS -1'
            WHEN 'storage' THEN 'SET STORAGE ' || (
                SELECT dist_join_internal.storage_name(attstorage) FROM pg_attribute
                WHERE attrelid = tab::regclass AND attnum = id) END)
        FROM pair WHERE kind <> 'column' AND column_stays AND becomes IS NULL
        UNION ALL
        -- One command, so that the table is rewritten once and from its old values.
        SELECT 4, 0, format('ALTER TABLE %s ', tab) || string_agg(CASE
            WHEN becomes IS NULL THEN format('DROP IF EXISTS %I', name)
            WHEN was IS NULL THEN format('ADD %s%s',
                dist_join_internal.column_definition(new, id), ' DEFAULT (' || expression || ')')
            ELSE dist_join_internal.conversion(old, new, id, conversions)
            END, ', ' ORDER BY
                -- A generated column goes before those that it is made of.
                becomes IS NULL AND id IN (SELECT id FROM unnest(old) WHERE kind = 'generation') DESC, id)
        FROM pair WHERE kind = 'column' AND (was IS DISTINCT FROM becomes OR computed)
        GROUP BY tab
        UNION ALL
        SELECT 5, id, format('ALTER TABLE %s ALTER %I DROP DEFAULT', tab, name)
        FROM pair WHERE kind = 'column' AND was IS NULL AND expression IS NOT NULL
        UNION ALL
        SELECT 6, id, CASE
            WHEN key_id IS NOT NULL
            THEN format('ALTER TABLE %s ADD CONSTRAINT %I %s USING INDEX %I%s', tab, name,
                        substring(becomes FROM '^PRIMARY KEY|^UNIQUE'), index_name,
                        substring(becomes FROM '[^)]*$'))
            WHEN kind = 'constraint' AND id <> 0 AND was IS NOT NULL
            THEN format('ALTER TABLE %s VALIDATE CONSTRAINT %I', tab, name)
            ELSE dist_join_internal.add_command(tab, part) END
        FROM pair LEFT JOIN promoted ON (kind, id) = ('constraint', key_id)
        WHERE kind NOT IN ('table', 'column', 'generation', 'replica identity', 'invalid index')
          AND becomes IS NOT NULL AND becomes IS DISTINCT FROM was
          -- New parameters are for alter_storage().
          AND (kind NOT IN ('index', 'unique index') OR was IS NULL)
        UNION ALL
        -- Its index may have been made anew, under the same name.
        SELECT 7, id, dist_join_internal.add_command(tab, part)
        FROM pair WHERE kind = 'replica identity'
                    AND (becomes <> was OR (becomes LIKE 'USING %' AND EXISTS (SELECT FROM pair WHERE was IS NULL))))
    SELECT string_agg(sql, '; ' ORDER BY step, id) FROM command
$$;

-- Tells a table's foreign partitions the present name of its shards.
CREATE FUNCTION dist_join_internal.follow_name(rel regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shard record;
BEGIN
    FOR shard IN
        SELECT partition, nspname, relname
        FROM dist_join_internal.partitions_of(rel), pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        -- An open cursor would be in the way, also when only an index has a new name.
        WHERE c.oid = rel AND NOT EXISTS (
            SELECT FROM pg_foreign_table
            WHERE ftrelid = partition
              AND ftoptions @> ARRAY['schema_name=' || nspname, 'table_name=' || relname])
    LOOP
        EXECUTE format('ALTER FOREIGN TABLE %s OPTIONS (SET schema_name %L, SET table_name %L)',
                       shard.partition, shard.nspname, shard.relname);
    END LOOP;
END
$$;

CREATE FUNCTION dist_join_internal.forget_dropped_tables() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dropped CONSTANT regclass[] := ARRAY(
        SELECT relid FROM dist_join.table_catalog
        WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = relid));
BEGIN
    -- Even a DELETE of nothing would discard every cached plan.
    IF cardinality(dropped) > 0 THEN
        DELETE FROM dist_join.table_catalog WHERE relid = ANY (dropped);
        DELETE FROM dist_join.copy_catalog WHERE relid = ANY (dropped);
    END IF;
END
$$;

-- Returns whether there was a rename.
CREATE FUNCTION dist_join_internal.propagate_rename(old dist_join_internal.description) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    new CONSTANT dist_join_internal.part[] := dist_join_internal.parts(old.rel, old.as_copy);
    command CONSTANT text := dist_join_internal.rename_command(old.parts, new);
BEGIN
    IF command IS NOT NULL THEN
        PERFORM dist_join_internal.provide_objects(old.rel, old.as_copy);
        PERFORM dist_join_internal.sync_schema_rights(old.rel, old.anchors);
        PERFORM dist_join_internal.execute_on(old.anchors, command);
        PERFORM dist_join_internal.follow_name(old.rel);
        UPDATE dist_join.table_catalog SET key = n.name
        FROM unnest(old.parts) o JOIN unnest(new) n USING (kind, id)
        WHERE relid = old.rel AND kind = 'column' AND o.name = key;
    END IF;
    RETURN command IS NOT NULL;
END
$$;

CREATE FUNCTION dist_join_internal.propagate_changes(old dist_join_internal.description, fills jsonb,
                                                     conversions jsonb, settings text[])
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    new CONSTANT dist_join_internal.part[] := dist_join_internal.parts(old.rel, old.as_copy);
    key CONSTANT dist_join_internal.part := (
        SELECT p FROM unnest(new) p, dist_join.table_catalog t
        WHERE relid = old.rel AND (kind, name) = ('column', t.key));
    converts_key CONSTANT boolean := key.kind IS NOT NULL
        AND (key <> ALL (old.parts) OR conversions ? key.name);
    command text;
BEGIN
    IF old.as_copy THEN
        PERFORM dist_join_internal.enable_triggers(old.rel);
        IF conversions <> '{}'
            OR ARRAY(SELECT p FROM unnest(old.parts) p WHERE kind <> 'index')
            <> ARRAY(SELECT p FROM unnest(new) p WHERE kind <> 'index') THEN
            PERFORM dist_join_internal.remake_copies(old.rel);
            RETURN;
        END IF;
    END IF;

    fills := fills || coalesce((
        SELECT jsonb_object_agg(name, dist_join_internal.reserve_numbers(old.rel, name, old.anchors))
        FROM unnest(new) WHERE kind = 'column' AND fills -> name = 'null' AND old.anchors <> '{}'), '{}');
    command := dist_join_internal.alter_commands(
        dist_join_internal.follow_ids(old.parts, new), new, fills, conversions);

    IF command IS NOT NULL THEN
        PERFORM dist_join_internal.provide_objects(old.rel, old.as_copy);
        PERFORM dist_join_internal.execute_on(old.anchors,
            format('DROP TRIGGER IF EXISTS dist_join_key ON %s', old.rel::regclass)) WHERE converts_key;

        -- Afterwards the session must be as src/session/login.c set it up.
        PERFORM dist_join_internal.execute_on(old.anchors, concat_ws('; ',
            array_to_string(settings, '; '), command,
            'SET LOCAL timezone = UTC; SET LOCAL datestyle = ISO',
            'SET LOCAL intervalstyle = postgres; SET LOCAL extra_float_digits = 1',
            'SET LOCAL bytea_output = hex; SET LOCAL quote_all_identifiers TO DEFAULT',
            'SET LOCAL timezone_abbreviations TO DEFAULT; SET LOCAL xmloption TO DEFAULT'));
        PERFORM dist_join_internal.guard_key(old.rel::regclass::text, key.name, old.anchors) WHERE converts_key;
    END IF;
END
$$;

-- Runs subcommands of ALTER TABLE on the shards or copies of a table, or on their indexes.
CREATE FUNCTION dist_join_internal.alter_storage(rel regclass, commands text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    anchors CONSTANT regclass[] := dist_join_internal.anchors_of(
        coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = rel), rel));
BEGIN
    -- A copy lacks the index of an exclusion constraint.
    PERFORM dist_join_internal.execute_on(anchors,
        format('ALTER TABLE IF EXISTS %s %s', rel, array_to_string(commands, ', ')));
    PERFORM dist_join_internal.mirror_parameters(rel, anchors[1]);
END
$$;

-- Makes a table a local one for one statement.  Returns what scatter_after_change() needs.
CREATE FUNCTION dist_join_internal.gather_for_change(root regclass) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    placement jsonb;
BEGIN
    PERFORM dist_join_internal.lock_table(root);
    SELECT jsonb_build_object('key', key, 'anchors', dist_join_internal.tree_anchors(root)::text)
    INTO placement FROM dist_join.table_catalog WHERE relid = root;

    RAISE NOTICE USING
        MESSAGE = format('the rows of table %s pass through the coordinator', root),
        DETAIL = 'Only it can compute their new values, or tell where they now belong.';
    PERFORM dist_join_internal.gather_tree(root);
    RETURN placement;
END
$$;

CREATE FUNCTION dist_join_internal.scatter_after_change(root regclass, placement jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key CONSTANT name := placement ->> 'key';
BEGIN
    PERFORM dist_join_internal.refuse('make this change to', root, ARRAY(
        SELECT format('Type %s has no hash function: distribute by another column than %I.', atttypid::regtype, key)
        FROM pg_attribute WHERE (attrelid, attname) = (root, key) AND NOT dist_join_internal.is_hashable(atttypid)
        UNION ALL
        SELECT dist_join_internal.distribution_obstacles(root, key)));
    PERFORM dist_join_internal.check_key(root, key);
    PERFORM dist_join_internal.distribute_tree(root, key, (placement ->> 'anchors')::regclass[]);
    PERFORM dist_join_internal.sync_access(ARRAY[root]);
END
$$;

-- Gives back the foreign partitions that drop_partitions() took away.
CREATE FUNCTION dist_join_internal.restore_partitions(old dist_join_internal.description) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF cardinality(dist_join_internal.anchors_of(old.rel)) = cardinality(old.anchors) THEN
        RETURN false;
    END IF;
    PERFORM dist_join_internal.create_partitions(old.rel, old.anchors);
    RETURN true;
END
$$;

-- Each of the descriptions is a result of describe_tables(), from before the statement.
CREATE FUNCTION dist_join_internal.propagate(descriptions text[], fills jsonb, conversions jsonb,
                                             settings text[])
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tables CONSTANT dist_join_internal.description[] := ARRAY(
        SELECT unnest(some_tables::dist_join_internal.description[]) FROM unnest(descriptions) some_tables);
    old dist_join_internal.description;
    kept dist_join_internal.description[] := '{}';
    changed regclass[];
    renamed boolean := false;
BEGIN
    FOREACH old IN ARRAY tables LOOP
        IF EXISTS (SELECT FROM pg_class WHERE oid = old.rel) THEN
            kept := kept || old;
            renamed := dist_join_internal.propagate_rename(old) OR renamed;
        ELSE
            PERFORM dist_join_internal.drop_remote_tables(
                dist_join_internal.table_name(old.parts), old.anchors);
        END IF;
    END LOOP;
    IF cardinality(kept) < cardinality(tables) THEN
        PERFORM dist_join_internal.forget_dropped_tables();
    END IF;
    changed := ARRAY(SELECT rel FROM unnest(kept));

    IF NOT renamed THEN
        PERFORM dist_join_internal.refuse('make this change to', root, array_agg(obstacle))
        FROM unnest(changed) rel, dist_join_internal.root_of(rel) root,
             dist_join_internal.obstacles(rel) obstacle
        WHERE obstacle NOT IN (SELECT unnest(obstacles) FROM unnest(tables))
        GROUP BY root;

        PERFORM dist_join_internal.propagate_changes(t, fills, conversions, settings)
        FROM unnest(kept) t;
        PERFORM dist_join_internal.analyze_if_analyzed(top)
        FROM (SELECT DISTINCT (SELECT relid FROM pg_partition_ancestors(rel) WITH ORDINALITY
                               WHERE relid = ANY (changed) ORDER BY ordinality DESC LIMIT 1)
              FROM unnest(kept) t WHERE dist_join_internal.restore_partitions(t) ORDER BY 1) remade (top);
        PERFORM dist_join_internal.follow_owner(rel) FROM unnest(changed) rel;
        changed := changed || ARRAY(
            SELECT dist_join_internal.distribute_new_partitions(rel) FROM unnest(changed) rel);
    END IF;
    PERFORM dist_join_internal.sync_tables(changed) WHERE cardinality(changed) > 0;
END
$$;

-- Foreign partitions belong to the owner of their table.
CREATE FUNCTION dist_join_internal.follow_owner(rel regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner CONSTANT regrole := (SELECT relowner FROM pg_class WHERE oid = rel);
    shard regclass;
BEGIN
    FOR shard IN
        SELECT partition FROM dist_join_internal.partitions_of(rel) JOIN pg_class ON oid = partition
        WHERE relowner <> owner
    LOOP
        EXECUTE format('ALTER FOREIGN TABLE %s OWNER TO %s', shard, owner);
    END LOOP;
END
$$;
