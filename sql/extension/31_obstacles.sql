
-- What keeps a table from being distributed or replicated.

-- A table, and its range or list partitions at any depth.
CREATE FUNCTION dist_join_internal.tree(root regclass) RETURNS SETOF regclass
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT root
    UNION
    SELECT relid FROM pg_partition_tree(root) JOIN pg_class c ON c.oid = relid
    WHERE c.relnamespace IS DISTINCT FROM to_regnamespace('dist_join_shards');
END;

-- A table's own range or list partitions that are not distributed yet.
CREATE FUNCTION dist_join_internal.new_partitions(rel regclass) RETURNS SETOF regclass
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT c.oid
    FROM (SELECT inhrelid FROM pg_inherits WHERE inhparent = rel
          EXCEPT SELECT relid FROM dist_join.table_catalog) child (relid)
         JOIN pg_class c ON c.oid = relid
    WHERE relispartition AND relnamespace IS DISTINCT FROM to_regnamespace('dist_join_shards')
    ORDER BY c.oid;
END;

-- The topmost of a table and its ancestors that is ours.
CREATE FUNCTION dist_join_internal.root_of(rel regclass) RETURNS regclass
LANGUAGE sql STABLE
RETURN coalesce((SELECT relid FROM pg_partition_ancestors(rel) WITH ORDINALITY
                 WHERE relid IN (SELECT relid FROM dist_join.table_catalog)
                 ORDER BY ordinality DESC LIMIT 1), rel);

CREATE FUNCTION dist_join_internal.attnum(rel regclass, column_name name) RETURNS int2
LANGUAGE sql STABLE
RETURN (SELECT attnum FROM pg_attribute
        WHERE attrelid = rel AND attname = column_name AND attnum > 0);

CREATE FUNCTION dist_join_internal.loses_operator(expression pg_node_tree) RETURNS boolean
LANGUAGE C STRICT STABLE AS 'MODULE_PATHNAME', 'dist_join_loses_operator';

CREATE FUNCTION dist_join_internal.unshared_function(expression pg_node_tree) RETURNS regprocedure
LANGUAGE C STRICT STABLE AS 'MODULE_PATHNAME', 'dist_join_unshared_function';

-- Expressions that a datanode would read as other ones, or cannot compute.  A copy has no constraints.
CREATE FUNCTION dist_join_internal.expression_obstacles(rel regclass, as_copy boolean)
RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format(problem, part, rel, unshared)
    FROM (SELECT format('Constraint %I', conname), conbin
          FROM pg_constraint WHERE conrelid = rel AND NOT as_copy
          UNION ALL
          SELECT format('Index %s', indexrelid::regclass), expression
          FROM pg_index, LATERAL (VALUES (indexprs), (indpred)) tree (expression) WHERE indrelid = rel
          UNION ALL
          SELECT format('Column %I', attname), adbin
          FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
          WHERE adrelid = rel AND attgenerated <> '') definition (part, expression),
         dist_join_internal.unshared_function(expression) unshared, LATERAL (VALUES
        (dist_join_internal.loses_operator(expression),
         '%s of %s has an extension''s type under IS DISTINCT FROM, NULLIF, CASE or ROW: write that with = and IS NULL.'),
        (unshared IS NOT NULL, '%s of %s calls %s, which has another result on a datanode: use a trigger instead.')
    ) AS rule (applies, problem)
    WHERE applies
    UNION ALL
    SELECT obstacle FROM dist_join_internal.table_needs(rel, as_copy) WHERE obstacle IS NOT NULL
$$;

CREATE FUNCTION dist_join_internal.common_obstacles(rel regclass) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format(problem, rel)
    FROM pg_class c, LATERAL (VALUES
        (relpersistence = 't', '%s is temporary.'),
        (relpersistence = 'u', '%s is unlogged: make it logged.'),
        (reloftype <> 0, '%s is a typed table: use ALTER TABLE ... NOT OF.'),
        (relnamespace::regnamespace::text
             IN ('pg_catalog', 'information_schema', 'dist_join', 'dist_join_internal'),
         '%s belongs to the system.')
    ) AS rule (applies, problem)
    WHERE c.oid = rel AND applies
    UNION ALL
    SELECT format('%s inherits from %s: use ALTER TABLE ... NO INHERIT.',
                  inhrelid::regclass, inhparent::regclass)
    FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid
    WHERE rel IN (inhrelid, inhparent) AND NOT relispartition
$$;

CREATE FUNCTION dist_join_internal.replication_obstacles(rel regclass) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join_internal.common_obstacles(rel)
    UNION ALL
    SELECT dist_join_internal.expression_obstacles(rel, as_copy => true)
    UNION ALL
    SELECT format('%s is %s: only a plain table can be replicated.', rel,
                  CASE WHEN relispartition THEN 'a partition' ELSE 'partitioned' END)
    FROM pg_class WHERE oid = rel AND (relispartition OR relkind = 'p')
$$;

-- Do values that an index takes for equal always hash alike?
CREATE FUNCTION dist_join_internal.agrees_with_hash(opclass oid, type regtype) RETURNS boolean
LANGUAGE C STRICT STABLE AS 'MODULE_PATHNAME', 'dist_join_agrees_with_hash';

/*
 * Rows that conflict must be on one shard.  The last column of a key WITHOUT
 * OVERLAPS conflicts with values that are not equal to it.
 */
