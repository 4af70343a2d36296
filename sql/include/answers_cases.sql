-- Queries on which distributed planners go wrong, for the answers test.

-- A side whose unmatched rows are kept must not be copied.
INSERT INTO cases VALUES
('replicated_left_hashed', $q$
    SELECT r.id, r.name, v.id FROM region r LEFT JOIN visit v ON v.region_id = r.id AND v.secs < 4
$q$),
('small_hashed_left_big', $q$
    SELECT i.id, s.id FROM item i LEFT JOIN sale s ON s.item_id = i.id AND s.qty = 8
$q$),
('replicated_full_hashed', $q$
    SELECT r.name, i.id FROM region r FULL JOIN item i ON i.id = r.id
$q$),
('replicated_full_with_constant_filter', $q$
    SELECT r.name, i.id FROM region r FULL JOIN item i ON i.region_id = r.id
    WHERE NOT EXISTS (SELECT FROM band WHERE hi < 0)
$q$),
('local_distinct_left_hashed_distinct', $q$
    SELECT w.acct_id, v.acct_id
    FROM (SELECT DISTINCT acct_id FROM watch) w
    LEFT JOIN (SELECT DISTINCT acct_id FROM visit) v ON v.acct_id = w.acct_id
$q$),
('series_left_hashed', $q$
    SELECT n, count(s.id) FROM generate_series(0, 12) n LEFT JOIN sale s ON s.qty = n GROUP BY n
$q$),
('replicated_semi_keeps_duplicates', $q$
    SELECT r.id, r.name FROM region r WHERE EXISTS (SELECT FROM visit v WHERE v.region_id = r.id)
$q$),
('replicated_semi_inequality', $q$
    SELECT r.id, r.name FROM region r WHERE EXISTS (SELECT FROM item i WHERE i.price < r.id)
$q$),
('small_anti_inequality', $q$
    SELECT i.id FROM item i WHERE NOT EXISTS (SELECT FROM sale s WHERE s.id < 12 AND s.amount < i.price)
$q$),
('two_replicated_then_left', $q$
    SELECT r.name, b.name, i.id FROM region r JOIN band b ON r.id < b.hi LEFT JOIN item i ON i.id = r.id + b.lo
$q$);

-- NULL-extended rows are not where their key hashes to.
INSERT INTO cases VALUES
('left_group_by_nullable_key', $q$
    SELECT v.acct_id, count(*) FROM acct a LEFT JOIN visit v ON v.acct_id = a.id GROUP BY v.acct_id
$q$),
('left_distinct_nullable_key', $q$
    SELECT DISTINCT i.id FROM sale s LEFT JOIN item i ON i.id = s.item_id
$q$),
('left_window_on_nullable_key', $q$
    SELECT i.id, count(*) OVER (PARTITION BY g.k) FROM item i LEFT JOIN gappy g ON g.k = i.id
$q$),
('full_chain_using', $q$
    SELECT id, count(*) FROM item FULL JOIN (SELECT k AS id FROM gappy) g USING (id)
    FULL JOIN (SELECT acct_id AS id FROM visit) v USING (id) GROUP BY id
$q$),
('join_on_nonstrict_function', $q$
    SELECT i.id, o.v FROM item i LEFT JOIN gappy g ON g.k = i.id JOIN one_h o ON o.id = or_seven(g.k)
$q$),
('except_all_of_null_extended', $q$
    SELECT k FROM null_keys EXCEPT ALL
    SELECT g.k FROM item i LEFT JOIN gappy g ON g.k = i.id WHERE i.id < 16
$q$);

-- Conditions and expressions keep their place around outer joins.
INSERT INTO cases VALUES
('is_null_on_inner_key', $q$
    SELECT a.name FROM acct a LEFT JOIN visit v ON v.acct_id = a.id WHERE v.acct_id IS NULL
$q$),
('on_clause_pins_preserved_key', $q$
    SELECT i.id, v.id FROM item i LEFT JOIN visit v ON v.acct_id = i.id AND i.id = 26
$q$),
('constant_under_nullable_side', $q$
    SELECT i.id, x.flag, x.q FROM item i
    LEFT JOIN (SELECT item_id, 'seen' AS flag, coalesce(qty, -1) AS q FROM sale WHERE id < 100) x ON x.item_id = i.id
$q$),
('left_of_left_not_associative', $q$
    SELECT i.id, g.k, a.name FROM item i
    LEFT JOIN (gappy g LEFT JOIN acct a ON a.id = g.k * 9) ON g.v = i.id AND a.tier IS DISTINCT FROM 'tin'
$q$);

