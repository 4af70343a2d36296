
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

-- A statement that renames or moves something does nothing else.
CREATE FUNCTION dist_join_internal.rename_command(old dist_join_internal.part[],
                                                  new dist_join_internal.part[])
RETURNS text
LANGUAGE sql IMMUTABLE
RETURN (SELECT format(CASE
            WHEN o.name = n.name
            THEN 'SELECT dist_join_internal.ensure_schema(%5$L); ALTER TABLE %1$s SET SCHEMA %5$I'
            WHEN kind = 'table' THEN 'ALTER TABLE %1$s RENAME TO %3$I'
            WHEN kind = 'column' THEN 'ALTER TABLE %1$s RENAME %2$I TO %3$I'
            WHEN kind = 'constraint' THEN 'ALTER TABLE %1$s RENAME CONSTRAINT %2$I TO %3$I'
            ELSE 'ALTER INDEX %4$I.%2$I RENAME TO %3$I' END,
            dist_join_internal.table_name(old), o.name, n.name,
            (SELECT definition FROM unnest(old) WHERE kind = 'table'), n.definition)
        FROM unnest(old) o JOIN unnest(new) n USING (kind, id)
        WHERE kind IN ('table', 'column', 'constraint', 'index', 'unique index')
          AND (o.name <> n.name OR (kind = 'table' AND o.definition <> n.definition)));

-- On a datanode.
CREATE FUNCTION dist_join_internal.require_empty(rel regclass, column_name name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF dist_join_internal.as_owner(rel, format('SELECT 1 FROM %s LIMIT 1', rel)) IS NOT NULL THEN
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
    command (step, id, sql) AS (
        SELECT 1, id, format('SELECT dist_join_internal.require_empty(%L, %L)', tab, name)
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
                SELECT dist_join_internal.storage_name(attstorage) FROM pg_attribute
                WHERE attrelid = tab::regclass AND attnum = id) END)
        FROM pair WHERE kind <> 'column' AND column_stays AND becomes IS NULL
        UNION ALL
        -- One command, so that the table is rewritten once and from its old values.
        SELECT 4, 0, format('ALTER TABLE %s ', tab) || string_agg(CASE
            WHEN becomes IS NULL THEN format('DROP %I', name)
            WHEN was IS NULL THEN format('ADD %s%s',
                dist_join_internal.column_definition(new, id), ' DEFAULT (' || expression || ')')
            ELSE format('ALTER %I TYPE %s%s', name, becomes, ' USING ' ||
                CASE WHEN computed THEN coalesce(expression, 'NULL') END)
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
            WHEN kind = 'constraint' AND id <> 0 AND was IS NOT NULL
            THEN format('ALTER TABLE %s VALIDATE CONSTRAINT %I', tab, name)
            ELSE dist_join_internal.add_command(tab, part) END
        FROM pair WHERE kind NOT IN ('table', 'column', 'generation')
                    AND becomes IS NOT NULL AND becomes IS DISTINCT FROM was)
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
    command text := dist_join_internal.alter_commands(old.parts, new, fills, conversions);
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

    IF command IS NOT NULL THEN
        PERFORM dist_join_internal.provide_objects(old.rel, old.anchors, old.as_copy);

        -- Afterwards the session must be as src/session/login.c set it up.
        PERFORM dist_join_internal.execute_on(old.anchors, concat_ws('; ',
            array_to_string(settings, '; '), command,
            'SET LOCAL timezone = UTC; SET LOCAL datestyle = ISO',
            'SET LOCAL intervalstyle = postgres; SET LOCAL extra_float_digits = 1',
            'SET LOCAL bytea_output = hex; SET LOCAL quote_all_identifiers TO DEFAULT',
            'SET LOCAL timezone_abbreviations TO DEFAULT; SET LOCAL xmloption TO DEFAULT'));
    END IF;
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
