
-- Keeping the objects that tables and queries need alike on all datanodes; see src/objects/README.md.

-- A dump leaves it out, and claim_datanodes() fills it anew.
CREATE TABLE dist_join.object_catalog (
    class oid,
    object oid,
    name name NOT NULL,
    sent text NOT NULL,                 -- its description, as the datanodes got it
    PRIMARY KEY (class, object)
);

CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE
ON dist_join.object_catalog EXECUTE FUNCTION dist_join_internal.catalog_changed();
ALTER TABLE dist_join.object_catalog ENABLE ALWAYS TRIGGER changed;

-- An obstacle says why no datanode can have the object right.
CREATE TYPE dist_join_internal.need AS (
    class oid,
    object oid,
    obstacle text
);

-- These two list each need after those that it cannot be created without.
CREATE FUNCTION dist_join_internal.table_needs(rel regclass, as_copy boolean)
RETURNS SETOF dist_join_internal.need
LANGUAGE C STRICT STABLE ROWS 10 AS 'MODULE_PATHNAME', 'dist_join_table_needs';

CREATE FUNCTION dist_join_internal.object_needs(classes oid[], objects oid[])
RETURNS SETOF dist_join_internal.need
LANGUAGE C STRICT STABLE ROWS 10 AS 'MODULE_PATHNAME', 'dist_join_object_needs';

CREATE FUNCTION dist_join_internal.needs_of(class oid, object oid) RETURNS dist_join_internal.need[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT n FROM dist_join_internal.object_needs(ARRAY[class], ARRAY[object]) n);

CREATE FUNCTION dist_join_internal.has_obstacle(class oid, object oid) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM unnest(dist_join_internal.needs_of(class, object)) WHERE obstacle IS NOT NULL);