-- NULL keys.
INSERT INTO cases VALUES
('null_keys_survive_full', $q$
    SELECT n.id, v.id FROM null_keys n FULL JOIN visit v ON v.region_id = n.k
$q$),
('null_keys_survive_anti', $q$
    SELECT s.id FROM sale s WHERE NOT EXISTS (SELECT FROM acct a WHERE a.id = s.acct_id)
$q$),
('equality_or_null_join', $q$
    SELECT i.id, v.id FROM item i JOIN visit v ON v.acct_id = i.id OR v.acct_id IS NULL
$q$),
('not_in_with_null_on_one_node', $q$
    SELECT count(*) FROM item WHERE id NOT IN (SELECT acct_id FROM visit)
$q$),
('not_in_null_outer_empty_inner', $q$
    SELECT n.id FROM null_keys n WHERE n.k NOT IN (SELECT v FROM empty_h)
$q$),
('not_in_two_columns', $q$
    SELECT i.id FROM item i WHERE (i.id, i.region_id) NOT IN (SELECT acct_id, region_id FROM visit WHERE id < 150)
$q$);

-- Equal keys must meet, whatever their types and spellings.
INSERT INTO cases VALUES
('int2_key_to_int8_column', $q$
    SELECT k.id, m.id FROM k_int2 k JOIN mix m ON m.i8 = k.k
$q$),
('int8_key_to_int2_key', $q$
    SELECT a.id, b.id FROM k_int8 a FULL JOIN k_int2 b ON b.k = a.k
$q$),
('numeric_scales_and_nan', $q$
    SELECT k.id, m.id FROM k_num k JOIN mix m ON m.num = k.k
$q$),
('float_zero_and_nan', $q$
    SELECT k.id, m.id, m.f8 FROM k_float k JOIN mix m ON m.f8 = k.k
$q$),
('float4_to_float8', $q$
    SELECT k.id, m.id FROM k_float k JOIN mix m ON m.f4 = k.k
$q$),
('two_keys_mixed_types', $q$
    SELECT a.id, b.id, c.id FROM mix a JOIN mix b ON b.i8 = a.i2 AND b.num = a.i4 JOIN k_int8 c ON c.k = b.num
$q$),
('char_and_text_equalities_chained', $q$
    SELECT m.id, c.id, t.id FROM mix m JOIN k_char c ON c.k = m.vc LEFT JOIN k_text t ON t.k = m.vc
$q$),
('char_of_two_widths', $q$
    SELECT c.id, m.id, m.ch FROM k_char c JOIN mix m ON m.ch = c.k
$q$),
('date_key_to_timestamp_key', $q$
    SELECT d.id, t.id FROM k_date d JOIN k_ts t ON t.k = d.k
$q$),
('equal_intervals_written_differently', $q$
    SELECT a.id, b.id FROM mix a JOIN mix b ON b.iv = a.iv WHERE a.id < 13
$q$),
('enum_key_to_enum_column', $q$
    SELECT k.id, m.id FROM k_enum k JOIN mix m ON m.e = k.k
$q$),
('enum_inside_array', $q$
    SELECT a.id, b.id FROM mix a JOIN mix b ON b.earr = a.earr
$q$),
('domain_key_to_values_outside_domain', $q$
    SELECT s.id, k.id FROM sale s LEFT JOIN k_dom k ON k.k = s.id WHERE s.id % 8 = 0
$q$),
('array_keys_with_null_elements', $q$
    SELECT k.id, m.id FROM k_arr k LEFT JOIN mix m ON m.arr = k.k
$q$),
('operator_that_is_not_equality', $q$
    SELECT i.id, g.k FROM item i JOIN gappy g ON g.k =~= i.id
$q$);

-- Collations decide what is equal.
INSERT INTO cases VALUES
('nocase_key_to_nocase_column', $q$
    SELECT k.id, m.id FROM k_nocase k JOIN mix m ON m.ci = k.k
$q$),
('bytewise_compare_of_nocase_key', $q$
    SELECT n.id, m.id FROM k_nocase n JOIN mix m ON m.txt = n.k COLLATE "C"
$q$),
('nocase_groups_after_bytewise_join', $q$
    SELECT min(a.id), count(*) FROM mix a JOIN mix b ON b.txt = a.txt GROUP BY a.txt COLLATE nocase
$q$),
('min_max_keep_collation_and_enum_order', $q$
    SELECT max(a.name COLLATE natural_order), max(a.name COLLATE "C"), min(a.tier), max(a.tier)
    FROM acct a JOIN sale s ON s.acct_id = a.id
$q$);

