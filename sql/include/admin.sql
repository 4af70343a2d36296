-- Shared by the tests of administration.
\set SHOW_CONTEXT never

-- Runs a query on the datanodes, and folds equal answers into one row.
CREATE FUNCTION on_nodes(query text) RETURNS TABLE (datanodes text, result text)
LANGUAGE sql AS $$
    SELECT string_agg(datanode, ' ' ORDER BY datanode), result
    FROM dist_join.run_on_datanodes(query) GROUP BY result ORDER BY result
$$;

-- A table's columns, constraints and indexes as the datanodes have them.
CREATE FUNCTION remote_shape(name text) RETURNS TABLE (datanodes text, result text)
LANGUAGE sql AS $$
    SELECT * FROM on_nodes(format($sql$
        SELECT format('column %%I %%s%%s', attname, format_type(atttypid, atttypmod),
                      CASE WHEN attnotnull THEN ' NOT NULL' END)
        FROM pg_attribute WHERE attrelid = to_regclass(%1$L) AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT format('constraint %%I %%s', conname, pg_get_constraintdef(oid))
        FROM pg_constraint WHERE conrelid = to_regclass(%1$L) AND contype = 'c'
        UNION ALL
        SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = to_regclass(%1$L)$sql$,
        name))
$$;
