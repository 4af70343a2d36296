-- DROP ... CASCADE takes no more from a distributed table than from a plain one.
\set SHOW_CONTEXT never
SET client_min_messages = warning;
CREATE SCHEMA app;
CREATE DOMAIN app.code AS int;
CREATE DOMAIN app.field AS int;
CREATE COLLATION app.bytewise FROM "C";
CREATE TYPE pair AS (a int, b app.field);
CREATE EXTENSION citext;
CREATE TABLE by_domain WITH (distributed_by = 'k') AS SELECT 1::app.code AS k, 1 AS v;
CREATE TABLE by_collation (k text COLLATE app.bytewise, v int) WITH (distributed_by = 'k');
CREATE TABLE by_extension (k citext, v int) WITH (distributed_by = 'k');
CREATE TABLE by_pair (k pair, v int) WITH (distributed_by = 'k');

DROP DOMAIN app.code CASCADE;
DROP COLLATION app.bytewise CASCADE;
DROP EXTENSION citext CASCADE;
DROP DOMAIN app.field CASCADE;
DROP TABLE by_collation, by_pair CASCADE;
DROP SCHEMA app CASCADE;
TABLE by_domain;

CREATE TABLE parted (k app.field, v int) PARTITION BY RANGE (v) WITH (distributed_by = 'k');
CREATE TABLE part PARTITION OF parted DEFAULT;
DROP DOMAIN app.field CASCADE;
DROP TABLE parted;

-- A table may go for a reason of its own.
CREATE ROLE regress_cascades SUPERUSER;
ALTER DOMAIN app.code OWNER TO regress_cascades;
DROP OWNED BY regress_cascades CASCADE;
SELECT dist_join.grant_access('regress_cascades');
BEGIN;
ALTER TABLE by_domain OWNER TO regress_cascades;
DROP OWNED BY regress_cascades CASCADE;
ROLLBACK;
ALTER TABLE by_domain SET SCHEMA app;
DROP SCHEMA app CASCADE;
DROP OWNED BY regress_cascades;
DROP ROLE regress_cascades;

-- A script may have the datanodes drop a column first.
CREATE DOMAIN extra AS int;
ALTER TABLE by_extension ADD e extra;
SELECT count(*) FROM dist_join.run_on_datanodes('DROP DOMAIN extra CASCADE');
DROP DOMAIN extra CASCADE;
TABLE by_extension;

-- Without postgres_fdw, the shards would stay behind.
DROP SCHEMA public CASCADE;
CREATE SCHEMA extensions;
ALTER EXTENSION postgres_fdw SET SCHEMA extensions;
DROP SCHEMA public CASCADE;
SELECT DISTINCT result FROM dist_join.run_on_datanodes($$SELECT count(*) FROM pg_class WHERE relname LIKE 'by\_%'$$);
SELECT problem, detail FROM dist_join.check();
