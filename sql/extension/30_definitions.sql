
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
    SELECT 'replica identity', 0, '', identity
    FROM pg_class, LATERAL (SELECT CASE
        WHEN as_copy OR relreplident = 'f' THEN 'FULL'
        WHEN relreplident = 'n' THEN 'NOTHING' ELSE 'DEFAULT' END) setting (identity)
    WHERE oid = rel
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

CREATE FUNCTION dist_join_internal.storage_options(rel regclass) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT string_agg(format('%s%I = %L', prefix, option_name, option_value), ', ')
        FROM pg_class heap, LATERAL (VALUES ('', heap.oid), ('toast.', reltoastrelid)) part (prefix, oid),
             pg_class c, pg_options_to_table(c.reloptions)
        WHERE heap.oid = rel AND c.oid = part.oid);

-- Adds to a table anything but a column.
CREATE FUNCTION dist_join_internal.add_command(tab text, p dist_join_internal.part) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN format(CASE p.kind
    WHEN 'constraint' THEN 'ALTER TABLE %s ADD CONSTRAINT %I %s'
    WHEN 'index' THEN 'CREATE INDEX %2$I ON %1$s %3$s'
    WHEN 'unique index' THEN 'CREATE UNIQUE INDEX %2$I ON %1$s %3$s'
    WHEN 'not null' THEN 'ALTER TABLE %s ALTER %I SET %s'
    WHEN 'replica identity' THEN 'ALTER TABLE %s REPLICA IDENTITY %3$s'
    WHEN 'storage' THEN 'ALTER TABLE %s ALTER %I SET STORAGE %s'
    WHEN 'compression' THEN 'ALTER TABLE %s ALTER %I SET COMPRESSION %s'
    WHEN 'statistics' THEN 'ALTER TABLE %s ALTER %I SET STATISTICS %s'
END, tab, p.name, p.definition);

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

-- Makes a table without its indexes and constraints.
CREATE FUNCTION dist_join_internal.create_command(tab text, parts dist_join_internal.part[], options text)
RETURNS text
LANGUAGE sql IMMUTABLE
RETURN format('CREATE TABLE %s (%s)%s; %s', tab,
    (SELECT string_agg(dist_join_internal.column_definition(parts, id), ', ' ORDER BY id)
     FROM unnest(parts) WHERE kind = 'column'),
    ' WITH (' || options || ')',
    (SELECT string_agg(dist_join_internal.add_command(tab, p), '; ')
     FROM unnest(parts) p WHERE kind IN ('storage', 'compression', 'statistics', 'replica identity')));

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
END
$$;

-- Makes a plain table's shards, or with key 0 its copies.  Returns its rows.
CREATE FUNCTION dist_join_internal.create_remote_tables(rel regclass, anchors regclass[], key int2)
RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts CONSTANT dist_join_internal.part[] := dist_join_internal.parts(rel, as_copy => key = 0);
    rows bigint;
BEGIN
    PERFORM dist_join_internal.provide_objects(rel, anchors, as_copy => key = 0);
    PERFORM dist_join_internal.execute_on(anchors, format(
        'SELECT dist_join_internal.ensure_schema(%L); %s',
        (SELECT definition FROM unnest(parts) WHERE kind = 'table'),
        dist_join_internal.create_command(rel::text, parts, dist_join_internal.storage_options(rel))));

    -- Loading and indexing can call the owner's functions, so they run as the owner.
    IF (SELECT NOT rolsuper FROM pg_class c JOIN pg_roles r ON r.oid = relowner WHERE c.oid = rel) THEN
        PERFORM dist_join_internal.map_owners(ARRAY[rel]);
        PERFORM dist_join_internal.sync_owner(rel, anchors);
    END IF;
    rows := dist_join_internal.send_rows(rel, anchors, key, is_new => true);
    PERFORM dist_join_internal.add_indexes_and_constraints(rel::text, parts, anchors);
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
