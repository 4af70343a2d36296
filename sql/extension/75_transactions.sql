
-- Transactions across nodes.  See src/transaction/README.md.

-- On a datanode: the transactions that it has lately committed in two phases.
CREATE TABLE dist_join.commit_catalog (
    gid text NOT NULL,
    prepared timestamptz NOT NULL
);

-- Those of them that this coordinator, as a standby, had not yet heard of.
CREATE TABLE dist_join.loss_catalog (
    gid text PRIMARY KEY,
    prepared timestamptz NOT NULL
);

ALTER TABLE dist_join.commit_catalog REPLICA IDENTITY FULL;

-- Without its decisions, a restored coordinator would take those commits for lost.
SELECT pg_catalog.pg_extension_config_dump('dist_join.decision_catalog', '');
GRANT SELECT ON dist_join.decision_catalog TO PUBLIC;

CREATE FUNCTION dist_join_internal.outcome(gid text) RETURNS text
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_outcome';

-- The rows of a query on each datanode that can be reached.
CREATE FUNCTION dist_join_internal.survey(query text)
RETURNS TABLE (node dist_join.node_catalog, answer jsonb)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    FOR node IN SELECT * FROM dist_join.node_catalog ORDER BY position LOOP
        BEGIN
            RETURN QUERY SELECT node, jsonb_array_elements(dist_join_internal.execute_as_admin(
                dist_join_internal.anchor(node.node_id),
                format('SELECT pg_stat_clear_snapshot(); SELECT jsonb_agg(q) FROM (%s) q',
                       query))::jsonb);
        EXCEPTION WHEN connection_exception THEN
            RAISE WARNING 'datanode "%" is left out: %', node.name, SQLERRM;
        END;
    END LOOP;
END
$$;

