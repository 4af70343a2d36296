
-- Looking for whatever could make answers wrong or slow.

/*
 * OFFSET keeps the test of the hash here, where the OID in it means something.
 * Other bounds can call the owner's functions, so the datanode tests them as the
 * owner.  A table that was sharded by hand has no key in our catalog.
 */
CREATE FUNCTION dist_join_internal.misplaced_rows(partition regclass) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    leaf CONSTANT regclass := (SELECT inhparent FROM pg_inherits WHERE inhrelid = partition);
    key CONSTANT name := (SELECT t.key FROM dist_join.table_catalog t WHERE relid = leaf);
    bounds CONSTANT text := pg_get_partition_constraintdef(leaf);
    hash CONSTANT text[] := (
        SELECT regexp_match(pg_get_expr(relpartbound, oid), 'modulus (\d+), remainder (\d+)')
        FROM pg_class WHERE oid = partition);
    rows bigint;
BEGIN
    EXECUTE format('SELECT count(*) FROM (SELECT * FROM %s OFFSET 0) shard WHERE NOT (%s)', partition, CASE
        WHEN key IS NULL THEN coalesce(pg_get_partition_constraintdef(partition), 'true')
        ELSE format('satisfies_hash_partition(%L, %s, %s, %I)', leaf::oid, hash[1], hash[2], key) END)
        INTO rows;
    IF key IS NOT NULL AND bounds IS NOT NULL THEN
        rows := rows + dist_join_internal.execute_on(partition, format(
            'SELECT dist_join_internal.as_owner(%L, %L)',
            leaf, format('SELECT count(*) FROM %s WHERE NOT (%s)', leaf, bounds)))::bigint;
    END IF;
    RETURN rows;
END
$$;

CREATE FUNCTION dist_join_internal.check_node(node dist_join.node_catalog) RETURNS SETOF dist_join.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    anchor CONSTANT regclass := dist_join_internal.anchor(node.node_id);
    reply CONSTANT record := dist_join_internal.ask(anchor, 'SELECT 1');
    digest CONSTANT text := format(
        $sql$SELECT sha256(convert_to(string_agg(conninfo, ' ' ORDER BY node_id), getdatabaseencoding()))::text
             FROM dist_join.link_catalog WHERE node_id = ANY (%L)$sql$,
        ARRAY(SELECT node_id FROM dist_join.node_catalog));
    links text;
BEGIN
    EXECUTE digest INTO links;
    IF reply.failure_code = '55000' THEN
        RETURN NEXT ROW('other release', NULL, node.name, reply.failure,
            'Install the coordinator''s release of dist_join there, and restart it.')::dist_join.finding;
    ELSIF reply.failure IS NOT NULL THEN
        RETURN NEXT ROW('unreachable datanode', NULL, node.name, reply.failure,
            'Start it, or correct its address with ALTER SERVER and call dist_join.refresh_links().')::dist_join.finding;
    ELSIF NOT dist_join_internal.is_right_node(node.node_id) THEN
        RETURN NEXT ROW('wrong datanode', NULL, node.name,
            'The server leads to another database than the one that was added.',
            'Correct its host, port and dbname with ALTER SERVER.')::dist_join.finding;
    ELSIF dist_join_internal.schema_version_on(anchor) <> dist_join_internal.schema_version() THEN
        RETURN NEXT ROW('other release', NULL, node.name,
            format('Its database has version %s of the extension.', dist_join_internal.schema_version_on(anchor)),
            'ALTER EXTENSION dist_join UPDATE;')::dist_join.finding;
    ELSIF dist_join_internal.execute_on(anchor, digest) IS DISTINCT FROM links
        OR dist_join_internal.link_options(node.name) - 'dbname' IS DISTINCT FROM (
            SELECT jsonb_object_agg(keyword, value) - '{dbname, user, password}'::text[]
            FROM dist_join.link_catalog, dist_join_internal.parse_conninfo(conninfo)
            WHERE node_id = node.node_id AND value IS NOT NULL) THEN
        RETURN NEXT ROW('stale links', NULL, node.name,
            'The datanodes would not reach each other as the coordinator does.',
            'SELECT dist_join.refresh_links();')::dist_join.finding;
    END IF;
END
$$;

