-- check() finds what has gone wrong, and its remedies put it right.
\set SHOW_CONTEXT never
\getenv coordinator PGPORT
\getenv dn1 DN1_PORT
\pset format unaligned
\pset tuples_only on

CREATE TABLE t (id int PRIMARY KEY, n int);
CREATE TABLE moved (id int);
CREATE TABLE r (id int);
INSERT INTO r VALUES (1), (2);
SELECT dist_join.distribute('t'), dist_join.distribute('moved'), dist_join.replicate('r');
SELECT * FROM dist_join.check();

\connect - - - :dn1
ALTER TABLE t ALTER n TYPE bigint, DROP CONSTRAINT t_pkey;
INSERT INTO moved SELECT generate_series(1, 10);
UPDATE r SET id = 3 WHERE id = 1;
\connect - - - :coordinator
ALTER SERVER dn2 OPTIONS (SET connect_timeout '30');
SET client_min_messages = error;
CREATE PUBLICATION everything FOR TABLE t;
RESET client_min_messages;
SELECT * FROM dist_join.check();

DROP PUBLICATION everything;
SELECT remedy FROM dist_join.check() WHERE remedy LIKE 'SELECT%' \gexec
\connect - - - :dn1
ALTER TABLE t ALTER n TYPE int, ADD PRIMARY KEY (id);
\connect - - - :coordinator
SELECT * FROM dist_join.check();
SELECT count(*) FROM moved, generate_series(1, 10) g WHERE id = g;

-- Copies whose trigger has been dropped are not used.
DROP TRIGGER dist_join_replicate ON r;
INSERT INTO r VALUES (3);
SET dist_join.force = on;
SELECT count(*) FROM moved JOIN r USING (id);
SELECT problem, remedy FROM dist_join.check() GROUP BY 1, 2 ORDER BY 1;
SELECT dist_join.replicate('r');

-- A server that leads to the wrong place.
\getenv dn3 DN3_PORT
BEGIN;
ALTER SERVER dn1 OPTIONS (SET port :'dn3');
SELECT * FROM dist_join.check();
ROLLBACK;

-- A layout built by hand keeps its stock behaviour, and check() says what is unsafe.
SELECT count(*) FROM dist_join.run_on_datanodes($$
    CREATE TABLE h_plain (id int, n int);
    CREATE TABLE h_split (id int, n int) PARTITION BY RANGE (n)$$);
CREATE TABLE h (id int, n int) PARTITION BY HASH (id);
CREATE FOREIGN TABLE h_plain PARTITION OF h FOR VALUES WITH (MODULUS 3, REMAINDER 0) SERVER dn1;
CREATE FOREIGN TABLE h_1 PARTITION OF h FOR VALUES WITH (MODULUS 3, REMAINDER 1) SERVER dn2
    OPTIONS (table_name 'h_split');
INSERT INTO h VALUES (2, 0);
UPDATE h SET id = 1;
ALTER TABLE h ADD extra int;
ALTER TABLE h DROP extra;
ALTER TABLE h ENABLE ROW LEVEL SECURITY;
GRANT SELECT ON h_1 TO PUBLIC;
SELECT * FROM dist_join.check();
SELECT dist_join.distribute('h');
DROP TABLE h;
SELECT * FROM dist_join.run_on_datanodes('SELECT * FROM h_plain');