CREATE VIEW dist_join.in_doubt_transactions AS
SELECT (node).name AS datanode, gid, prepared, outcome
FROM dist_join_internal.survey('SELECT gid, prepared FROM pg_prepared_xacts
                       WHERE database = current_database()'),
     jsonb_to_record(answer) AS p (gid text, prepared timestamptz),
     dist_join_internal.outcome(gid)
WHERE starts_with(gid, 'dist_join_' || (node).node_id || '_') AND outcome IS NOT NULL;

-- Records that a transaction has committed.  Returns false if that was known.
CREATE FUNCTION dist_join_internal.adopt_decision(gid text) RETURNS boolean
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_adopt_decision';

CREATE FUNCTION dist_join_internal.resolve_now() RETURNS void
LANGUAGE C AS 'MODULE_PATHNAME', 'dist_join_resolve_now';

/*
 * For a coordinator that takes another's place.  What one datanode has committed,
 * the others must commit too, even if the decision never reached us.
 */
CREATE FUNCTION dist_join_internal.take_over_commits() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    loss dist_join.finding;
BEGIN
    INSERT INTO dist_join.loss_catalog
    SELECT gid, prepared
    FROM dist_join.node_catalog, dist_join_internal.anchor(node_id) anchor,
         json_populate_recordset(NULL::dist_join.commit_catalog,
             CASE WHEN dist_join_internal.schema_version_on(anchor) <> '1.0' THEN
                 dist_join_internal.execute_on(anchor, format(
                     'SELECT json_agg(c) FROM dist_join.commit_catalog c WHERE starts_with(gid, %L)',
                     'dist_join_' || node_id || '_'))::json END) done
    WHERE dist_join_internal.adopt_decision(gid)
    ON CONFLICT DO NOTHING;

    FOR loss IN SELECT * FROM dist_join_internal.check_losses() LOOP
        RAISE WARNING USING
            MESSAGE = 'the datanodes have committed transactions that this database has lost',
            DETAIL = loss.detail, HINT = loss.remedy;
    END LOOP;
    PERFORM dist_join_internal.resolve_now();
END
$$;

CREATE FUNCTION dist_join_internal.check_losses() RETURNS SETOF dist_join.finding
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'lost commits', NULL::regclass, NULL::name,
           format('The datanodes have transactions up to %s (%s or more) whose changes to the coordinator''s own tables, sequences and schema are gone.',
                  max(prepared), count(*)),
           'Compare those with the distributed tables, and then DELETE FROM dist_join.loss_catalog.'
    FROM dist_join.loss_catalog HAVING count(*) > 0
$$;

-- For check(): what a datanode that cannot prepare transactions puts at risk.
CREATE FUNCTION dist_join_internal.check_commits(anchor regclass) RETURNS SETOF dist_join.finding
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'no atomic commit', NULL::regclass, dist_join_internal.server_of(anchor),
           'If COMMIT fails, a transaction that wrote on this datanode and elsewhere may be committed in part.',
           'Set "max_prepared_transactions" there to its "max_connections", and restart it.'
    WHERE dist_join_internal.execute_on(anchor, 'SHOW max_prepared_transactions') = '0'
$$;

CREATE FUNCTION dist_join_internal.needs_clients_keys(role regrole, anchor regclass) RETURNS boolean
LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'dist_join_needs_clients_keys';

-- The monitor logs in as whoever added the datanode.
CREATE FUNCTION dist_join_internal.check_monitor(anchor regclass) RETURNS SETOF dist_join.finding
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'no monitor', NULL::regclass, server,
           'The monitor has no client whose SCRAM keys it could pass through. '
           'So it can neither end deadlocks there nor finish interrupted commits.',
           format('ALTER USER MAPPING FOR %s SERVER %I OPTIONS (ADD password ''...'');', relowner::regrole, server)
    FROM pg_class, dist_join_internal.server_of(anchor) server
    WHERE oid = anchor AND dist_join_internal.needs_clients_keys(relowner, anchor)
$$;

CREATE FUNCTION dist_join_internal.warn_unless_atomic(anchor regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    finding dist_join.finding;
BEGIN
    FOR finding IN SELECT * FROM dist_join_internal.check_commits(anchor) LOOP
        RAISE WARNING USING
            MESSAGE = format('datanode "%s" cannot take part in atomic commits', finding.datanode),
            DETAIL = finding.detail,
            HINT = finding.remedy;
    END LOOP;
END
$$;

/*
 * Who waits for whom, on all nodes.  A process is named by its ID on the
 * coordinator, or as datanode/ID if it works for none there.  Each backend
 * holds a lock that names its sessions; see announce_session().
 */
CREATE FUNCTION dist_join.lock_waits()
RETURNS TABLE (datanode name, waiter text, holder text, since timestamptz)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    waits CONSTANT text := $sql$
        SELECT coalesce(leader_pid, pid) AS waiting, holding, waitstart
        FROM pg_locks JOIN pg_stat_activity USING (pid),
             unnest(pg_blocking_pids(coalesce(leader_pid, pid))) holding
        WHERE NOT granted AND datname = current_database()$sql$;
BEGIN
    PERFORM pg_stat_clear_snapshot();
    RETURN QUERY EXECUTE format(
        'SELECT NULL::name, waiting::text, holding::text, waitstart FROM (%s) w', waits);
    RETURN QUERY
    WITH sessions AS MATERIALIZED (
        SELECT srvname, objid::int AS remote, pid::text
        FROM pg_locks JOIN pg_foreign_server s ON s.oid = classid
        WHERE locktype = 'userlock' AND objsubid = 25706
          AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))
    SELECT (node).name,
           coalesce(w.pid, (node).name || '/' || waiting),
           coalesce(h.pid, (node).name || '/' || holding), waitstart
    FROM dist_join_internal.survey(waits)
         CROSS JOIN jsonb_to_record(answer) AS r (waiting int, holding int, waitstart timestamptz)
         LEFT JOIN sessions w ON (w.srvname, w.remote) = ((node).name, waiting)
         LEFT JOIN sessions h ON (h.srvname, h.remote) = ((node).name, holding);
END
$$;

/*
 * A backend to cancel for each deadlock: of those that wait on a datanode, the
 * one whose transaction began last.  The nodes are not asked at one instant,
 * so only waits that two rounds have seen are known to have overlapped.
 */
CREATE FUNCTION dist_join_internal.find_deadlocks()
RETURNS TABLE (victim integer, description text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    waits jsonb := (SELECT jsonb_agg(w) FROM dist_join.lock_waits() w WHERE since IS NOT NULL);
BEGIN
    IF waits IS NOT NULL THEN
        waits := (SELECT jsonb_agg(w) FROM dist_join.lock_waits() w
                  WHERE waits @> jsonb_build_array(w));
    END IF;

    WHILE waits IS NOT NULL LOOP
        WITH RECURSIVE
        edges AS (SELECT DISTINCT *
                  FROM jsonb_to_recordset(waits) AS w (datanode name, waiter text, holder text)),
        reach (origin, target) AS (
            SELECT waiter, holder FROM edges
            UNION
            SELECT origin, holder FROM reach JOIN edges ON waiter = target),
        cycles AS (
            SELECT edges.*, there.origin AS member
            FROM edges JOIN reach there ON there.target = waiter
                       JOIN reach back ON (back.origin, back.target) = (holder, there.origin))
        SELECT pid, string_agg(format('Process %s waits for process %s on %s.', waiter, holder,
                                      coalesce('datanode "' || datanode || '"', 'the coordinator')),
                               E'\n' ORDER BY waiter <> member, waiter)
        INTO victim, description
        FROM cycles JOIN pg_stat_activity ON pid::text = member
        GROUP BY pid, xact_start
        HAVING bool_or(waiter = member AND datanode IS NOT NULL)
        ORDER BY xact_start DESC LIMIT 1;
        EXIT WHEN NOT FOUND;

        RETURN NEXT;
        waits := (SELECT jsonb_agg(w) FROM jsonb_array_elements(waits) w
                  WHERE w ->> 'waiter' <> victim::text);
    END LOOP;
END
$$;