-- A table's description in words, without what differs between nodes.
CREATE FUNCTION dist_join_internal.outline(rel regclass, as_copy boolean) RETURNS text[]
LANGUAGE sql STABLE STRICT
RETURN ARRAY(
    SELECT concat_ws(' ', kind, quote_ident(name),
                     CASE WHEN name <> 'dist_join_bounds' AND kind <> 'not null' THEN definition END)
    FROM dist_join_internal.describe(rel, as_copy)
    WHERE kind <> 'replica identity'    -- which a datanode may choose for itself
    UNION ALL
    SELECT 'trigger dist_join_key' FROM pg_class c
    WHERE c.oid = rel AND (relkind = 'p' OR EXISTS (
        SELECT FROM pg_trigger WHERE tgrelid = rel AND tgname = 'dist_join_key' AND tgenabled = 'A')));

CREATE FUNCTION dist_join_internal.check_schema(rel regclass, as_copy boolean, anchor regclass)
RETURNS SETOF dist_join.finding
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH outlines AS MATERIALIZED (
        SELECT dist_join_internal.outline(rel, as_copy) AS ours, dist_join_internal.execute_on(anchor,
            format('SELECT dist_join_internal.outline(to_regclass(%L), false)', rel))::text[] AS theirs),
    drift (detail) AS (
        SELECT 'The table is missing.' FROM outlines WHERE theirs IS NULL
        UNION ALL
        SELECT 'Missing: ' || line FROM outlines, unnest(ours) line WHERE line <> ALL (theirs)
        UNION ALL
        SELECT 'Extra: ' || line FROM outlines, unnest(theirs) line WHERE line <> ALL (ours))
    SELECT 'schema drift', rel, dist_join_internal.server_of(anchor), detail,
           CASE WHEN as_copy THEN format('SELECT dist_join.replicate(%L);', rel)
           ELSE 'Alter the shard on the datanode, or the table with dist_join.propagate_ddl off.' END
    FROM drift
$$;

-- Does a query of a replicated table give the same on a datanode as here?
CREATE FUNCTION dist_join_internal.copy_answers_alike(rel regclass, anchor regclass, query text)
RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET timezone = UTC
SET datestyle = ISO SET intervalstyle = postgres SET extra_float_digits = 3 SET bytea_output = hex AS $$
    SELECT dist_join_internal.on_latest_snapshot(query) = dist_join_internal.execute_on(anchor,
        format('SELECT dist_join_internal.as_owner(dist_join_internal.find_table(%L, true), %L)', rel, query))
$$;

CREATE FUNCTION dist_join_internal.copy_has_rows(rel regclass, anchor regclass) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp
RETURN dist_join_internal.copy_answers_alike(rel, anchor, format(
    'SELECT ROW(count(*), sum(hashtextextended(ROW(t.*)::text COLLATE "C", 0)))::text FROM %s t', rel));

CREATE FUNCTION dist_join_internal.copy_has_version(rel regclass, anchor regclass) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp
RETURN dist_join_internal.copy_answers_alike(rel, anchor,
    format('SELECT nullif(dist_join_internal.copy_version(%L), 0)', rel)) IS TRUE;

-- How a copy differs from its table, or NULL.
CREATE FUNCTION dist_join_internal.copy_difference(rel regclass, anchor regclass) RETURNS text
LANGUAGE sql
RETURN CASE
    WHEN NOT dist_join_internal.copy_has_rows(rel, anchor)
    THEN 'The copy has other rows than the table.'
    WHEN NOT dist_join_internal.copy_has_version(rel, anchor)
    THEN 'The copy has another version than the table, so it is not used.' END;

CREATE FUNCTION dist_join_internal.check_copy(rel regclass, anchor regclass) RETURNS SETOF dist_join.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF dist_join_internal.copy_difference(rel, anchor) IS NULL THEN
        RETURN;
    END IF;

    -- A writer may have been committing; look again with writers kept out.
    EXECUTE format('LOCK %s IN SHARE MODE', rel);
    RETURN QUERY
        SELECT 'diverged copy', rel, dist_join_internal.server_of(anchor), difference,
               format('SELECT dist_join.replicate(%L);', rel)
        FROM dist_join_internal.copy_difference(rel, anchor) difference WHERE difference IS NOT NULL;
END
$$;

CREATE FUNCTION dist_join_internal.check_placement(partition regclass, remedy text)
RETURNS SETOF dist_join.finding
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'misplaced rows', pg_partition_root(partition), dist_join_internal.server_of(partition),
           format('Rows of %s that belong in another partition: %s.', partition, rows), remedy
    FROM dist_join_internal.misplaced_rows(partition) rows WHERE rows > 0
$$;

