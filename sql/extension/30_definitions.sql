
/*
 * What a table on a datanode consists of.  Creating it, altering it and
 * looking for drift all start from this one description.  Names come out
 * qualified and constants unambiguous, whatever the caller's settings.
 */

CREATE TYPE dist_join_internal.part AS (
    kind text,
    id bigint,          -- an attnum or OID: what stays when it is renamed
    name name,
    definition text
);

CREATE FUNCTION dist_join_internal.storage_name(storage "char") RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE storage WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL'
                    WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END;

-- Defaults and identities stay on the coordinator, which sends whole rows.
CREATE FUNCTION dist_join_internal.describe_columns(rel regclass, as_copy boolean)
RETURNS SETOF dist_join_internal.part
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
SET datestyle = ISO SET intervalstyle = postgres SET extra_float_digits = 3
AS $$
    SELECT kind, attnum::bigint, attname, definition
    FROM pg_attribute
         JOIN pg_type t ON t.oid = atttypid
         LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) AND attgenerated <> '',
         LATERAL (VALUES
            ('column', true, format_type(atttypid, atttypmod)
                || coalesce(' COLLATE ' || nullif(attcollation, typcollation)::regcollation, '')),
            ('generation', true, 'GENERATED ALWAYS AS (' || pg_get_expr(adbin, adrelid) || ') '
                || CASE attgenerated WHEN 's' THEN 'STORED' WHEN 'v' THEN 'VIRTUAL' END),
            ('not null', true, CASE WHEN attnotnull AND NOT EXISTS (
                SELECT FROM pg_constraint
                WHERE conrelid = rel AND contype = 'n' AND conkey[1] = attnum AND NOT convalidated)
                THEN 'NOT NULL' END),
            ('storage', false, dist_join_internal.storage_name(nullif(attstorage, typstorage))),
            ('compression', false, CASE attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END),
            ('statistics', false, nullif(attstattarget, -1)::text)
         ) AS aspect (kind, in_copies, definition)
    WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped
      AND definition IS NOT NULL AND (in_copies OR NOT as_copy)
$$;

-- Those of a range or list partition.  Reading its parent's key can run the owner's code.
CREATE FUNCTION dist_join_internal.bounds_of(rel regclass) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN EXISTS (SELECT FROM pg_partition_ancestors(rel) JOIN pg_partitioned_table ON partrelid = relid
                             WHERE partexprs IS NOT NULL)
        THEN dist_join_internal.as_owner(rel, format('SELECT pg_get_partition_constraintdef(%s)', rel::oid))
        ELSE pg_get_partition_constraintdef(rel) END
$$;

