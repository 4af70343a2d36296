-- The choice between co-located, BROADCAST and REDISTRIBUTE joins, with D = 4.
\set ECHO none
\i sql/include/compare.sql
\set ECHO all

CREATE TABLE a (seqnum int, rd1 int);
CREATE TABLE b (seqnum int, rd1 int);
CALL place('a', 'seqnum');
CALL place('b', 'seqnum');

-- M rows in a and N rows in b.
CREATE PROCEDURE fill(m int, n int) LANGUAGE plpgsql AS $$
BEGIN
    TRUNCATE a, b, plain.a, plain.b;
    INSERT INTO plain.a SELECT i, i * 7 % 15013 FROM generate_series(1, m) i;
    INSERT INTO plain.b SELECT i, i * 11 % 15013 FROM generate_series(1, n) i;
    INSERT INTO a TABLE plain.a;
    INSERT INTO b TABLE plain.b;
    ANALYZE a, b, plain.a, plain.b;
END $$;

CREATE VIEW decisions AS
SELECT format('%-5s %-19s  %s', kind, condition,
              try(format('SELECT * FROM a %s JOIN b ON %s', kind, condition)))
FROM unnest('{INNER, LEFT, RIGHT, FULL}'::text[]) WITH ORDINALITY k (kind, i),
     unnest('{a.seqnum = b.seqnum, a.seqnum = b.rd1, a.rd1 = b.rd1}'::text[])
         WITH ORDINALITY c (condition, j)
ORDER BY i, j;

-- With neither key, the smaller side is broadcast if N > M * D.
CALL fill(1000, 3999);
TABLE decisions;
CALL fill(1000, 4001);
TABLE decisions;

-- With a's key, a is broadcast if N - M > M * D.
CALL fill(1000, 4999);
TABLE decisions;
CALL fill(1000, 5001);
TABLE decisions;

-- The same thresholds when b is the smaller.  Against a's key it is redistributed.
CALL fill(3999, 1000);
TABLE decisions;
CALL fill(4001, 1000);
TABLE decisions;

-- Semijoins and antijoins may broadcast only their inner side.
SELECT try('SELECT * FROM a WHERE EXISTS (SELECT FROM b WHERE b.seqnum = a.seqnum)');
SELECT try('SELECT * FROM a WHERE EXISTS (SELECT FROM b WHERE b.rd1 = a.seqnum)');
SELECT try('SELECT * FROM a WHERE EXISTS (SELECT FROM b WHERE b.rd1 = a.rd1)');
SELECT try('SELECT * FROM a WHERE NOT EXISTS (SELECT FROM b WHERE b.rd1 = a.rd1)');
SELECT try('SELECT * FROM b WHERE EXISTS (SELECT FROM a WHERE b.rd1 = a.rd1)');
SELECT try('SELECT * FROM b WHERE NOT EXISTS (SELECT FROM a WHERE b.rd1 = a.rd1)');

-- Its duplicates are dropped before it moves.
CREATE TABLE repeated AS SELECT i AS seqnum, i % 50 AS rd1 FROM generate_series(1, 9000) i;
CALL place('repeated', 'seqnum');
SELECT try('SELECT * FROM a WHERE NOT EXISTS (SELECT FROM repeated r WHERE r.rd1 = a.rd1)');

-- Rows count after filters.
SELECT try('SELECT * FROM a JOIN b ON a.rd1 = b.rd1 WHERE a.seqnum <= 100');
SELECT try('SELECT * FROM a JOIN b ON a.rd1 = b.rd1 WHERE a.seqnum <= 2000');

-- Wide rows count for more.
CREATE TABLE wide AS SELECT seqnum, rd1, repeat('x', 100) AS note FROM plain.b;
CALL place('wide', 'seqnum');
SELECT try('SELECT a.*, w.seqnum, w.rd1 FROM a JOIN wide w ON a.rd1 = w.rd1');
SELECT try('SELECT * FROM a JOIN wide w ON a.rd1 = w.rd1');

-- Without an equality, one side is broadcast.
SELECT try('SELECT count(*) FROM a JOIN b ON a.rd1 < b.rd1 WHERE b.seqnum < 50');

-- A movement that is switched off is a last resort, after the stock plan.
SET dist_join.enable_broadcast = off;
SELECT try('SELECT * FROM a JOIN b ON a.rd1 = b.rd1');
SELECT try('SELECT count(*) FROM a JOIN b ON a.rd1 < b.rd1 WHERE b.seqnum < 50');
SET dist_join.force = on;
SELECT try('SELECT count(*) FROM a JOIN b ON a.rd1 < b.rd1 WHERE b.seqnum < 50');
RESET dist_join.force;
RESET dist_join.enable_broadcast;

SET dist_join.enable_redistribute = off;
SELECT try('SELECT * FROM a JOIN b ON a.seqnum = b.rd1');
SELECT try('SELECT * FROM a FULL JOIN b ON a.seqnum = b.rd1');
RESET dist_join.enable_redistribute;

SET dist_join.enabled = off;
SELECT try('SELECT * FROM a JOIN b ON a.seqnum = b.rd1');
RESET dist_join.enabled;

-- A table that was never analyzed is not broadcast, however small it looks.
CREATE TABLE fresh (seqnum int, rd1 int);
SELECT dist_join.distribute('fresh');
SELECT movement('SELECT * FROM a JOIN fresh f ON a.rd1 = f.rd1 WHERE f.seqnum % 2 = 0');

-- A stream that pays off at a later join, or at the GROUP BY, is kept.
SELECT try('SELECT * FROM a JOIN b ON a.rd1 = b.rd1 JOIN a c ON c.seqnum = b.rd1');
SELECT try('SELECT a.rd1, array_agg(b.seqnum ORDER BY b.seqnum) FROM a JOIN b USING (rd1) GROUP BY 1');