-- The shards or copies of one table, on the datanodes that work.
CREATE FUNCTION dist_join_internal.check_table(t dist_join.table_catalog, broken name[])
RETURNS SETOF dist_join.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    anchor regclass;
BEGIN
    FOREACH anchor IN ARRAY dist_join_internal.anchors_of(t.relid) LOOP
        CONTINUE WHEN dist_join_internal.server_of(anchor) = ANY (broken);
        RETURN QUERY SELECT * FROM dist_join_internal.check_schema(t.relid, t.replicated, anchor);
        CONTINUE WHEN FOUND;

        RETURN QUERY SELECT * FROM dist_join_internal.check_copy(t.relid, anchor) WHERE t.replicated;
        RETURN QUERY
            SELECT finding.*
            FROM dist_join_internal.partitions_of(t.relid),
                 dist_join_internal.check_placement(partition, format(
                'SELECT dist_join.undistribute(%1$L); SELECT dist_join.distribute(%1$L, %2$L);',
                dist_join_internal.root_of(t.relid), t.key)) finding
            WHERE server = dist_join_internal.server_of(anchor);
    END LOOP;

    RETURN QUERY
        SELECT 'unwatched table', t.relid, NULL::name,
               'Its triggers are gone, so its copies are neither kept nor used.',
               format('SELECT dist_join.replicate(%L);', t.relid)
        WHERE t.replicated AND 2 > (
            SELECT count(*) FROM pg_trigger
            WHERE tgrelid = t.relid AND tgenabled = 'A'
              AND tgfoid = 'dist_join.note_change'::regproc
              AND tgname IN ('dist_join_replicate', 'dist_join_replicate_truncate'));
    RETURN QUERY
        SELECT 'unsupported feature', t.relid, NULL::name, split_part(obstacle, ': ', 1) || '.',
               upper(left(remedy, 1)) || substr(remedy, 2)
        FROM dist_join_internal.obstacles(t.relid) obstacle, split_part(obstacle, ': ', 2) remedy;
END
$$;

CREATE FUNCTION dist_join_internal.check_statistics(rel regclass, rows numeric)
RETURNS SETOF dist_join.finding
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'stale statistics', rel, NULL::name,
           format('The table has about %s rows, and the planner %s.', rows,
                  CASE WHEN reltuples < 0 THEN 'knows nothing of them'
                       ELSE 'expects ' || reltuples::bigint END),
           format('ANALYZE %s;', rel)
    FROM pg_class
    WHERE oid = rel AND abs(rows - greatest(reltuples, 0)) > 50 + 0.2 * greatest(reltuples, 0)
$$;

-- One foreign partition of a layout that was built by hand.
CREATE FUNCTION dist_join_internal.check_foreign_partition(partition regclass) RETURNS SETOF dist_join.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    root CONSTANT regclass := pg_partition_root(partition);
    server CONSTANT name := dist_join_internal.server_of(partition);
    shard text;
    reply record;
    facts jsonb;
BEGIN
    SELECT format('%I.%I', coalesce(options ->> 'schema_name', nspname), coalesce(options ->> 'table_name', relname))
    INTO shard
    FROM pg_foreign_table JOIN pg_class c ON c.oid = ftrelid JOIN pg_namespace n ON n.oid = relnamespace,
         LATERAL (SELECT jsonb_object_agg(option_name, option_value) FROM pg_options_to_table(ftoptions)) o (options)
    WHERE ftrelid = partition;

    SELECT * INTO reply FROM dist_join_internal.ask(partition, format($sql$
        SELECT json_build_object(
            'split', relkind = 'p' OR relhassubclass,
            'guarded', relispartition OR EXISTS (
                SELECT FROM pg_constraint
                WHERE conrelid = c.oid AND pg_get_constraintdef(oid) ~ 'satisfies_hash_partition')
                OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = 'dist_join_key'))
        FROM pg_class c WHERE oid = %L::regclass$sql$, shard));
    facts := reply.answer;

    RETURN QUERY
        SELECT 'unsafe layout', root, server, format(detail, partition, shard, reply.failure), remedy
        FROM (VALUES
            (reply.failure IS NOT NULL, '%1$s cannot be read: %3$s',
             'Start the server, or correct the options of the foreign table.'),
            (NOT EXISTS (SELECT FROM dist_join.node_catalog WHERE name = server),
             '%s is on a server that is not a datanode, so its joins run on the coordinator.',
             format('SELECT dist_join.add_datanode(%L);', server)),
            ((facts -> 'split')::boolean,
             'Shard %2$s has partitions or heirs, so a ctid does not identify one of its rows.',
             'Partition by range on the coordinator, and then by hash.'),
            (NOT (facts -> 'guarded')::boolean,
             'Nothing stops an UPDATE of the key from stranding a row in shard %2$s.',
             'Give the shard a CHECK constraint with satisfies_hash_partition().'),
            ((SELECT relrowsecurity FROM pg_class WHERE oid = root) AND EXISTS (
                SELECT FROM pg_class, aclexplode(relacl) WHERE oid = partition AND grantee <> relowner),
             '%s can be used directly, past the table''s row-level security.',
             'Revoke the privileges on it, and move it to a schema of its own.')
        ) AS rule (applies, detail, remedy)
        WHERE applies;
    IF reply.failure IS NULL THEN
        RETURN QUERY SELECT * FROM dist_join_internal.check_placement(partition,
            'Delete them from that partition, and insert them into the table again.');
    END IF;