-- What follows the table's name in CREATE INDEX.
CREATE FUNCTION dist_join_internal.index_definition(index oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
SET datestyle = ISO SET intervalstyle = postgres SET extra_float_digits = 3
AS $$
    SELECT substr(pg_get_indexdef(index), 1 + length(format('CREATE %sINDEX %I ON %s%s ',
               CASE WHEN indisunique THEN 'UNIQUE ' END, relname,
               CASE relkind WHEN 'I' THEN 'ONLY ' END, indrelid::regclass)))
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE indexrelid = index
$$;

/*
 * A shard enforces the constraints.  A copy need not: the coordinator does.  So it
 * has no key, and to a publication on its datanode the whole row must stand for one.
 */
CREATE FUNCTION dist_join_internal.describe(rel regclass, as_copy boolean)
RETURNS SETOF dist_join_internal.part
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
SET datestyle = ISO SET intervalstyle = postgres SET extra_float_digits = 3
AS $$
    SELECT 'table', 0, relname, nspname::text COLLATE "default"
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE c.oid = rel
    UNION ALL
    SELECT * FROM dist_join_internal.describe_columns(rel, as_copy)
    UNION ALL
    SELECT 'constraint', oid::bigint, conname, pg_get_constraintdef(oid)
    FROM pg_constraint
    WHERE conrelid = rel AND NOT as_copy
      AND (contype IN ('c', 'p', 'u') OR (contype = 'n' AND NOT convalidated))
    UNION ALL
    SELECT 'replica identity', 0, '', CASE
        WHEN as_copy OR relreplident = 'f' THEN 'FULL'
        WHEN relreplident = 'd' THEN 'DEFAULT'
        ELSE coalesce((SELECT format('USING INDEX %I', i.relname)
                       FROM pg_index JOIN pg_class i ON i.oid = indexrelid
                       WHERE indrelid = rel AND indisreplident), 'NOTHING') END
    FROM pg_class WHERE oid = rel
    UNION ALL
    SELECT 'constraint', 0, 'dist_join_bounds',
           format('CHECK (%s OR dist_join.leaves_partition())', bounds)
    FROM dist_join_internal.bounds_of(rel) bounds
    WHERE bounds IS NOT NULL
    UNION ALL
    SELECT CASE WHEN NOT indisvalid THEN 'invalid index'
                WHEN indisunique AND NOT as_copy THEN 'unique index' ELSE 'index' END,
           c.oid::bigint, relname, dist_join_internal.index_definition(c.oid)
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    WHERE indrelid = rel AND NOT indisexclusion AND (indisvalid OR relkind = 'I')
      AND (as_copy OR NOT EXISTS (
              SELECT FROM pg_constraint
              WHERE conrelid = rel AND conindid = c.oid AND contype IN ('p', 'u')))
$$;

CREATE FUNCTION dist_join_internal.parts(rel regclass, as_copy boolean)
RETURNS dist_join_internal.part[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT p FROM dist_join_internal.describe(rel, as_copy) p ORDER BY p.id, p.kind);

CREATE FUNCTION dist_join_internal.table_name(parts dist_join_internal.part[]) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN (SELECT format('%I.%I', definition, name) FROM unnest(parts) WHERE kind = 'table');

CREATE FUNCTION dist_join_internal.column_definition(parts dist_join_internal.part[], attnum bigint)
RETURNS text
LANGUAGE sql IMMUTABLE
RETURN (SELECT format('%I %s', name, string_agg(definition, ' ' ORDER BY kind))
        FROM unnest(parts)
        WHERE id = attnum AND kind IN ('column', 'generation', 'not null')
        GROUP BY name);

-- As in reloptions, with those of the TOAST table as "toast.name=value".
CREATE FUNCTION dist_join_internal.storage_parameters(rel regclass) RETURNS text[]
LANGUAGE sql STABLE
RETURN (SELECT nullif(heap.reloptions || ARRAY(SELECT 'toast.' || unnest(reloptions) FROM pg_class
                                               WHERE oid = heap.reltoastrelid), '{}')
        FROM pg_class heap WHERE oid = rel);

-- The same as SQL.
CREATE FUNCTION dist_join_internal.storage_options(rel regclass) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT string_agg(format('%s%I = %L', prefix, substr(option_name, 1 + length(prefix)), option_value), ', ')
        FROM pg_options_to_table(dist_join_internal.storage_parameters(rel)),
             coalesce(substring(option_name FROM '^toast[.]'), '') prefix);

-- Has a distributed table or its index show the parameters of one shard; see src/ddl/storage.c.
CREATE FUNCTION dist_join_internal.mirror_parameters(rel regclass, anchor regclass) RETURNS void
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    UPDATE pg_class SET reloptions = dist_join_internal.execute_on(anchor,
        format('SELECT dist_join_internal.storage_parameters(to_regclass(%L))', rel))::text[]
    WHERE oid = rel AND relkind IN ('p', 'I')
$$;

-- The index that a part is, or that it has as a key.
CREATE FUNCTION dist_join_internal.index_of(p dist_join_internal.part) RETURNS oid
LANGUAGE sql STABLE
RETURN CASE WHEN p.kind IN ('index', 'unique index') THEN p.id::oid
            WHEN p.kind = 'constraint'
            THEN (SELECT conindid FROM pg_constraint WHERE oid = p.id::oid AND contype IN ('p', 'u')) END;

