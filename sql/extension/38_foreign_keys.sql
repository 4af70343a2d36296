
-- Foreign keys with a distributed table at either end; see src/keys/README.md.

CREATE FUNCTION dist_join_internal.take_key() RETURNS trigger
LANGUAGE C AS 'MODULE_PATHNAME', 'dist_join_take_key';

CREATE FUNCTION dist_join_internal.capture_key(internal, rel oid, trigger oid, VARIADIC "any")
RETURNS boolean
LANGUAGE C AS 'MODULE_PATHNAME', 'dist_join_capture_key';

CREATE FUNCTION dist_join_internal.arm_foreign_keys(root regclass) RETURNS void
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_arm_foreign_keys';

/*
 * PostgreSQL gives no foreign partition to a table that has a foreign key, or is the target
 * of one.  So its keys pass for no known kind of constraint meanwhile.
 */
CREATE FUNCTION dist_join_internal.disguise_foreign_keys(rel regclass, disguised boolean) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH changed AS (
        UPDATE pg_constraint SET contype = CASE WHEN disguised THEN 'F' ELSE 'f' END::"char"
        WHERE contype IN ('f', 'F') AND rel IN (conrelid, confrelid)
        RETURNING conrelid)
    -- Only a change of this row makes a session read the constraints again.
    UPDATE pg_class SET relchecks = relchecks WHERE oid IN (TABLE changed)
$$;

-- For a restore, which adds foreign keys before validate_restored_indexes() can run.
CREATE FUNCTION dist_join_internal.trust_indexes(root regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    UPDATE pg_index SET indisvalid = true
    WHERE indisunique AND NOT indisvalid AND indrelid IN (SELECT relid FROM pg_partition_tree(root))
$$;

/*
 * Drops those on some columns of a table, unless the statement that retypes these will
 * drop them for good.  Returns the commands that make them again.
 */
CREATE FUNCTION dist_join_internal.set_foreign_keys_aside(rel regclass, retyped name[], dropped name[])
RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    drops text;
    additions text;
BEGIN
    SELECT string_agg(format('ALTER TABLE %s DROP CONSTRAINT %I;', conrelid::regclass, conname), ''),
           string_agg(format('ALTER TABLE %1$s ADD CONSTRAINT %2$I %3$s; COMMENT ON CONSTRAINT %2$I ON %1$s IS %4$L;',
                             conrelid::regclass, conname, pg_get_constraintdef(c.oid),
                             obj_description(c.oid, 'pg_constraint')), '' ORDER BY c.oid)
    INTO drops, additions
    FROM pg_constraint c, LATERAL (
        SELECT array_agg(attname) FROM pg_attribute
        WHERE attrelid IN (SELECT rel UNION SELECT relid FROM pg_partition_tree(rel))
          AND ((attrelid = conrelid AND attnum = ANY (conkey))
               OR (attrelid = confrelid AND attnum = ANY (confkey)))) own (columns)
    WHERE contype = 'f' AND conparentid = 0
      AND EXISTS (SELECT FROM dist_join.table_catalog WHERE relid IN (conrelid, confrelid) AND NOT replicated)
      AND columns && retyped AND NOT columns && dropped;

    IF drops IS NOT NULL THEN
        EXECUTE drops;
    END IF;
    RETURN additions;
END
$$;
