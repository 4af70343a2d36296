-- The tables of the answers test, as ordinary tables.

CREATE TABLE acct (id int4, region_id int2, parent_id int4, name text, tier tier, balance numeric(10,2));
INSERT INTO acct
SELECT CASE WHEN g % 97 = 0 THEN NULL WHEN g > 580 THEN g - 570 ELSE g END,
       CASE WHEN g % 23 <> 0 THEN g % 13 END,
       nullif(g / 3, 0),
       'acct' || g,
       CASE WHEN g % 31 <> 0 THEN (enum_range(NULL::tier))[1 + g % 4] END,
       CASE WHEN g % 19 <> 0 THEN (g * 37 % 1000) / 4.0 - 50 END
FROM generate_series(1, 600) g;

CREATE TABLE sale (id int8, acct_id int4, item_id int4, qty int4, amount numeric(10,2), day date);
INSERT INTO sale
SELECT g,
       CASE WHEN g % 17 = 0 THEN NULL WHEN g % 5 < 2 THEN 7 ELSE g * 11 % 700 END,
       CASE WHEN g % 29 <> 0 THEN 11 + g * 7 % 83 END,
       CASE WHEN g % 41 <> 0 THEN g % 9 END,
       (g * 53 % 2000) / 4.0,
       date '2024-02-20' + g % 45
FROM generate_series(1, 3000) g;

CREATE TABLE visit (id int4, acct_id int4, region_id int4, secs int4);
INSERT INTO visit
SELECT g,
       CASE WHEN g % 37 <> 0 THEN 2 * (g * 13 % 330) END,
       CASE WHEN g % 11 <> 0 THEN g % 16 END,
       g * 17 % 120
FROM generate_series(1, 900) g;

CREATE TABLE item (id int4, region_id int4, price numeric(8,2), label text);
INSERT INTO item
SELECT g, CASE WHEN g % 14 <> 0 THEN g % 10 END, g * 29 % 50 + 0.5, 'item' || g
FROM generate_series(1, 80) g;

CREATE TABLE region (id int4, name text, zone int4);
INSERT INTO region SELECT g, 'region' || g, nullif(g % 4, 0) FROM generate_series(1, 10) g;
INSERT INTO region VALUES (3, 'region3', 3), (900, 'unused', 1), (900, 'unused', 1), (NULL, 'nameless', 2);

CREATE TABLE band (lo int4, hi int4, name text);
INSERT INTO band VALUES (0, 10, 'low'), (5, 30, 'middle'), (30, 200, 'high'), (5000, 6000, 'never'), (NULL, 3, 'open');

CREATE TABLE watch (id int4, acct_id int4, note text);
INSERT INTO watch
SELECT g, CASE WHEN g % 8 = 0 THEN NULL WHEN g % 6 = 0 THEN 7 ELSE g * 33 END, 'note' || g % 4
FROM generate_series(1, 25) g;

CREATE TABLE empty_h (id int4, v int4);

CREATE TABLE empty_r (id int4, v int4);

CREATE TABLE one_h (id int4, v int4);
INSERT INTO one_h VALUES (7, 42);

CREATE TABLE null_keys (id int4, k int4);
INSERT INTO null_keys SELECT g, NULL FROM generate_series(1, 12) g;

CREATE TABLE gappy (gone int4, k int4, v int4, must required_int);
ALTER TABLE gappy DROP COLUMN gone;
INSERT INTO gappy (k, v, must) SELECT g * 2, 61 - g, g FROM generate_series(1, 60) g;

CREATE TABLE odd (id int4, ref int4, "Select" text, "a ""b"".c" bytea, doc json, arr int4[]);
INSERT INTO odd
SELECT g, 1 + g * 5 % 24,
       (ARRAY['', NULL, 'NULL', E'\\N', E'\\.', E'tab\there', E'two\nlines', 'it''s', '"q",{x}',
              E'back\\slash', '$1 $$ %s', U&'\00E9\4E16\+01F600'])[1 + g % 12],
       CASE WHEN g % 5 <> 0 THEN decode(repeat('005c0aff', g % 3), 'hex') END,
       ('{"z": ' || g || ',  "z": 1.50}')::json,
       (ARRAY['{}', '{NULL}', '[0:1]={1,2}', '{{1,2},{3,4}}', NULL])[1 + g % 5]::int4[]