-- Commands for what the definition of a key or an index leaves out, or NULL.
CREATE FUNCTION dist_join_internal.tuning_commands(tab text, index oid) RETURNS text
LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(format(command, (parse_ident(tab))[1], relname, tab, setting), '; ')
    FROM pg_class c JOIN pg_index ON indexrelid = c.oid, LATERAL (
        SELECT 'ALTER INDEX %I.%I SET (%4$s)', dist_join_internal.storage_options(index)
        UNION ALL
        SELECT 'ALTER INDEX %I.%I ALTER %4$s', format('%s SET STATISTICS %s', attnum, attstattarget)
        FROM pg_attribute WHERE attrelid = index AND attstattarget >= 0
        UNION ALL
        SELECT 'ALTER TABLE %3$s CLUSTER ON %2$I', '' WHERE indisclustered) tuning (command, setting)
    WHERE c.oid = index AND setting IS NOT NULL
$$;

-- Adds to a table anything but a column.
CREATE FUNCTION dist_join_internal.add_command(tab text, p dist_join_internal.part) RETURNS text
LANGUAGE sql STABLE
RETURN format(CASE p.kind
    WHEN 'constraint' THEN 'ALTER TABLE %s ADD CONSTRAINT %I %s'
    WHEN 'index' THEN 'CREATE INDEX %2$I ON %1$s %3$s'
    WHEN 'unique index' THEN 'CREATE UNIQUE INDEX %2$I ON %1$s %3$s'
    WHEN 'not null' THEN 'ALTER TABLE %s ALTER %I SET %s'
    WHEN 'replica identity' THEN 'ALTER TABLE %s REPLICA IDENTITY %3$s'
    WHEN 'storage' THEN 'ALTER TABLE %s ALTER %I SET STORAGE %s'
    WHEN 'compression' THEN 'ALTER TABLE %s ALTER %I SET COMPRESSION %s'
    WHEN 'statistics' THEN 'ALTER TABLE %s ALTER %I SET STATISTICS %s'
END, tab, p.name, p.definition)
    || coalesce('; ' || dist_join_internal.tuning_commands(tab, dist_join_internal.index_of(p)), '');

-- On a datanode.  IF NOT EXISTS would ask for the right to create schemas.
CREATE FUNCTION dist_join_internal.ensure_schema(schema name) RETURNS void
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
CREATE FUNCTION dist_join_internal.send_rows(rel regclass, anchors regclass[], key int2, is_new boolean)
RETURNS bigint
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_send_rows';

-- Makes a table without its indexes, constraints and replica identity.
CREATE FUNCTION dist_join_internal.create_command(tab text, parts dist_join_internal.part[], options text)
RETURNS text
LANGUAGE sql STABLE
RETURN format('CREATE TABLE %s (%s)%s; %s', tab,
    (SELECT string_agg(dist_join_internal.column_definition(parts, id), ', ' ORDER BY id)
     FROM unnest(parts) WHERE kind = 'column'),
    ' WITH (' || options || ')',
    (SELECT string_agg(dist_join_internal.add_command(tab, p), '; ')
     FROM unnest(parts) p WHERE kind IN ('storage', 'compression', 'statistics')));

-- Core builds an index as the owner, but validates a CHECK as whoever asks.
CREATE FUNCTION dist_join_internal.add_indexes_and_constraints(tab text, parts dist_join_internal.part[],
                                                               anchors regclass[])
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM dist_join_internal.execute_on(anchors, dist_join_internal.add_command(tab, p) || CASE
        WHEN definition LIKE 'CHECK %)'
        THEN format(' NOT VALID; SELECT dist_join_internal.as_owner(%L, %L)',
                    tab, format('ALTER TABLE %s VALIDATE CONSTRAINT %I', tab, name))
        ELSE '' END)
    FROM unnest(parts) p WHERE kind IN ('constraint', 'index', 'unique index');
    PERFORM dist_join_internal.execute_on(anchors, dist_join_internal.add_command(tab, p))
    FROM unnest(parts) p WHERE kind = 'replica identity' AND definition <> 'DEFAULT';
END
$$;

CREATE FUNCTION dist_join_internal.actor_is_superuser() RETURNS boolean
LANGUAGE C STABLE AS 'MODULE_PATHNAME', 'dist_join_actor_is_superuser';

-- As execute_on(), but as a superuser.  The SQL must have no expression of a user's.
CREATE FUNCTION dist_join_internal.execute_as_admins(anchors regclass[], sql text) RETURNS text[]
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_execute_as_admins';

-- Where a table's new shards can be built.  It never outlasts the transaction.
CREATE FUNCTION dist_join_internal.schema_apart(leaf regclass) RETURNS name
LANGUAGE sql STABLE
RETURN format('dist_join_move_%s_%s', pg_current_xact_id(), leaf::oid);