END
$$;

CREATE FUNCTION dist_join_internal.check_hand_built() RETURNS SETOF dist_join.finding
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH layout AS MATERIALIZED (
        SELECT partrelid::regclass AS rel, partition
        FROM pg_partitioned_table, dist_join_internal.partitions_of(partrelid)
             JOIN pg_foreign_server ON srvname = server
             JOIN pg_foreign_data_wrapper w ON w.oid = srvfdw
        WHERE fdwname IN ('postgres_fdw', 'dist_join')
          AND partrelid NOT IN (SELECT relid FROM dist_join.table_catalog))
    SELECT finding.* FROM layout, dist_join_internal.check_foreign_partition(partition) finding
    UNION ALL
    SELECT 'unsafe layout', rel, NULL, 'Some remainders have no partition, so queries may miss rows.',
           'Create the missing partitions.'
    FROM (SELECT DISTINCT rel FROM layout) hashed
    WHERE 0.999999 > (
        SELECT sum(1.0 / substring(pg_get_expr(relpartbound, 0) FROM 'modulus ([0-9]+)')::int)
        FROM pg_inherits JOIN pg_class ON oid = inhrelid WHERE inhparent = rel)
    UNION ALL
    SELECT 'stale statistics', rel, NULL, 'The table has never been analyzed.', format('ANALYZE %s;', rel)
    FROM pg_class, (SELECT DISTINCT rel FROM layout) hashed WHERE oid = rel AND reltuples < 0
$$;

CREATE FUNCTION dist_join.check() RETURNS SETOF dist_join.finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET quote_all_identifiers = off SET array_nulls = on SET bytea_output = hex AS $$
DECLARE
    nodes dist_join.finding[];
BEGIN
    IF EXISTS (SELECT FROM dist_join.node_catalog) AND NOT dist_join_internal.is_claimed() THEN
        RETURN NEXT ROW('unclaimed datanodes', NULL, NULL,
            'This database was restored, cloned or moved, and cannot write to the datanodes.',
            'SELECT dist_join.claim_datanodes();')::dist_join.finding;
        RETURN;
    END IF;

    PERFORM dist_join_internal.forget_dropped_tables();
    nodes := ARRAY(SELECT dist_join_internal.check_node(node)
                   FROM dist_join.node_catalog node ORDER BY position);
    RETURN QUERY SELECT * FROM unnest(nodes);
    RETURN QUERY SELECT * FROM dist_join_internal.check_losses();
    RETURN QUERY
        SELECT finding.*
        FROM dist_join.node_catalog, dist_join_internal.check_commits(dist_join_internal.anchor(node_id)) finding
        WHERE name NOT IN (SELECT datanode FROM unnest(nodes) WHERE problem <> 'stale links')
        ORDER BY position;
    RETURN QUERY
        SELECT finding.*
        FROM dist_join.node_catalog, dist_join_internal.check_monitor(dist_join_internal.anchor(node_id)) finding
        ORDER BY position;
    RETURN QUERY SELECT * FROM dist_join_internal.check_objects(ARRAY(
        SELECT dist_join_internal.anchor(node_id) FROM dist_join.node_catalog
        WHERE name NOT IN (SELECT datanode FROM unnest(nodes) WHERE problem <> 'stale links')
        ORDER BY position));
    RETURN QUERY
        SELECT finding.* FROM dist_join.table_catalog t, dist_join_internal.check_table(t, ARRAY(
            SELECT datanode FROM unnest(nodes) WHERE problem <> 'stale links')) finding
        ORDER BY t.relid;
    RETURN QUERY
        SELECT finding.*
        FROM dist_join.tables t, dist_join_internal.check_statistics(t.table_name, rows) finding
        ORDER BY t.table_name;
    RETURN QUERY SELECT * FROM dist_join_internal.check_hand_built();
END
$$;
