
-- Tables of which every datanode has a copy; see src/write/replicate.c.

CREATE FUNCTION dist_join.note_change() RETURNS trigger
LANGUAGE C AS 'MODULE_PATHNAME', 'dist_join_note_change';

CREATE FUNCTION dist_join_internal.forget_changes(rel regclass) RETURNS void
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_forget_changes';

-- On every node: the version of each table or copy; see src/catalog/copy_version.c.
CREATE TABLE dist_join.copy_catalog (
    relid regclass NOT NULL,
    version bigint NOT NULL
);
ALTER TABLE dist_join.copy_catalog REPLICA IDENTITY FULL;

CREATE FUNCTION dist_join_internal.new_copy_version() RETURNS bigint
LANGUAGE C AS 'MODULE_PATHNAME', 'dist_join_new_copy_version';

-- In both of these, 0 stands for none.
CREATE FUNCTION dist_join_internal.copy_version(rel regclass) RETURNS bigint
LANGUAGE C STRICT STABLE AS 'MODULE_PATHNAME', 'dist_join_copy_version';

CREATE FUNCTION dist_join_internal.set_copy_version(rel regclass, version bigint) RETURNS bigint
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_set_copy_version';

-- Declares that some copies have the table's rows.  The caller has kept writers out.
CREATE FUNCTION dist_join_internal.vouch_for_copies(rel regclass, anchors regclass[]) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join_internal.execute_on(anchors, format(
        'SELECT dist_join_internal.set_copy_version(%L, %L)', rel,
        dist_join_internal.on_latest_snapshot(format('SELECT dist_join_internal.copy_version(%L)', rel))))
$$;

-- Drops shards or copies, by the name that they have on the datanodes.
CREATE FUNCTION dist_join_internal.drop_remote_tables(name text, anchors regclass[]) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join_internal.execute_on(anchors, format(
        'SELECT dist_join_internal.set_copy_version(dist_join_internal.find_table(%1$L, true), 0);
         DROP TABLE IF EXISTS %1$s', name))
$$;

CREATE FUNCTION dist_join_internal.create_copies(rel regclass, anchors regclass[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM dist_join_internal.lock_table(rel);
    PERFORM dist_join_internal.refuse('replicate', rel, ARRAY(
        SELECT dist_join_internal.replication_obstacles(rel)
        UNION ALL
        SELECT dist_join_internal.remote_obstacles(rel, anchors)));

    PERFORM dist_join_internal.forget_changes(rel);
    IF dist_join_internal.create_remote_tables(rel, anchors, key => 0::int2) > 0 THEN
        PERFORM dist_join_internal.execute_on(anchors, format('ANALYZE %s', rel));
    END IF;
    PERFORM dist_join_internal.vouch_for_copies(rel, anchors);
END
$$;

CREATE FUNCTION dist_join_internal.remake_copies(rel regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM dist_join_internal.lock_table(rel);
    PERFORM dist_join_internal.drop_remote_tables(rel::text, dist_join_internal.anchors());
    PERFORM dist_join_internal.set_copy_version(rel, dist_join_internal.new_copy_version());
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
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    trigger name;
BEGIN
    -- One that was renamed, or given another function, goes too.
    FOR trigger IN
        SELECT tgname FROM pg_trigger
        WHERE tgrelid = rel AND (tgfoid = 'dist_join.note_change'::regproc
                                 OR tgname IN ('dist_join_replicate', 'dist_join_replicate_truncate'))
    LOOP
        EXECUTE format('DROP TRIGGER %I ON %s', trigger, rel);
    END LOOP;
END
$$;

-- This, distribute() and undistribute() call their internal namesakes as a superuser;
-- see src/ddl/owner.c.
CREATE FUNCTION dist_join.replicate(relation regclass) RETURNS void
LANGUAGE C AS 'MODULE_PATHNAME', 'dist_join_replicate';

CREATE FUNCTION dist_join_internal.check_actor_owns(rel regclass) RETURNS void
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_check_actor_owns';

-- For a table that is replicated already, this makes the copies anew.
CREATE FUNCTION dist_join_internal.replicate(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    replicated boolean;
BEGIN
    PERFORM dist_join_internal.begin_administration_of(relation);
    PERFORM dist_join_internal.check_actor_owns(relation);
    SELECT t.replicated INTO replicated FROM dist_join.table_catalog t WHERE relid = relation;

    IF NOT replicated THEN
        RAISE wrong_object_type USING
            MESSAGE = format('table %s is distributed', relation),
            HINT = 'Call dist_join.undistribute() first.';
    ELSIF replicated THEN
        PERFORM dist_join_internal.remake_copies(relation);
    ELSE
        PERFORM dist_join_internal.set_copy_version(relation, dist_join_internal.new_copy_version());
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