-- Inputs that only look co-located.
INSERT INTO cases VALUES
('colocated_then_two_moves', $q$
    SELECT count(*), sum(i.price), sum(j.price) FROM acct a JOIN visit v ON v.acct_id = a.id
    JOIN item i ON i.id = a.region_id JOIN item j ON j.id = v.secs
$q$),
('key_or_other_column', $q$
    SELECT i.id, g.k FROM item i JOIN gappy g ON g.k = i.id OR g.v = i.id
$q$),
('two_keys_in_swapped_order', $q$
    SELECT a.id, b.id FROM (SELECT region_id, secs, min(id) AS id FROM visit GROUP BY region_id, secs) a
    JOIN (SELECT region_id, secs, max(id) AS id FROM visit GROUP BY region_id, secs) b
    ON a.region_id = b.secs AND a.secs = b.region_id
$q$),
('union_all_key_in_different_position', $q$
    SELECT u.x, i.label FROM (SELECT k AS x, v AS y FROM gappy UNION ALL SELECT v, k FROM gappy) u JOIN item i ON i.id = u.x
$q$),
('union_all_of_every_placement', $q$
    SELECT u.id, count(*) FROM (SELECT id FROM item UNION ALL SELECT id FROM region
    UNION ALL SELECT id FROM watch UNION ALL SELECT 7) u LEFT JOIN band b ON b.lo = u.id GROUP BY u.id
$q$);

-- Inputs that are empty, on some nodes or on all.
INSERT INTO cases VALUES
('aggregates_of_empty_join', $q$
    SELECT count(*), sum(s.qty), max(e.v), array_agg(e.id) FROM sale s JOIN empty_h e ON e.v = s.qty
$q$),
('replicated_left_empty_hashed', $q$
    SELECT r.name, e.v FROM region r LEFT JOIN empty_h e ON e.id = r.id
$q$),
('count_of_empty_joined_back', $q$
    SELECT i.id, c.n FROM (SELECT count(*) AS n FROM empty_h) c JOIN item i ON i.region_id = c.n
$q$),
('one_row_left_skewed_key', $q$
    SELECT o.v, count(s.id) FROM one_h o LEFT JOIN sale s ON s.acct_id = o.id GROUP BY o.v
$q$);

-- Aggregates in two phases.
INSERT INTO cases VALUES
('average_with_skew_and_filter', $q$
    SELECT a.region_id, round(avg(s.qty), 8), round(var_samp(s.amount), 6), count(*) FILTER (WHERE s.qty IS NULL),
    pg_typeof(sum(s.qty))::text, count(*) / 7 FROM sale s JOIN acct a ON a.id = s.acct_id GROUP BY a.region_id
$q$),
('having_needs_whole_group', $q$
    SELECT s.day FROM sale s JOIN item i ON i.id = s.item_id GROUP BY s.day HAVING count(*) > 53
$q$),
('aggregate_without_combine', $q$
    SELECT i.region_id, sum_from_100(s.id) FROM sale s JOIN item i ON i.id = s.item_id GROUP BY i.region_id
$q$),
('rollup_over_distribution_key', $q$
    SELECT i.id, grouping(i.id), count(*) FROM item i JOIN visit v ON v.acct_id = i.id GROUP BY ROLLUP (i.id)
$q$);

-- LIMIT and windows apply to the whole result.
INSERT INTO cases VALUES
('offset_applied_once', $q$
    SELECT s.id, i.id FROM sale s JOIN item i ON i.id = s.item_id ORDER BY s.qty DESC NULLS FIRST, s.id OFFSET 50 LIMIT 20
$q$),
('top_groups_by_sum', $q$
    SELECT s.day, sum(s.amount) FROM sale s JOIN item i ON i.id = s.item_id GROUP BY s.day ORDER BY 2 DESC, 1 LIMIT 3
$q$),
('limit_below_join', $q$
    SELECT x.id, v.id FROM (SELECT id FROM item ORDER BY price DESC, id LIMIT 6) x LEFT JOIN visit v ON v.acct_id = x.id
$q$),
('fetch_with_ties', $q$
    SELECT s.id FROM sale s JOIN item i ON i.id = s.item_id ORDER BY s.day FETCH FIRST 2 ROWS WITH TIES
$q$),
('window_sees_rows_past_limit', $q$
    SELECT s.id, count(*) OVER (), lead(s.id, 9) OVER (ORDER BY s.id) FROM sale s JOIN item i ON i.id = s.item_id ORDER BY s.id LIMIT 4
$q$);

