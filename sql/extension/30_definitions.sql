
/*
 * The DDL that makes a table on a datanode like the coordinator's.  Names come
 * out qualified and constants unambiguous, whatever the caller's settings.
 */

CREATE FUNCTION dist_join.column_type(rel regclass, attnum int2) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
RETURN (SELECT format_type(atttypid, atttypmod)
            || coalesce(' COLLATE ' || nullif(attcollation, typcollation)::regcollation, '')
        FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid
        WHERE attrelid = rel AND a.attnum = column_type.attnum);

-- Defaults and identities stay on the coordinator, which sends whole rows.
CREATE FUNCTION dist_join.column_definitions(rel regclass)
RETURNS TABLE (attnum int2, name name, definition text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
SET datestyle = ISO SET intervalstyle = postgres SET extra_float_digits = 3
BEGIN ATOMIC
    SELECT a.attnum, attname, concat_ws(' ',
        dist_join.column_type(rel, a.attnum),
        'GENERATED ALWAYS AS (' || pg_get_expr(adbin, adrelid) || ') '
            || CASE attgenerated WHEN 's' THEN 'STORED' WHEN 'v' THEN 'VIRTUAL' END,
        CASE WHEN attnotnull THEN 'NOT NULL' END)
    FROM pg_attribute a
         LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, a.attnum)
    WHERE attrelid = rel AND a.attnum > 0 AND NOT attisdropped
    ORDER BY a.attnum;
END;

-- The indexes and the constraints that a shard enforces.
CREATE FUNCTION dist_join.part_definitions(rel regclass)
RETURNS TABLE (kind text, oid oid, name name, command text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
SET datestyle = ISO SET intervalstyle = postgres SET extra_float_digits = 3
BEGIN ATOMIC
    SELECT 'constraint', c.oid, conname,
           format('ALTER TABLE %s ADD CONSTRAINT %I %s',
                  rel, conname, pg_get_constraintdef(c.oid))
    FROM pg_constraint c
    WHERE conrelid = rel AND contype IN ('c', 'p', 'u')
    UNION ALL
    SELECT 'index', c.oid, relname,
           replace(pg_get_indexdef(c.oid), format(' ON ONLY %s USING ', rel),
                   format(' ON %s USING ', rel))
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    WHERE indrelid = rel
      AND NOT EXISTS (SELECT FROM pg_constraint
                      WHERE conrelid = rel AND conindid = c.oid AND contype IN ('p', 'u'));
END;

CREATE FUNCTION dist_join.create_table_command(rel regclass) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
RETURN (SELECT format('SELECT dist_join.ensure_schema(%L); CREATE TABLE %s (%s)%s',
            nspname, rel,
            (SELECT string_agg(format('%I %s', name, definition), ', ' ORDER BY attnum)
             FROM dist_join.column_definitions(rel)),
            (SELECT ' WITH (' || string_agg(format('%I = %L', option_name, option_value), ', ') || ')'
             FROM pg_options_to_table(reloptions)))
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE c.oid = rel);

-- On a datanode.  IF NOT EXISTS would ask for the right to create schemas.
CREATE FUNCTION dist_join.ensure_schema(schema name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = schema) THEN
        EXECUTE format('CREATE SCHEMA %I', schema);
    END IF;
END
$$;