FROM generate_series(1, 24) g;

CREATE TABLE wide (id int4, ref int4, hot int4, pad text);
INSERT INTO wide
SELECT g, 1 + g * 7 % 2000, CASE WHEN g % 50 = 0 THEN g ELSE 8 END,
       repeat(md5(g::text), CASE WHEN g % 500 = 0 THEN 40000 ELSE 256 END)
FROM generate_series(1, 2000) g;

CREATE TABLE mix (id int4, i2 int2, i4 int4, i8 int8, num numeric, f4 float4, f8 float8,
                  txt text, vc varchar(12), ch char(10), ci text COLLATE nocase,
                  d date, ts timestamp, tz timestamptz, iv interval,
                  u uuid, e tier, dom small_id, arr int4[], earr tier[], rec tagged, js jsonb);
INSERT INTO mix
SELECT g, g % 31 - 15, g % 37 - 18,
       CASE WHEN g % 10 = 0 THEN 4294967296 + g % 7 ELSE g % 41 - 20 END,
       CASE WHEN g % 40 = 0 THEN 'NaN' WHEN g % 7 = 0 THEN g % 20 - 5.5 ELSE round(g % 20 - 5, g % 3) END,
       CASE WHEN g % 2 = 0 THEN (g % 20) / 4.0 ELSE (g % 20) / 10.0 END,
       CASE g % 12 WHEN 0 THEN 'NaN'::float8 WHEN 1 THEN '-0'::float8 WHEN 2 THEN 0
                   WHEN 3 THEN 'Infinity'::float8 WHEN 4 THEN -('NaN'::float8)
                   WHEN 5 THEN 0.1::float8 + 0.2::float8 ELSE (g % 20) / 4.0 END,
       CASE g % 3 WHEN 0 THEN 'key' ELSE 'Key' END || g % 25 || repeat(' ', g % 2),
       'key' || g % 25 || repeat(' ', g % 3),
       'key' || g % 25,
       (ARRAY['key', 'KEY', 'Key'])[1 + g % 3] || g % 25,
       date '2024-03-01' + g % 20,
       timestamp '2024-03-01' + g % 60 * interval '12 hours',
       timestamptz '2024-03-01 00:00+00' + g * interval '150 minutes',
       CASE g % 3 WHEN 0 THEN g % 4 * interval '1 month' WHEN 1 THEN g % 4 * interval '30 days'
                  ELSE g % 4 * interval '720 hours' END,
       md5((g % 50)::text)::uuid,
       (enum_range(NULL::tier))[1 + g % 5],
       g % 45,
       ARRAY[g % 5, nullif(g % 3, 0)],
       ARRAY[(enum_range(NULL::tier))[1 + g % 5], (enum_range(NULL::tier))[1 + g % 3]],
       ROW(nullif(g % 4, 0), (enum_range(NULL::tier))[1 + g % 5])::tagged,
       CASE WHEN g % 30 = 0 THEN 'null'
            ELSE '{"b": true, "a": ' || g % 11 || CASE g % 2 WHEN 0 THEN '.0' ELSE '' END || '}' END::jsonb
FROM generate_series(1, 200) g;
INSERT INTO mix (id) SELECT generate_series(201, 206);

CREATE TABLE k_int2 (id int4, k int2);
INSERT INTO k_int2 SELECT g, g - 20 FROM generate_series(1, 40) g;
INSERT INTO k_int2 VALUES (-1, NULL);

CREATE TABLE k_int8 (id int4, k int8);
INSERT INTO k_int8 SELECT g, CASE WHEN g > 36 THEN 4294967296 + g - 37 ELSE g - 18 END FROM generate_series(1, 40) g;
INSERT INTO k_int8 VALUES (-1, NULL);