-- Volatile functions and the session's state.
INSERT INTO cases VALUES
('volatile_over_replicated_once', $q$
    WITH t AS MATERIALIZED (SELECT id, gen_random_uuid() AS token FROM region)
    SELECT t.id, count(DISTINCT t.token) FROM t JOIN visit v ON v.region_id = t.id GROUP BY t.id
$q$),
('volatile_per_joined_row', $q$
    SELECT count(DISTINCT gen_random_uuid()) FROM sale s JOIN item i ON i.id = s.item_id
$q$),
('one_now_for_all_nodes', $q$
    SELECT count(DISTINCT now() + (s.item_id - i.id) * interval '1 second'),
    bool_and(statement_timestamp() + (s.item_id - i.id) * interval '1 second' = (SELECT statement_timestamp()))
    FROM sale s JOIN item i ON i.id = s.item_id
$q$),
('day_of_timestamptz_in_session_zone', $q$
    SELECT d.id, count(*), min(m.tz::text COLLATE "C") FROM mix m JOIN k_date d ON d.k = m.tz::date GROUP BY d.id
$q$),
('function_reads_local_table', $q$
    SELECT a.name, i.id FROM acct a JOIN item i ON i.id = a.region_id WHERE watch_count(a.id) > 0
$q$);

-- Rescans and parameters.
INSERT INTO cases VALUES
('lateral_top_two', $q$
    SELECT r.name, x.id FROM region r LEFT JOIN LATERAL
    (SELECT s.id FROM sale s JOIN item i ON i.id = s.item_id WHERE i.region_id = r.id ORDER BY s.amount DESC, s.id LIMIT 2) x ON true
$q$),
('parameter_two_levels_down', $q$
    SELECT i.id FROM item i WHERE i.id < 25 AND EXISTS (SELECT FROM gappy g WHERE g.v = i.id
    AND g.k NOT IN (SELECT v.secs FROM visit v WHERE v.region_id = i.region_id))
$q$),
('null_and_text_parameters', $q$
    SELECT o.id, (SELECT count(*) FROM odd p JOIN item i ON i.id = p.ref WHERE p."Select" IS NOT DISTINCT FROM o."Select")
    FROM odd o WHERE o.id <= 12
$q$),
('initplan_feeds_join', $q$
    SELECT s.id FROM sale s JOIN item i ON i.id = s.item_id WHERE s.amount > (SELECT max(amount) - avg(qty) FROM sale)
$q$),
('distributed_join_inside_function', $q$
    SELECT i.id, region_sales(i.region_id + g.v - i.id) FROM item i JOIN gappy g ON g.v = i.id WHERE i.id < 9
$q$);

-- Streams that could wait on each other for ever.
INSERT INTO cases VALUES
('both_sides_move_wide_rows', $q$
    SELECT count(*), sum(length(a.pad || b.pad)) FROM wide a JOIN wide b ON b.ref = a.ref + 1
$q$),
('subplan_beside_moving_join', $q$
    SELECT a.id, md5(a.pad || b.pad), (SELECT count(*) FROM item i WHERE i.price < (a.id + b.id) % 47)
    FROM wide a RIGHT JOIN wide b ON b.ref = a.ref + 1 WHERE b.id % 4 = 3
$q$),
('exists_stops_reading_early', $q$
    SELECT EXISTS (SELECT FROM wide a JOIN wide b ON b.ref = a.hot WHERE a.pad <> b.pad),
    (SELECT count(*) FROM sale s JOIN item i ON i.id = s.item_id)
$q$),
('branch_never_started', $q$
    SELECT a.id FROM wide a JOIN wide b ON b.ref = a.hot WHERE a.pad <> b.pad AND (SELECT count(*) FROM empty_h) > 0
    UNION ALL SELECT id FROM one_h
$q$),
('error_caught_then_join_again', $q$
    SELECT n, failing_join(n) FROM (VALUES (1), (5000), (2), (5001)) t(n)
$q$);

-- Names, constants and values that must survive the trip.
INSERT INTO cases VALUES
('whole_row_of_nullable_side', $q$
    SELECT i.id, g, g IS NULL, to_jsonb(g) FROM item i LEFT JOIN gappy g ON g.v = i.id
$q$),
('not_null_domain_null_extended', $q$
    SELECT i.id, g.must, a.name FROM item i LEFT JOIN gappy g ON g.v = i.id LEFT JOIN acct a ON a.parent_id = i.region_id
$q$),
('awkward_values_cross_exchange', $q$
    SELECT a.id, b."Select", b."a ""b"".c", b.doc::text, b.arr, a."Select" FROM odd a JOIN odd b ON b.ref = a.ref % 24 + 1
$q$),
('awkward_literals_shipped', $q$
    SELECT o.id, i.id FROM odd o JOIN item i ON i.id = o.ref
    WHERE o."Select" IN ('it''s', E'back\\slash', '$1 $$ %s', '', E'two\nlines') AND i.id - -1 > (-2147483648)::int4
$q$),
('constants_in_group_and_order', $q$
    SELECT 2 AS two, i.region_id, count(*) FROM sale s JOIN item i ON i.id = s.item_id GROUP BY 1, 2 ORDER BY 1, 2 DESC LIMIT 4
$q$);