CREATE FUNCTION dist_join_internal.key_obstacles(rel regclass, key name) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format(CASE WHEN is_there
        THEN 'Unique key %s does not compare column %I for plain equality: drop the key, or distribute by another column.'
        ELSE 'Unique key %s does not include column %I: add that, drop the key, or distribute by another column.'
        END, indexrelid::regclass, key)
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid, LATERAL (
        SELECT count(*) > 0,
               bool_or(NOT (indisexclusion AND i = indnkeyatts - 1)
                       AND dist_join_internal.agrees_with_hash(indclass[i], atttypid))
        FROM pg_attribute, generate_series(0, indnkeyatts - 1) i
        WHERE attrelid = rel AND attname = key
          AND indkey[i] = attnum AND indcollation[i] = attcollation) part (is_there, decides)
    WHERE indrelid = rel AND indisunique AND NOT relispartition AND decides IS NOT TRUE
$$;

-- Those of one table of a tree.
CREATE FUNCTION dist_join_internal.sharding_obstacles(rel regclass, key name) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join_internal.common_obstacles(rel)
    UNION ALL
    SELECT dist_join_internal.expression_obstacles(rel, as_copy => false)
    UNION ALL
    SELECT format(problem, rel)
    FROM pg_class c LEFT JOIN pg_partitioned_table ON partrelid = c.oid
         LEFT JOIN dist_join.table_catalog known ON relid = c.oid, LATERAL (VALUES
        (relkind = 'f', '%s is a foreign table: detach it.'),
        (partstrat = 'h' AND relid IS NULL,
         '%s is partitioned by hash: only range and list partitions can be distributed.'),
        (replicated, '%s is replicated: undistribute it.'),
        (NOT replicated AND known.key <> sharding_obstacles.key,
         '%s is distributed by another key: undistribute it.'),
        (NOT replicated AND known.key NOT IN (SELECT attname FROM pg_attribute WHERE attrelid = rel),
         '%s would have no distribution key: undistribute it.'),
        (relkind = 'r' AND relam <> (SELECT oid FROM pg_am WHERE amname = 'heap'),
         '%s has an access method of its own: set it to heap.')
    ) AS rule (applies, problem)
    WHERE c.oid = rel AND applies
    UNION ALL
    SELECT format(problem, conname, conrelid::regclass)
    FROM pg_constraint, LATERAL (VALUES
        (contype = 'x', 'Exclusion constraint %I of %s cannot be enforced across nodes: drop it.'),
        (contype = 't', 'Constraint trigger %I of %s cannot fire for a shard: make it an ordinary trigger.'),
        (contype IN ('c', 'n') AND connoinherit, 'Constraint %I of %s is NO INHERIT: create it without that.'),
        (contype = 'c' AND 0 >= ANY (conkey),
         'Constraint %I of %s uses tableoid or the whole row: name the columns instead.')
    ) AS rule (applies, problem)
    WHERE conrelid = rel AND conparentid = 0 AND applies
    UNION ALL
    SELECT dist_join_internal.key_obstacles(rel, key)
    UNION ALL
    SELECT format('Index %s is invalid: drop or reindex it.', indexrelid::regclass)
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    WHERE indrelid = rel AND NOT indisvalid
      AND (relkind = 'i' OR cardinality(dist_join_internal.anchors_of(rel)) > 0)
    UNION ALL
    SELECT format('Trigger %I of %s has transition tables: make it a row trigger without them.', tgname, rel)
    FROM pg_trigger
    WHERE tgrelid = rel AND num_nonnulls(tgoldtable, tgnewtable) > 0
    UNION ALL
    SELECT format('Publication %I would miss the changes to %s: take the table out of it.', pubname, rel)
    FROM pg_publication p
    WHERE puballtables
       OR p.oid IN (SELECT prpubid FROM pg_publication_rel WHERE prrelid = rel)
       OR p.oid IN (SELECT pnpubid FROM pg_publication_namespace, pg_class c
                    WHERE c.oid = rel AND pnnspid = relnamespace)
    UNION ALL
    SELECT format('A subscription cannot write to the shards of %s: take the table out of it.', rel)
    FROM pg_subscription_rel WHERE srrelid = rel
$$;

CREATE FUNCTION dist_join_internal.parent_obstacles(rel regclass) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('%s is a partition of %s, which is not distributed: distribute the whole table.',
                  rel, pg_partition_root(rel))
    FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid
    WHERE inhrelid = rel AND relispartition
      AND NOT EXISTS (SELECT FROM dist_join.table_catalog WHERE relid = inhparent)
$$;

CREATE FUNCTION dist_join_internal.distribution_obstacles(root regclass, key name) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join_internal.sharding_obstacles(rel, key) FROM dist_join_internal.tree(root) rel
    UNION
    SELECT dist_join_internal.parent_obstacles(root)
$$;

CREATE FUNCTION dist_join_internal.refuse(action text, rel regclass, obstacles text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF cardinality(obstacles) > 0 THEN
        RAISE feature_not_supported USING
            MESSAGE = format('cannot %s table %s', action, rel),
            DETAIL = (SELECT string_agg(DISTINCT o COLLATE "C", E'\n' ORDER BY o COLLATE "C")
                      FROM unnest(obstacles) o),
            HINT = 'Change what is listed, or keep the table local.';
    END IF;
END
$$;
