
-- Tables of which every datanode has a copy; see src/commands/replicate.c.

CREATE FUNCTION dist_join.note_change() RETURNS trigger
LANGUAGE C AS 'MODULE_PATHNAME', 'dist_join_note_change';

CREATE FUNCTION dist_join_internal.forget_changes(rel regclass) RETURNS void
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_forget_changes';

-- Returns the first value, or the number of rows changed.
CREATE FUNCTION dist_join_internal.on_latest_snapshot(sql text) RETURNS text
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_on_latest_snapshot';

/*
 * On a datanode: deletes one row for each of those given, and returns how many
 * it found.  Rows are compared as text, which every type has; the comparison
 * of indexed columns is only there to use the index.
 */
CREATE FUNCTION dist_join_internal.delete_from_copy(rel regclass, rows text[]) RETURNS bigint
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join_internal.on_latest_snapshot(format($sql$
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

CREATE FUNCTION dist_join_internal.create_copies(rel regclass, anchors regclass[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM dist_join_internal.lock_table(rel);
    PERFORM dist_join_internal.refuse('replicate', rel, ARRAY(
        SELECT dist_join_internal.replication_obstacles(rel)
        UNION ALL
        SELECT dist_join_internal.remote_obstacles(rel, anchors, as_copy => true)));

    PERFORM dist_join_internal.forget_changes(rel);
    IF dist_join_internal.create_remote_tables(rel, anchors, key => 0::int2) > 0 THEN
        PERFORM dist_join_internal.execute_on(anchors, format('ANALYZE %s', rel));
    END IF;
END
$$;

CREATE FUNCTION dist_join_internal.remake_copies(rel regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM dist_join_internal.lock_table(rel);
    PERFORM dist_join_internal.execute_on(dist_join_internal.anchors(), format('DROP TABLE IF EXISTS %s', rel));
    PERFORM dist_join_internal.create_copies(rel, dist_join_internal.anchors());
END
$$;

-- Neither session_replication_role nor DISABLE TRIGGER may stop the triggers.
CREATE FUNCTION dist_join_internal.enable_triggers(rel regclass) RETURNS void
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

CREATE FUNCTION dist_join_internal.drop_triggers(rel regclass) RETURNS void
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
    PERFORM dist_join_internal.begin_administration_of(relation);
    SELECT t.replicated INTO replicated FROM dist_join.table_catalog t WHERE relid = relation;

    IF NOT replicated THEN
        RAISE wrong_object_type USING
            MESSAGE = format('table %s is distributed', relation),
            HINT = 'Call dist_join.undistribute() first.';
    ELSIF replicated THEN
        PERFORM dist_join_internal.remake_copies(relation);
    ELSE
        PERFORM dist_join_internal.create_copies(relation, dist_join_internal.anchors());
        INSERT INTO dist_join.table_catalog VALUES (relation, true, '');
    END IF;

    PERFORM dist_join_internal.drop_triggers(relation);
    EXECUTE format($sql$
        CREATE TRIGGER dist_join_replicate AFTER INSERT OR UPDATE OR DELETE ON %1$s
            FOR EACH ROW EXECUTE FUNCTION dist_join.note_change();
        CREATE TRIGGER dist_join_replicate_truncate AFTER TRUNCATE ON %1$s
            EXECUTE FUNCTION dist_join.note_change();
        ALTER TRIGGER dist_join_replicate ON %1$s DEPENDS ON EXTENSION dist_join;
        ALTER TRIGGER dist_join_replicate_truncate ON %1$s DEPENDS ON EXTENSION dist_join$sql$,
        relation);
    PERFORM dist_join_internal.enable_triggers(relation);
    PERFORM dist_join_internal.sync_access(ARRAY[relation]);

    IF pg_relation_size(relation) > 0 THEN
        EXECUTE format('ANALYZE %s', relation);
    END IF;
END
$$;
