
-- The types, functions and other objects that tables on the datanodes need.

-- The users' own objects that a table on a datanode needs, each with a test.
CREATE FUNCTION dist_join_internal.prerequisites(rel regclass, as_copy boolean)
RETURNS TABLE (object text, test text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH user_of (class, id) AS (
        SELECT 'pg_class'::regclass, rel::oid
        UNION ALL
        SELECT 'pg_class', indexrelid FROM pg_index
        WHERE indrelid = rel AND (NOT indisexclusion OR (indisunique AND NOT as_copy))
        UNION ALL
        SELECT 'pg_constraint', oid FROM pg_constraint
        WHERE conrelid = rel AND contype = 'c' AND NOT as_copy
        UNION ALL
        SELECT 'pg_attrdef', d.oid
        FROM pg_attrdef d JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
        WHERE adrelid = rel AND attgenerated <> '')
    SELECT DISTINCT format('%s %s', type, identity), format(
        'EXISTS (SELECT FROM %s WHERE oid >= 16384 AND (pg_identify_object(tableoid, oid, 0)).identity = %L)',
        refclassid::regclass, identity)
    FROM user_of JOIN pg_depend ON (classid, objid) = (class, id),
         pg_identify_object(refclassid, refobjid, 0)
    WHERE refclassid::regclass::text IN
              ('pg_type', 'pg_collation', 'pg_proc', 'pg_operator', 'pg_opclass', 'pg_ts_config')
      AND refobjid >= 16384     -- FirstNormalObjectId: the rest come with initdb
$$;

-- What the datanodes lack, or have already, for a table that is to come.
CREATE FUNCTION dist_join_internal.remote_obstacles(rel regclass, anchors regclass[], as_copy boolean)
RETURNS SETOF text
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH rule (problem, remedy, test) AS (
        SELECT format('The %s is missing', object),
               'create it there, or with dist_join.run_on_datanodes()', test
        FROM dist_join_internal.prerequisites(rel, as_copy)
        UNION ALL
        SELECT format('A relation %s exists already', c.oid::regclass), 'drop or rename it there',
               format('NOT EXISTS (SELECT FROM pg_class, pg_namespace n
                                   WHERE n.oid = relnamespace AND (nspname, relname) = (%L, %L))',
                      nspname, relname)
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE c.oid = rel OR c.oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = rel))
    SELECT format('%s on %s: %s.', problem,
                  string_agg(dist_join_internal.server_of(anchor), ', ' ORDER BY place), remedy)
    FROM rule, unnest(anchors, dist_join_internal.execute_on(anchors, 'SELECT ' || test))
             WITH ORDINALITY AS node (anchor, passed, place)
    WHERE NOT passed::boolean
    GROUP BY problem, remedy
$$;

-- Called before a table's shards or copies are made or altered.
CREATE FUNCTION dist_join_internal.provide_objects(rel regclass, anchors regclass[], as_copy boolean)
RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join_internal.refuse('make this change to', rel, ARRAY(
        SELECT format('The %s is missing on a datanode: create it there.', object)
        FROM dist_join_internal.prerequisites(rel, as_copy)
        WHERE false = ANY (dist_join_internal.execute_on(anchors, 'SELECT ' || test)::boolean[])))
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

    -- The whole schema, so that the types and functions in it go along.
    PERFORM dist_join_internal.execute_as_admin(anchor, format('ALTER SCHEMA %I RENAME TO %I', old, new))
    FROM (SELECT DISTINCT unnest(dist_join_internal.anchors_of(rel)) FROM unnest(tables) rel) node (anchor);
END
$$;
