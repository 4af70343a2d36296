-- Hard queries give the same answers as on plain tables, under each strategy.

-- Enums hash by OID, so make the OIDs differ between the nodes.
\set ECHO none
\getenv coordinator PGPORT
\getenv port DN1_PORT
\connect - - - :port
SELECT lo_create(0) FROM generate_series(1, 10) \g /dev/null
\i sql/include/answers_types.sql
\getenv port DN2_PORT
\connect - - - :port
SELECT lo_create(0) FROM generate_series(1, 20) \g /dev/null
\i sql/include/answers_types.sql
\getenv port DN3_PORT
\connect - - - :port
SELECT lo_create(0) FROM generate_series(1, 30) \g /dev/null
\i sql/include/answers_types.sql
\getenv port DN4_PORT
\connect - - - :port
SELECT lo_create(0) FROM generate_series(1, 40) \g /dev/null
\i sql/include/answers_types.sql
\connect - - - :coordinator
\i sql/include/answers_types.sql

\i sql/include/answers_tables.sql
CREATE SCHEMA plain;
SET search_path = plain, public;
\i sql/include/answers_tables.sql
RESET search_path;

CREATE TABLE cases (name text, query text);
\i sql/include/answers_cases.sql
\set ECHO all

SELECT count(dist_join.distribute(t, 'id'))
    FROM unnest('{acct, sale, item, empty_h, one_h, odd, wide,
        mix}'::regclass[]) t;
SELECT count(dist_join.distribute(t, 'k'))
    FROM unnest('{null_keys, gappy, k_int2, k_int8, k_num, k_float, k_text,
        k_varchar, k_char, k_nocase, k_date, k_ts, k_tz, k_uuid, k_enum,
        k_dom, k_arr, k_jsonb}'::regclass[]) t;
SELECT dist_join.distribute('visit', 'acct_id');
SELECT count(dist_join.replicate(t))
    FROM unnest('{region, band, empty_r}'::regclass[]) t;
SET client_min_messages = error;
ANALYZE;
RESET client_min_messages;

CREATE FUNCTION answer(query text) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    r record;
    rows text[] = '{}';
BEGIN
    FOR r IN EXECUTE query LOOP
        rows = rows || r::text;
    END LOOP;
    RETURN ARRAY(SELECT unnest(rows) ORDER BY 1);
END $$;

CREATE FUNCTION plain_answer(query text) RETURNS text[]
SET search_path = plain, public SET dist_join.enabled = off
RETURN answer(query);

CREATE FUNCTION verdict(query text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE WHEN answer(query) = plain_answer(query) THEN 'right' ELSE 'wrong' END;
EXCEPTION WHEN OTHERS THEN
    RETURN SQLERRM;
END $$;

CREATE VIEW verdicts AS
SELECT verdict, count(*), string_agg(name, ' ') FILTER (WHERE verdict <> 'right') AS names
FROM cases, verdict(query) GROUP BY verdict;

TABLE verdicts;

SET dist_join.force = on;
TABLE verdicts;

SET dist_join.enable_broadcast = off;
TABLE verdicts;
RESET dist_join.enable_broadcast;

SET dist_join.enable_redistribute = off;
TABLE verdicts;
RESET dist_join.enable_redistribute;

SET work_mem = '64kB';
SET timezone = 'Asia/Kolkata';
TABLE verdicts;
RESET work_mem;

-- The stock plans would pass too, so most joins must be on the datanodes.
CREATE FUNCTION is_distributed(query text) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE
    line text;
    indent int;
    gather_indent int;
    gathers int = 0;
BEGIN
    FOR line IN EXECUTE 'EXPLAIN (COSTS OFF) ' || query LOOP
        indent = length(line) - length(ltrim(line));
        CONTINUE WHEN indent > gather_indent;
        gather_indent = NULL;
        IF line LIKE '%(type: GATHER)%' THEN
            gather_indent = indent;
            gathers = gathers + 1;
        ELSIF line ~ 'Join$|Nested Loop|Foreign Scan' THEN
            RETURN false;
        END IF;
    END LOOP;
    RETURN gathers > 0;
END $$;

SELECT name FROM cases WHERE NOT is_distributed(query) ORDER BY name COLLATE "C";
