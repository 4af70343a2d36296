-- Shared by the tests of plans and answers.  Every table in schema public has a
-- twin of the same name in schema plain, which is an ordinary table.
\set SHOW_CONTEXT never
CREATE SCHEMA plain;

-- Gives a filled table its twin, then distributes it, or with no key replicates it.
CREATE PROCEDURE place(name text, key text DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
    SET LOCAL client_min_messages = warning;
    EXECUTE format('CREATE TABLE plain.%1$I AS TABLE public.%1$I', name);
    IF key IS NULL THEN
        PERFORM dist_join.replicate(name::regclass);
    ELSE
        PERFORM dist_join.distribute(name::regclass, key);
    END IF;
    EXECUTE format('ANALYZE plain.%1$I, public.%1$I', name);
    PERFORM dist_join.run_on_datanodes(format('ANALYZE public.%I', name));
END $$;

CREATE FUNCTION plan_of(query text, options text DEFAULT 'COSTS OFF') RETURNS SETOF text
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE format('EXPLAIN (%s) %s', options, query);
END $$;

-- What a plan moves, and what it leaves to the coordinator.  How a datanode
-- joins is its own choice, which differs between versions of PostgreSQL.
CREATE FUNCTION movement(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    line text;
    depth int;
    gather_depth int;
    local text[] := '{}';
    streams text[] := '{}';
    pending text[] := '{}';
BEGIN
    FOR line IN SELECT plan_of(query) LOOP
        depth := length(substring(line FROM '^ *'));
        IF depth <= gather_depth THEN
            gather_depth := NULL;
        END IF;

        IF line ~ 'Streaming\(' THEN
            pending := pending || substring(line FROM 'type: ([A-Z ]+)');
        ELSIF line ~ 'Spawn on: Coordinator|(Seq|Index|Only|Heap) Scan ' AND pending <> '{}' THEN
            streams := streams || ARRAY(
                SELECT kind || ' ' || coalesce(substring(line FROM ' on "?(\w+)'), 'from coordinator')
                FROM unnest(pending) kind);
            pending := '{}';
        ELSIF line ~ 'Node/s: [^A]' THEN
            local := local || ('on ' || substring(line FROM 'Node/s: (.*)'));
        ELSIF gather_depth IS NULL THEN
            local := local || substring(line FROM
                '(GATHER|Foreign Scan|Join$|Nested Loop|Aggregate|WindowAgg|Sort$|Limit|SetOp|Unique|SubPlan)');
        END IF;

        IF line ~ 'GATHER' AND gather_depth IS NULL THEN
            gather_depth := depth;
        END IF;
    END LOOP;

    RETURN (SELECT string_agg(step, ', ' ORDER BY first) FROM (
                SELECT replace(step, 'Nested Loop', 'Join') AS step, min(n) AS first
                FROM unnest(local) WITH ORDINALITY s (step, n) GROUP BY 1) steps)
           || coalesce(': ' || (SELECT string_agg(s, ', ' ORDER BY s) FROM unnest(streams) s), '');
END $$;

-- The rows that a query returns from the tables of one schema, as text.
CREATE FUNCTION answer(query text, schema text) RETURNS text[] LANGUAGE plpgsql
SET search_path = public AS $$
DECLARE
    result text[];
BEGIN
    PERFORM set_config('search_path', schema || ', public', true);
    EXECUTE format('SELECT ARRAY(SELECT q::text FROM (%s) q)', query) INTO result;
    IF query !~ 'ORDER BY [^()]*$' THEN
        result := ARRAY(SELECT r FROM unnest(result) r ORDER BY r);
    END IF;
    RETURN result;
END $$;

-- A query's movement, and whether it answers as the plain tables do.
CREATE FUNCTION try(query text) RETURNS text LANGUAGE sql AS $$
    SELECT movement(query) || CASE WHEN got = expected
                                   THEN format(' (%s rows right)', cardinality(got))
                                   ELSE ' WRONG ANSWER' END
    FROM answer(query, 'public') got, answer(query, 'plain') expected
$$;

-- The rows of a statement, or its SQLSTATE.  What it changes is rolled back.
CREATE FUNCTION outcome(statement text, schema text) RETURNS text LANGUAGE plpgsql
SET search_path = public AS $$
DECLARE
    r record;
    rows text[] := '{}';
BEGIN
    PERFORM set_config('search_path', schema || ', public', true);
    FOR r IN EXECUTE statement LOOP
        rows := rows || r::text;
    END LOOP;
    RAISE SQLSTATE 'UNDO0';
EXCEPTION
    WHEN SQLSTATE 'UNDO0' THEN
        RETURN array_to_string(ARRAY(SELECT unnest(rows) ORDER BY 1), ' ');
    WHEN OTHERS THEN
        RETURN 'error ' || SQLSTATE;
END $$;

-- A statement's outcome, if it is that of the plain tables.
CREATE FUNCTION same(statement text) RETURNS text LANGUAGE sql AS $$
    SELECT CASE WHEN got = expected THEN got ELSE format('WRONG: %s for %s', got, expected) END
    FROM outcome(statement, 'public') got, outcome(statement, 'plain') expected
$$;

\pset format unaligned
\pset tuples_only on