CREATE TABLE k_num (id int4, k numeric);
INSERT INTO k_num SELECT g, round(g / 2.0 - 8, 4) FROM generate_series(1, 40) g;
INSERT INTO k_num VALUES (-1, NULL), (-2, 'NaN');

CREATE TABLE k_float (id int4, k float8);
INSERT INTO k_float SELECT g, g / 4.0 FROM generate_series(1, 20) g;
INSERT INTO k_float VALUES (-1, NULL), (-2, 'NaN'), (-3, '-0'), (-4, '0'), (-5, 'Infinity'), (-6, '0.3'), (-7, '0.30000000000000004'), (-8, '0.1');

CREATE TABLE k_text (id int4, k text);
INSERT INTO k_text SELECT g, 'key' || g FROM generate_series(1, 30) g;
INSERT INTO k_text VALUES (-1, NULL), (-2, 'key3 '), (-3, '');

CREATE TABLE k_varchar (id int4, k varchar(12));
INSERT INTO k_varchar SELECT g, 'key' || g || repeat(' ', g % 2) FROM generate_series(1, 30) g;
INSERT INTO k_varchar VALUES (-1, NULL);

CREATE TABLE k_char (id int4, k char(6));
INSERT INTO k_char SELECT g, 'key' || g FROM generate_series(1, 30) g;
INSERT INTO k_char VALUES (-1, NULL);

CREATE TABLE k_nocase (id int4, k text COLLATE nocase);
INSERT INTO k_nocase SELECT g, CASE g % 2 WHEN 0 THEN 'kEy' ELSE 'key' END || g FROM generate_series(1, 30) g;
INSERT INTO k_nocase VALUES (-1, NULL);

CREATE TABLE k_date (id int4, k date);
INSERT INTO k_date SELECT g, date '2024-02-27' + g FROM generate_series(1, 30) g;
INSERT INTO k_date VALUES (-1, NULL), (-2, 'infinity');

CREATE TABLE k_ts (id int4, k timestamp);
INSERT INTO k_ts SELECT g, timestamp '2024-03-01' + g * interval '6 hours' FROM generate_series(1, 60) g;
INSERT INTO k_ts VALUES (-1, NULL);

CREATE TABLE k_tz (id int4, k timestamptz);
INSERT INTO k_tz SELECT g, timestamptz '2024-03-01 00:00+00' + g * interval '30 minutes' FROM generate_series(1, 600) g;
INSERT INTO k_tz VALUES (-1, NULL);

CREATE TABLE k_uuid (id int4, k uuid);
INSERT INTO k_uuid SELECT g, md5((g + 20)::text)::uuid FROM generate_series(1, 40) g;
INSERT INTO k_uuid VALUES (-1, NULL);

CREATE TABLE k_enum (id int4, k tier);
INSERT INTO k_enum SELECT g, (enum_range(NULL::tier))[1 + g % 5] FROM generate_series(1, 10) g;
INSERT INTO k_enum VALUES (-1, NULL);

CREATE TABLE k_dom (id int4, k small_id);
INSERT INTO k_dom SELECT g, g * 2 FROM generate_series(1, 40) g;
INSERT INTO k_dom VALUES (-1, NULL);

CREATE TABLE k_arr (id int4, k int4[]);
INSERT INTO k_arr SELECT g, ARRAY[g % 6, nullif(g % 4, 0)] FROM generate_series(1, 12) g;
INSERT INTO k_arr VALUES (-1, NULL), (-2, '{}'), (-3, '[0:1]={1,1}');

CREATE TABLE k_jsonb (id int4, k jsonb);
INSERT INTO k_jsonb SELECT g, ('{"a": ' || g || '.00, "b": true}')::jsonb FROM generate_series(1, 14) g;
INSERT INTO k_jsonb VALUES (-1, NULL), (-2, 'null');