CREATE FUNCTION dist_join_internal.new_shard_name(leaf regclass) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT format('%I.%I', dist_join_internal.schema_apart(leaf), relname)
        FROM pg_class WHERE oid = leaf);

CREATE FUNCTION dist_join_internal.open_schema_apart(leaf regclass, anchors regclass[]) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join_internal.execute_as_admins(anchors, format(
        'CREATE SCHEMA %1$I; GRANT ALL ON SCHEMA %1$I TO PUBLIC', dist_join_internal.schema_apart(leaf)))
$$;

-- The new shards go into the table's own schema.
CREATE FUNCTION dist_join_internal.close_schema_apart(leaf regclass, anchors regclass[]) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join_internal.execute_as_admins(anchors, format(
        'SELECT dist_join_internal.ensure_schema(%1$L); ALTER TABLE %2$s SET SCHEMA %1$I; DROP SCHEMA %3$I',
        nspname, dist_join_internal.new_shard_name(leaf), dist_join_internal.schema_apart(leaf)))
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = leaf
$$;

/*
 * Makes a plain table's shards, or with key 0 its copies.  Returns its rows.
 *
 * Merely to read a definition can run its author's code, so that is done as the caller.
 * One who is no superuser may have no right to create in the table's schema, and works
 * in a schema apart.
 */
CREATE FUNCTION dist_join_internal.create_remote_tables(rel regclass, anchors regclass[], key int2)
RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts CONSTANT dist_join_internal.part[] := dist_join_internal.parts(rel, as_copy => key = 0);
    is_apart CONSTANT boolean := NOT dist_join_internal.actor_is_superuser();
    tab CONSTANT text := CASE WHEN is_apart THEN dist_join_internal.new_shard_name(rel) ELSE rel::text END;
    rows bigint;
BEGIN
    PERFORM dist_join_internal.provide_objects(rel, as_copy => key = 0);
    PERFORM dist_join_internal.open_schema_apart(rel, anchors) WHERE is_apart;
    PERFORM dist_join_internal.execute_on(anchors, format(
        'SELECT dist_join_internal.ensure_schema(%L); %s', (parse_ident(tab))[1],
        dist_join_internal.create_command(tab, parts, dist_join_internal.storage_options(rel))));
    PERFORM dist_join_internal.close_schema_apart(rel, anchors) WHERE is_apart;

    -- Loading and indexing can call the owner's functions, so they run as the owner.
    IF (SELECT NOT rolsuper FROM pg_class c JOIN pg_roles r ON r.oid = relowner WHERE c.oid = rel) THEN
        PERFORM dist_join_internal.map_owners(ARRAY[rel]);
        PERFORM dist_join_internal.share_rights(ARRAY[rel], as_copy => key = 0);
        PERFORM dist_join_internal.sync_owner(rel, anchors, is_new => true);
    END IF;
    rows := dist_join_internal.send_rows(rel, anchors, key, is_new => true);

    IF is_apart THEN
        PERFORM dist_join_internal.open_schema_apart(rel, anchors);
        PERFORM dist_join_internal.execute_as_admins(anchors,
            format('ALTER TABLE %s SET SCHEMA %I', rel, dist_join_internal.schema_apart(rel)));
    END IF;
    PERFORM dist_join_internal.add_indexes_and_constraints(tab, parts, anchors);
    PERFORM dist_join_internal.close_schema_apart(rel, anchors) WHERE is_apart;
    RETURN rows;
END
$$;

-- On a datanode: an UPDATE there cannot move a row to where it belongs.
CREATE FUNCTION dist_join.refuse_key_change() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE feature_not_supported USING
        MESSAGE = format('cannot change the distribution key of a row of table "%s"', TG_TABLE_NAME),
        HINT = 'Assign to the key in an UPDATE of the table itself, on the coordinator.';
END
$$;

CREATE FUNCTION dist_join.leaves_partition() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE check_violation USING
        MESSAGE = 'a row of a distributed table would lie outside the bounds of its partition',
        HINT = 'Write rows through the partitioned table. Before you add a partition, take its rows out of the default one.';
END
$$;