CREATE FUNCTION dist_join_internal.needs_of_tables()
RETURNS TABLE (rel regclass, class oid, object oid, obstacle text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT relid, need.* FROM dist_join.table_catalog, dist_join_internal.table_needs(relid, replicated) need;
END;

CREATE FUNCTION dist_join_internal.body_settings(function oid) RETURNS text[]
LANGUAGE C STRICT STABLE AS 'MODULE_PATHNAME', 'dist_join_body_settings';

CREATE FUNCTION dist_join_internal.lock_object(class oid, object oid) RETURNS void
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_lock_object';

-- As the datanodes are to have it; NULL if it is gone.
CREATE FUNCTION dist_join_internal.wanted_object(class oid, object oid) RETURNS dist_join_internal.object
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    o dist_join_internal.object := dist_join_internal.describe_object(class, object);
BEGIN
    IF o.settings IS NOT NULL THEN
        o.settings := dist_join_internal.body_settings(object);
    END IF;
    RETURN o;
END
$$;

CREATE TYPE dist_join_internal.kept_change AS (
    class oid,
    object oid,
    old dist_join_internal.object,
    new dist_join_internal.object
);

-- Those of some needs that the datanodes have not been sent as they now are, schemas first.
CREATE FUNCTION dist_join_internal.unsent(needs dist_join_internal.need[])
RETURNS dist_join_internal.kept_change[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(
        SELECT ROW(class, object, sent::dist_join_internal.object, wanted)::dist_join_internal.kept_change
        FROM (SELECT *, dist_join_internal.wanted_object(class, object) AS wanted
              FROM unnest(needs) WITH ORDINALITY OFFSET 0) need
             LEFT JOIN dist_join.object_catalog USING (class, object)
        WHERE (wanted).class IS NOT NULL AND wanted::text IS DISTINCT FROM sent
        ORDER BY class <> 'pg_namespace'::regclass, ordinality)
$$;

-- The value of an expression as of now, though the transaction's snapshot may be older.
CREATE FUNCTION dist_join_internal.latest(expression text, kind anyelement, OUT value anyelement)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    value := dist_join_internal.on_latest_snapshot('SELECT ' || expression);
END
$$;

CREATE FUNCTION dist_join_internal.send_objects(changes dist_join_internal.object_change[], anchors regclass[],
                                                may_alter boolean)
RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join_internal.execute_as_admins(anchors,
        format('SELECT dist_join_internal.apply_objects(%L, %L)', changes, may_alter))
    WHERE cardinality(changes) > 0
$$;

-- The datanodes, which nobody can add to until the transaction ends.
CREATE FUNCTION dist_join_internal.locked_anchors() RETURNS regclass[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    LOCK dist_join.node_catalog IN ROW SHARE MODE;
    SELECT dist_join_internal.latest('dist_join_internal.anchors()', NULL::regclass[])
$$;

-- Sends what is new or has changed of some objects, and returns whether there was any.
CREATE FUNCTION dist_join_internal.keep_objects(needs dist_join_internal.need[], may_alter boolean)
RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    question CONSTANT text := 'dist_join_internal.unsent(%L)';
    changes dist_join_internal.kept_change[];
    anchors regclass[];
BEGIN
    needs := ARRAY(SELECT ROW(class, object, NULL)::dist_join_internal.need
                   FROM unnest(dist_join_internal.latest(format(question, needs), changes)));
    IF cardinality(needs) = 0 THEN
        RETURN false;
    END IF;

    anchors := dist_join_internal.locked_anchors();
    PERFORM dist_join_internal.lock_object(class, object) FROM (SELECT * FROM unnest(needs) ORDER BY 1, 2) need;
    changes := dist_join_internal.latest(format(question, needs), changes);

    INSERT INTO dist_join.object_catalog SELECT class, object, (new).name, new FROM unnest(changes)
    ON CONFLICT (class, object) DO UPDATE SET name = excluded.name, sent = excluded.sent;
    PERFORM dist_join_internal.send_objects(
        ARRAY(SELECT ROW(old, new)::dist_join_internal.object_change FROM unnest(changes)), anchors, may_alter);
    RETURN true;
END
$$;

-- The kept objects that still exist, and what they now need.
CREATE FUNCTION dist_join_internal.needs_of_kept() RETURNS dist_join_internal.need[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT n FROM dist_join_internal.object_needs(classes, objects) n)
    FROM (SELECT array_agg(class ORDER BY object), array_agg(object ORDER BY object)
          FROM dist_join.object_catalog
          WHERE dist_join_internal.identity(class, object) IS NOT NULL) kept (classes, objects)
$$;

/*
 * Gives the roles on the datanodes their rights on what some tables need, or with NULL
 * on all that is kept.  Who may use a table must be able to name its columns' types.
 */
CREATE FUNCTION dist_join_internal.share_rights(tables regclass[], as_copy boolean DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM dist_join.object_catalog) THEN
        RETURN;
    END IF;

    PERFORM dist_join_internal.execute_as_admin(dist_join_internal.anchor(node_id), format(
        'SELECT dist_join_internal.apply_object_rights(%L, %L)', schemas, functions))
    FROM (
        WITH need AS MATERIALIZED (
            SELECT rel, class, object
            FROM unnest(coalesce(tables, ARRAY(SELECT relid FROM dist_join.table_catalog))) rel
                 LEFT JOIN dist_join.table_catalog ON relid = rel,
                 dist_join_internal.table_needs(rel, coalesce(as_copy, replicated, false))
            UNION ALL
            SELECT NULL, class, object FROM dist_join.object_catalog WHERE tables IS NULL),
        function AS MATERIALIZED (
            SELECT oid, proname, has_function_privilege('public', oid, 'EXECUTE') AS is_public
            FROM pg_proc
            WHERE proacl IS NOT NULL AND oid IN (
                SELECT object FROM need JOIN dist_join.object_catalog USING (class, object)
                WHERE class = 'pg_proc'::regclass
                UNION ALL
                SELECT objid FROM need JOIN pg_depend ON (refclassid, refobjid) = (class, object)
                WHERE classid = 'pg_proc'::regclass AND deptype = 'e'))
        SELECT node_id,
            (SELECT jsonb_agg(jsonb_build_object('name', nspname, 'roles', roles))
             FROM (SELECT nspname, array_agg(DISTINCT remote)
                   FROM need JOIN pg_namespace n ON (n.tableoid, n.oid) = (class, object),
                        dist_join_internal.remote_roles(name) JOIN pg_roles r ON r.oid = role
                   WHERE NOT rolsuper AND (has_schema_privilege(role, n.oid, 'USAGE') OR EXISTS (
                       SELECT FROM dist_join_internal.needed_privileges(role, rel, false)))
                   GROUP BY nspname) schema (nspname, roles)) AS schemas,
            (SELECT jsonb_agg(jsonb_build_object(
                 'name', proname, 'identity', dist_join_internal.identity('pg_proc', oid),
                 'roles', CASE WHEN is_public THEN '{NULL}' ELSE ARRAY(
                     SELECT remote FROM dist_join_internal.remote_roles(name)
                     WHERE has_function_privilege(role, function.oid, 'EXECUTE')) END))
             FROM function) AS functions
        FROM dist_join.node_catalog OFFSET 0) node
    WHERE schemas IS NOT NULL OR functions IS NOT NULL;

    -- This discards the plans that went by the former rights.
    IF tables IS NULL THEN
        DELETE FROM dist_join.object_catalog WHERE false;
    END IF;
END
$$;

/*
 * Called before a table's shards or copies are made or altered.  Only an object that was
 * made by hand can have an obstacle by now.
 */
CREATE FUNCTION dist_join_internal.provide_objects(rel regclass, as_copy boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    needs CONSTANT dist_join_internal.need[] := ARRAY(
        SELECT ROW(class, object, obstacle)::dist_join_internal.need
        FROM dist_join_internal.table_needs(rel, as_copy) WITH ORDINALITY n
        WHERE CASE WHEN NOT EXISTS (SELECT FROM dist_join.object_catalog k WHERE (k.class, k.object) = (n.class, n.object))
              THEN NOT dist_join_internal.has_obstacle(class, object) END
        ORDER BY ordinality);
BEGIN
    IF cardinality(needs) > 0 THEN
        PERFORM dist_join_internal.keep_objects(needs, may_alter => dist_join_internal.actor_is_superuser());
        PERFORM dist_join_internal.share_rights(NULL);
    END IF;
    PERFORM dist_join_internal.share_rights(ARRAY[rel], as_copy);
END
$$;

CREATE FUNCTION dist_join_internal.provide_for_query(class oid, object oid) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join_internal.share_rights(NULL)
    WHERE CASE WHEN NOT dist_join_internal.has_obstacle(class, object)
          THEN dist_join_internal.keep_objects(dist_join_internal.needs_of(class, object), may_alter => false) END
$$;

CREATE FUNCTION dist_join_internal.try_to_provide(class oid, object oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1s' AS $$
BEGIN
    PERFORM dist_join_internal.provide_for_query(class, object);
EXCEPTION WHEN OTHERS THEN
    RAISE LOG USING
        MESSAGE = format('could not put %s on the datanodes: %s', pg_describe_object(class, object, 0), SQLERRM);
END
$$;

-- Those that are gone, or that have come to have one of some obstacles.
CREATE FUNCTION dist_join_internal.unwanted_objects(has_obstacles boolean) RETURNS dist_join.object_catalog[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT k FROM dist_join.object_catalog k
             WHERE CASE WHEN dist_join_internal.identity(class, object) IS NULL THEN true
                        WHEN has_obstacles THEN dist_join_internal.has_obstacle(class, object) END);

-- After DDL on objects; see src/ddl/objects.c.  Returns whether any was sent.
CREATE FUNCTION dist_join_internal.follow_objects() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    needs dist_join_internal.need[];
    unwanted dist_join.object_catalog[];
    has_obstacles boolean;
    has_sent boolean;
BEGIN
    needs := dist_join_internal.latest('dist_join_internal.needs_of_kept()', needs);
    has_obstacles := EXISTS (SELECT FROM unnest(needs) WHERE obstacle IS NOT NULL);
    unwanted := dist_join_internal.latest(
        format('dist_join_internal.unwanted_objects(%L)', has_obstacles), unwanted);

    -- A domain's withheld check is an obstacle only to some tables.
    IF has_obstacles OR EXISTS (SELECT FROM unnest(needs) JOIN pg_constraint ON contypid = object
                                WHERE contype = 'c' AND (NOT convalidated OR dist_join_internal.is_withheld(oid))) THEN
        PERFORM dist_join_internal.refuse('make this change to an object of', rel, array_agg(t.obstacle))
        FROM dist_join_internal.needs_of_tables() t JOIN unnest(needs) USING (class, object)
        WHERE t.obstacle IS NOT NULL GROUP BY rel;
    END IF;

    IF cardinality(unwanted) > 0 THEN
        DELETE FROM dist_join.object_catalog WHERE (class, object) IN (SELECT class, object FROM unnest(unwanted));
        needs := dist_join_internal.latest('dist_join_internal.needs_of_kept()', needs);
    END IF;
    has_sent := dist_join_internal.keep_objects(needs, may_alter => dist_join_internal.actor_is_superuser());
    PERFORM dist_join_internal.drop_from(ARRAY(SELECT sent FROM unnest(unwanted)), dist_join_internal.locked_anchors())
    WHERE cardinality(unwanted) > 0;

    -- A function's rights change with its owner.
    PERFORM dist_join_internal.share_rights(NULL)
    WHERE has_sent OR EXISTS (
        SELECT FROM unnest(needs) JOIN pg_proc p ON (p.tableoid, p.oid) = (class, object)
        WHERE proacl IS NOT NULL AND dist_join_internal.is_own_xid(p.xmin));
    RETURN has_sent;
END
$$;

CREATE FUNCTION dist_join_internal.drop_from(descriptions text[], anchors regclass[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    nodes text;
    detail text;
BEGIN
    FOR nodes, detail IN
        SELECT string_agg(dist_join_internal.server_of(anchor), ', ' ORDER BY place), answer
        FROM unnest(anchors, dist_join_internal.execute_as_admins(anchors,
                 format('SELECT dist_join_internal.drop_objects(%L)', descriptions)))
             WITH ORDINALITY node (anchor, answer, place)
        WHERE answer IS NOT NULL AND cardinality(descriptions) > 0 GROUP BY answer
    LOOP
        RAISE WARNING USING
            MESSAGE = format('objects stay on %s, because others there depend on them', nodes), DETAIL = detail,
            HINT = 'Drop them there, or with dist_join.run_on_datanodes().';
    END LOOP;
END
$$;

-- Makes all kept objects on some datanodes as they are here, whatever was sent before.
CREATE FUNCTION dist_join_internal.resend_objects(anchors regclass[]) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join_internal.send_objects(ARRAY(
        SELECT ROW(NULL, dist_join_internal.wanted_object(class, object))::dist_join_internal.object_change
        FROM unnest(dist_join_internal.needs_of_kept()) WITH ORDINALITY
        ORDER BY class <> 'pg_namespace'::regclass, ordinality), anchors, may_alter => true)
$$;

-- After run_on_datanodes() has replaced functions, which takes their settings away.
CREATE FUNCTION dist_join_internal.resend_settings() RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join_internal.execute_as_admins(dist_join_internal.anchors(), format(
        'SELECT dist_join_internal.align_settings(o, dist_join_internal.own_twin(o))
         FROM unnest(%L::dist_join_internal.object[]) o', array_agg(sent)))
    FROM dist_join.object_catalog WHERE (sent::dist_join_internal.object).settings <> '{}' HAVING count(*) > 0
$$;

CREATE FUNCTION dist_join.sync_objects() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET dist_join.propagate_ddl = off SET quote_all_identifiers = off SET array_nulls = on AS $$
BEGIN
    PERFORM dist_join_internal.begin_administration(changes_nodes => true);
    PERFORM dist_join_internal.require_datanodes();
    PERFORM dist_join_internal.follow_objects();
    PERFORM dist_join_internal.provide_objects(relid, replicated) FROM dist_join.table_catalog;
    PERFORM dist_join_internal.resend_objects(dist_join_internal.anchors());
    PERFORM dist_join_internal.share_rights(NULL);
END
$$;

/*
 * After an update or a restore, takes on the objects that the datanodes have: those that
 * tables need, and of the others those that are alike and could be of use to a query.
 */
CREATE FUNCTION dist_join_internal.adopt_objects() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    listing CONSTANT text := $sql$
        SELECT class, object, dist_join_internal.identity(class, object) FROM dist_join_internal.own_objects()
        WHERE class NOT IN ('pg_namespace'::regclass, 'pg_extension'::regclass)
          AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid) = (class, object) AND deptype IN ('e', 'i'))
          AND NOT EXISTS (SELECT FROM pg_proc p WHERE (p.tableoid, p.oid) = (class, object) AND provolatile <> 'i')$sql$;
    candidate record;
    detail text;
BEGIN
    FOR candidate IN EXECUTE format($sql$
        SELECT DISTINCT class, object, true AS is_needed FROM dist_join_internal.needs_of_tables()
        UNION ALL
        SELECT class, object, false FROM (%s) ours WHERE identity = ANY ($1)
        ORDER BY is_needed DESC, object$sql$, listing)
    USING dist_join_internal.execute_on((dist_join_internal.anchors())[1],
                                        format('SELECT array_agg(identity) FROM (%s) theirs', listing))::text[]
    LOOP
        CONTINUE WHEN dist_join_internal.has_obstacle(candidate.class, candidate.object);
        BEGIN
            PERFORM dist_join_internal.keep_objects(
                dist_join_internal.needs_of(candidate.class, candidate.object), may_alter => candidate.is_needed);
        EXCEPTION WHEN OTHERS THEN
            CONTINUE WHEN NOT candidate.is_needed;
            GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
            RAISE WARNING USING MESSAGE = SQLERRM, DETAIL = detail, HINT = 'Put it right, and call dist_join.sync_objects().';
        END;
    END LOOP;
    PERFORM dist_join_internal.share_rights(NULL);
END
$$;

-- On a datanode.
CREATE FUNCTION dist_join_internal.drift_of(objects dist_join_internal.object[]) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT format('%s %s: %s', upper(left(type, 1)) || substr(type, 2), identity, detail)
                 FROM unnest(objects) o, LATERAL (
                     SELECT dist_join_internal.object_drift(o)
                     UNION ALL
                     SELECT 'Differs: settings' WHERE (dist_join_internal.own_twin(o)).settings <> o.settings
                 ) drift (detail))
$$;

CREATE FUNCTION dist_join_internal.check_objects(anchors regclass[]) RETURNS SETOF dist_join.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    objects CONSTANT dist_join_internal.object[] := ARRAY(
        SELECT wanted
        FROM (SELECT class, object FROM dist_join.object_catalog
              UNION SELECT class, object FROM dist_join_internal.needs_of_tables()) need,
             dist_join_internal.wanted_object(class, object) wanted
        WHERE wanted.class IS NOT NULL ORDER BY wanted.type, wanted.identity COLLATE "C");
BEGIN
    IF cardinality(objects) > 0 AND cardinality(anchors) > 0 THEN
        RETURN QUERY
            SELECT 'object drift', NULL::regclass, dist_join_internal.server_of(anchor), detail,
                   'SELECT dist_join.sync_objects();'
            FROM unnest(anchors, dist_join_internal.execute_as_admins(anchors,
                     format('SELECT dist_join_internal.drift_of(%L)', objects))) node (anchor, drift),
                 unnest(drift::text[]) detail;
    END IF;
END
$$;

-- What the datanodes have already, of a table that is to come.
CREATE FUNCTION dist_join_internal.remote_obstacles(rel regclass, anchors regclass[]) RETURNS SETOF text
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('A relation %s exists already on %s: drop or rename it there.', c.oid::regclass,
                  string_agg(dist_join_internal.server_of(anchor), ', ' ORDER BY place))
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace,
         unnest(anchors, dist_join_internal.execute_on(anchors, format(
             'SELECT EXISTS (SELECT FROM pg_class, pg_namespace n
                             WHERE n.oid = relnamespace AND (nspname, relname) = (%L, %L))', nspname, relname)))
             WITH ORDINALITY AS node (anchor, is_taken, place)
    WHERE c.oid = ANY (ARRAY(SELECT rel::oid UNION ALL SELECT indexrelid FROM pg_index WHERE indrelid = rel))
      AND is_taken::boolean
    GROUP BY c.oid
$$;

CREATE FUNCTION dist_join_internal.rename_schema(old name, new name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tables CONSTANT regclass[] := ARRAY(
        SELECT relid FROM dist_join.table_catalog JOIN pg_class ON oid = relid
        WHERE relnamespace = to_regnamespace(quote_ident(new)) ORDER BY relid);
BEGIN
    IF old IN ('dist_join', 'dist_join_internal', 'dist_join_shards') THEN
        RAISE feature_not_supported USING MESSAGE = format('cannot rename schema "%s"', old);
    END IF;
    PERFORM dist_join_internal.lock_table(rel), dist_join_internal.follow_name(rel) FROM unnest(tables) rel;

    -- The whole schema, so that what was made by hand goes along; unless a script has renamed it.
    PERFORM dist_join_internal.execute_as_admin(anchor, format('ALTER SCHEMA %I RENAME TO %I', old, new))
    FROM (SELECT DISTINCT unnest(dist_join_internal.anchors_of(rel)) FROM unnest(tables) rel OFFSET 0) node (anchor)
    WHERE dist_join_internal.execute_as_admin(anchor, format('SELECT to_regnamespace(%L)', quote_ident(old))) IS NOT NULL;
END
$$;
