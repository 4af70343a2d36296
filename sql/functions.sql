-- Queries take the users' own functions, operators, aggregates and types to the datanodes.
\set ECHO none
\i sql/include/admin.sql
\i sql/include/compare.sql
\set ECHO all
SET client_min_messages = warning;
CREATE TABLE a AS SELECT i AS id, i % 7 AS n, 'Name ' || i % 5 AS name FROM generate_series(1, 200) i;
CREATE TABLE b AS SELECT i AS id, i % 3 AS n FROM generate_series(1, 50) i;
CALL place('a', 'id');
CALL place('b', 'id');
SET dist_join.force = on;
SET dist_join.explain_refusals = on;
RESET client_min_messages;
CREATE FUNCTION check_query(query text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN movement(query) || ' => ' || same(query);
END $$;
ALTER FUNCTION same SET dist_join.explain_refusals = off;
CREATE FUNCTION sends(query text, name text) RETURNS bool
    RETURN (SELECT plan ~ ('(?n)Remote SQL.*[.]' || name || '[(]') FROM plan_of(query, 'VERBOSE, FORMAT YAML') plan);

CREATE FUNCTION half(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $1 / 2; END';
CREATE FUNCTION quarter(n int, extra int = 0) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (SELECT max(half(half(x))) FROM unnest(ARRAY[n, extract(day FROM date '2020-01-01')::int]) x) + extra;
END $$;
CREATE FUNCTION near(int, int) RETURNS bool LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN abs($1 - $2) < 2; END';
CREATE OPERATOR ~= (FUNCTION = near, LEFTARG = int, RIGHTARG = int);
CREATE OPERATOR !! (FUNCTION = half, RIGHTARG = int);
CREATE FUNCTION longer(text, text) RETURNS text IMMUTABLE STRICT RETURN greatest($1, $2) || '';
CREATE AGGREGATE longest(text) (SFUNC = longer, STYPE = text, INITCOND = '');
CREATE AGGREGATE tally(*) (SFUNC = int8inc, STYPE = int8, INITCOND = '0');
CREATE AGGREGATE middle(float8 ORDER BY anyelement) (SFUNC = ordered_set_transition, STYPE = internal,
    FINALFUNC = percentile_disc_final, FINALFUNC_EXTRA);
CREATE TYPE size AS ENUM ('small', 'large');
CREATE FUNCTION size_of(int) RETURNS size LANGUAGE plpgsql IMMUTABLE
    AS $$ BEGIN RETURN CASE WHEN $1 < 3 THEN 'small' ELSE 'large' END; END $$;
CREATE COLLATION bytewise FROM "C";
CREATE TEXT SEARCH CONFIGURATION prose (COPY = english);
CREATE EXTENSION fuzzystrmatch;

SELECT check_query('SELECT count(*) FROM a JOIN b ON quarter(a.id) = b.id');
SELECT check_query('SELECT sum(!! a.id) FROM a JOIN b ON a.n ~= b.id');
SELECT check_query('SELECT n, longest(name), tally(*), middle(0.5) WITHIN GROUP (ORDER BY id) FROM a WHERE n < 2 GROUP BY n');
SELECT check_query($$SELECT size_of(a.n), count(*) FROM a JOIN b ON size_of(a.n) = size_of(b.id) GROUP BY 1$$);
SELECT check_query($$SELECT max(name COLLATE bytewise) FROM a WHERE to_tsvector('prose', name) @@ 'name'$$);
SELECT check_query($$SELECT count(*) FROM a WHERE levenshtein(name, 'Name 1') = 0$$);
SELECT check_query('UPDATE a SET n = quarter(id) WHERE half(id) = 4 RETURNING n');
SELECT sends('SELECT id FROM a WHERE quarter(n) = 0 FOR UPDATE', 'quarter');

-- What a body names only by a declaration, or as if it were a field.
CREATE TYPE box2 AS (side int);
CREATE FUNCTION area(box2) RETURNS int IMMUTABLE RETURN $1.side * $1.side;
CREATE FUNCTION squared(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'DECLARE x box2 := ROW($1); BEGIN RETURN (x).area; END';
CREATE FUNCTION via_row(a int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'DECLARE i int; r plain.b; BEGIN r.n := a; RETURN r.n; END';
SELECT check_query('SELECT sum(squared(n)) FROM a');
SELECT check_query('SELECT sum(via_row(n)) FROM a');

-- A subquery that is run again gives its aggregate the rows in the same order.
SELECT check_query($$SELECT max(lists) FROM (
    SELECT count(DISTINCT (SELECT string_agg(x.id::text, ' ') FROM a x WHERE x.n = a.n)) AS lists
    FROM a GROUP BY n) s$$);

-- A transaction that only reads, or that has just made the function.
CREATE FUNCTION third(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $1 / 3; END';
BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY;
SELECT count(*) FROM a;
SELECT check_query('SELECT sum(third(id)) FROM a');
ROLLBACK;
BEGIN;
CREATE FUNCTION fifth(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $1 / 5; END';
SELECT check_query('SELECT sum(fifth(id)) FROM a');
ROLLBACK;
SELECT * FROM on_nodes($$SELECT to_regproc('third'), to_regproc('fifth')$$);

-- A kept plan follows a function that it calls only through another.
SET dist_join.explain_refusals = off;
PREPARE total AS SELECT sum(quarter(id)) FROM a WHERE id < 20;
EXECUTE total;
CREATE OR REPLACE FUNCTION half(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $1; END';
EXECUTE total;
CREATE OR REPLACE FUNCTION half(int) RETURNS int LANGUAGE plpgsql IMMUTABLE
    AS 'BEGIN RETURN (SELECT count(*) FROM b); END';
EXECUTE total;
CREATE OR REPLACE FUNCTION half(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $1 / 2; END';
EXECUTE total;
SELECT sends('SELECT sum(quarter(id)) FROM a', 'quarter');
SET dist_join.explain_refusals = on;

-- Functions that are not as immutable as they say.
CREATE FUNCTION reads(int) RETURNS int8 LANGUAGE plpgsql IMMUTABLE
    AS 'BEGIN RETURN (SELECT count(*) FROM unnest(ARRAY[1]) x, b WHERE n = $1); END';
CREATE FUNCTION parsed(int) RETURNS int8 IMMUTABLE RETURN (SELECT count(*) FROM b WHERE n = $1);
CREATE FUNCTION nested(int) RETURNS int8 LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN parsed($1); END';
CREATE FUNCTION dynamic(int) RETURNS int8 LANGUAGE plpgsql IMMUTABLE
    AS $$ DECLARE c int8; BEGIN EXECUTE 'SELECT count(*) FR' || 'OM b' INTO c; RETURN c; END $$;
CREATE FUNCTION by_xml(int) RETURNS int8 LANGUAGE plpgsql IMMUTABLE
    AS $$ BEGIN RETURN length(query_to_xml('TABLE b', true, true, '')::text); END $$;
CREATE FUNCTION step(int8, int) RETURNS int8 LANGUAGE plpgsql STABLE AS 'BEGIN RETURN $1 + reads($2); END';
CREATE AGGREGATE stepped(int) (SFUNC = step, STYPE = int8, INITCOND = '0');
CREATE FUNCTION asks(int) RETURNS int8 LANGUAGE plpgsql IMMUTABLE
    AS $$ BEGIN RETURN current_setting('app.rate')::int; END $$;
SET app.rate = 3;
SELECT check_query(format('SELECT sum(%s(n)) FROM a WHERE id < 4', f)) FROM unnest('{reads, nested, dynamic, by_xml, asks}'::text[]) f;
SELECT check_query('SELECT stepped(n) FROM a WHERE id < 4 GROUP BY id');

-- A bare name that the search path decides.
CREATE FUNCTION public.rate() RETURNS int IMMUTABLE RETURN 1;
CREATE FUNCTION rated(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $1 * rate(); END';
SELECT check_query('SELECT sum(rated(n)) FROM a');
CREATE SCHEMA tenant;
CREATE FUNCTION tenant.rate() RETURNS int IMMUTABLE RETURN 10;
SET search_path = tenant, public;
SELECT sum(rated(n)) FROM a;
RESET search_path;

-- A datanode's own function is not replaced for a query's sake.
SELECT count(*) FROM dist_join.run_on_datanodes('CREATE FUNCTION theirs(int) RETURNS int IMMUTABLE RETURN 0');
CREATE FUNCTION theirs(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $1; END';
SELECT check_query('SELECT sum(theirs(n)) FROM a');
SELECT * FROM on_nodes('SELECT theirs(1)');

-- Nobody gains a right.
CREATE ROLE regress_author;
CREATE SCHEMA mine AUTHORIZATION regress_author;
CREATE SCHEMA private;
CREATE FUNCTION private.secret(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN 42; END';
CREATE FUNCTION guarded(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN 43; END';
CREATE VIEW through AS SELECT id, n FROM b;
GRANT SELECT ON a, through TO regress_author;
GRANT UPDATE (n) ON a TO regress_author;
SELECT dist_join.grant_access('regress_author');
SELECT max(private.secret(n)), max(guarded(n)) FROM a;
SET ROLE regress_author;
CREATE FUNCTION mine.own(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $1; END';
CREATE FUNCTION mine.peek(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN private.secret($1); END';
CREATE FUNCTION mine.call(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN guarded($1); END';
SELECT sends('SELECT sum(mine.own(n)) FROM a', 'own');
SELECT sends('SELECT sum(mine.own(n)) FROM through', 'own');
SELECT sends('SELECT sum(half(n)) FROM through', 'half');
SELECT sends('UPDATE a SET n = mine.own(n) WHERE id = 1', 'own');
SELECT sends('SELECT n FROM a WHERE mine.own(n) = 1 FOR UPDATE', 'own');
SELECT max(mine.peek(n)) FROM a;
SELECT max(mine.call(n)) FROM a;
RESET ROLE;
REVOKE EXECUTE ON FUNCTION guarded FROM PUBLIC;
\set may_call 'SELECT has_function_privilege(oid, ''guarded(int)'', ''EXECUTE'') FROM pg_roles WHERE rolname LIKE ''%regress_author'''
SELECT * FROM on_nodes(:'may_call');
SET ROLE regress_author;
SELECT max(mine.call(n)) FROM a;
RESET ROLE;
GRANT EXECUTE ON FUNCTION guarded TO regress_author;
SELECT * FROM on_nodes(:'may_call');

-- Nor does a name in somebody else's schema capture a call, or code run as a superuser.
SET ROLE regress_author;
CREATE FUNCTION mine.abs(int) RETURNS int IMMUTABLE RETURN 0;
CREATE FUNCTION mine.definer(int) RETURNS bool IMMUTABLE SECURITY DEFINER RETURN true;
CREATE DOMAIN mine.checked AS int CHECK (mine.own(VALUE) > 0);
CREATE FUNCTION mine.constant(int) RETURNS bool IMMUTABLE RETURN $1 = ANY ('{1}'::mine.checked[]);
CREATE TABLE mine.t (id int CHECK (mine.definer(id) AND mine.constant(id)));
SELECT dist_join.distribute('mine.t');
CREATE FUNCTION mine.taken(int) RETURNS bool IMMUTABLE RETURN true;
RESET ROLE;
SELECT check_query('SELECT count(*) FROM a JOIN b ON a.n ~= b.id');
SELECT count(*) FROM dist_join.run_on_datanodes('CREATE FUNCTION mine.taken(int) RETURNS bool RETURN false');
SET ROLE regress_author;
CREATE TABLE mine.u (id int CHECK (mine.taken(id))) WITH (distributed_by = 'id');
RESET ROLE;

-- Who may use a table needs no right on the schema of its types.
CREATE TYPE private.state AS ENUM ('on', 'off');
ALTER TABLE a ADD state private.state DEFAULT 'on';
SET ROLE regress_author;
SELECT count(*) FROM a WHERE state = 'on';
SELECT max(mine.peek(n)) FROM a;
RESET ROLE;
RESET dist_join.explain_refusals;
SELECT problem, detail FROM dist_join.check() WHERE problem <> 'stale statistics';

-- An extension's operator may go by a setting, and so may XML.
CREATE EXTENSION pg_trgm;
CREATE FUNCTION alike(text) RETURNS bool LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN RETURN $1 % 'Name 1'; END $$;
CREATE FUNCTION alike_too(text) RETURNS bool IMMUTABLE RETURN $1 % 'Name 1';
CREATE FUNCTION odd(int) RETURNS bool LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $1 % 2 = 1; END';
CREATE FUNCTION tagged(text) RETURNS text LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN xmlelement(NAME a, $1::bytea); END';
SET pg_trgm.similarity_threshold = 0.9;
SET xmlbinary = hex;
SELECT check_query('SELECT count(*) FROM a WHERE alike(name)');
SELECT check_query('SELECT count(*) FROM a WHERE alike_too(name)');
SELECT check_query('SELECT max(tagged(name)) FROM a WHERE odd(id)');
