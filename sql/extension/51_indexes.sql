
-- Indexes that are built while writes go on; see src/ddl/concurrent_index.c.

-- Refuses what the datanodes cannot build, and sees that they have what the rest needs.
CREATE FUNCTION dist_join_internal.prepare_index(index oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t CONSTANT dist_join.table_catalog := (
        SELECT known FROM dist_join.table_catalog known JOIN pg_index ON indrelid = relid
        WHERE indexrelid = index);
BEGIN
    PERFORM dist_join_internal.refuse('make this change to', t.relid, ARRAY(
        SELECT dist_join_internal.key_obstacles(t.relid, t.key) WHERE NOT t.replicated
        UNION ALL
        SELECT dist_join_internal.expression_obstacles(t.relid, t.replicated)));
    PERFORM dist_join_internal.provide_objects(t.relid, t.replicated);
END
$$;

-- An index of one of our tables as the datanodes are to have it, whether or not it is valid.
CREATE FUNCTION dist_join_internal.index_part(index oid) RETURNS dist_join_internal.part
LANGUAGE sql STABLE
RETURN (SELECT ROW(CASE WHEN indisunique AND NOT replicated THEN 'unique index' ELSE 'index' END,
                   index::bigint, relname, dist_join_internal.index_definition(index))::dist_join_internal.part
        FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN dist_join.table_catalog ON relid = indrelid
        WHERE indexrelid = index);

CREATE FUNCTION dist_join_internal.concurrent_command(index oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('CREATE %s CONCURRENTLY %I ON %s %s', upper(kind COLLATE "C"), name, indrelid::regclass, definition)
    FROM dist_join_internal.index_part(index), pg_index WHERE indexrelid = index
$$;

-- On a datanode: a table's index of some name, and what REINDEX CONCURRENTLY has left of any.
CREATE FUNCTION dist_join_internal.indexes_to_drop(rel regclass, name name) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT indexrelid::regclass::text FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    WHERE indrelid = rel AND (relname = name OR (NOT indisvalid AND relname ~ '_cc(new|old)[0-9]*$'))
$$;

-- On a datanode.
CREATE FUNCTION dist_join_internal.drop_indexes(rel regclass, name name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    index text;
BEGIN
    FOR index IN SELECT * FROM dist_join_internal.indexes_to_drop(rel, name) LOOP
        EXECUTE format('DROP INDEX %s', index);
    END LOOP;
END
$$;

-- For REINDEX without CONCURRENTLY, of an invalid index.
CREATE FUNCTION dist_join_internal.remake_index(index oid) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT dist_join_internal.prepare_index(index);
    SELECT dist_join_internal.execute_on(dist_join_internal.anchors_of(indrelid), format(
        'SELECT dist_join_internal.drop_indexes(%L, %L); %s', indrelid::regclass, p.name,
        dist_join_internal.add_command(indrelid::regclass::text, p)))
    FROM dist_join_internal.index_part(index) p, pg_index WHERE indexrelid = index
$$;

-- A restore makes indexes ON ONLY, and has no foreign indexes to attach.
CREATE FUNCTION dist_join_internal.validate_restored_indexes() RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    UPDATE pg_index SET indisvalid = true
    WHERE CASE WHEN NOT indisvalid AND indrelid IN (SELECT relid FROM dist_join.table_catalog WHERE NOT replicated)
        THEN true = ALL (dist_join_internal.execute_on(dist_join_internal.anchors_of(indrelid), format(
            'SELECT EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass(%L) AND indisvalid)',
            indexrelid::regclass))::boolean[]) END
$$;
