-- Privileges, policies and security barriers hold in fragments.
\set ECHO none
\i sql/include/compare.sql
\set ECHO all

CREATE TABLE account AS
    SELECT i AS id, CASE WHEN i % 2 = 0 THEN 'regress_reader' ELSE 'other' END AS owner,
           CASE WHEN i % 2 = 0 THEN i::text ELSE 'secret' END AS code
    FROM generate_series(1, 2000) i;
CREATE TABLE payment AS SELECT i AS id, i % 2000 AS account FROM generate_series(1, 4000) i;
CALL place('account', 'id');
CALL place('payment', 'id');

-- The role's sessions have every right, so only the plan protects the rows.
CREATE ROLE regress_reader;
SELECT format('CREATE USER MAPPING FOR regress_reader SERVER %I OPTIONS (user %L, password_required %L)',
              srvname, current_user, 'false')
FROM pg_foreign_server ORDER BY srvname \gexec
GRANT SELECT ON payment TO regress_reader;
SET dist_join.force = on;

SET ROLE regress_reader;
SELECT count(*) FROM payment p JOIN account a ON a.id = p.account;
SELECT count(*) FROM payment p JOIN (SELECT id FROM account GROUP BY id) a ON a.id = p.account;
SELECT count(*) FROM payment WHERE account NOT IN (SELECT id FROM account);
SELECT id FROM payment EXCEPT SELECT id FROM account;
RESET ROLE;

-- The cast would show a hidden row's code in its error, and is the cheaper qual.
GRANT SELECT ON account TO regress_reader;
ALTER TABLE account ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON account USING (lower(upper(lower(upper(owner)))) = current_user);
SET ROLE regress_reader;
\set query 'SELECT count(*) FROM payment p JOIN account a ON a.id = p.account WHERE a.code::int > 1000'
SELECT movement(:'query');
:query;
RESET ROLE;
ALTER TABLE account DISABLE ROW LEVEL SECURITY;

-- A view reads as its owner, and one fragment has one user.
CREATE VIEW visible WITH (security_barrier) AS
    SELECT * FROM account WHERE lower(upper(lower(upper(owner)))) = 'regress_reader';
GRANT SELECT ON visible TO regress_reader;
\set query 'SELECT count(*) FROM payment p JOIN visible a ON a.id = p.account WHERE a.code::int > 1000'
SELECT movement(:'query');
:query;
SET ROLE regress_reader;
SET dist_join.explain_refusals = on;
SELECT movement(:'query');
RESET dist_join.explain_refusals;
:query;
RESET ROLE;

-- Only the link role may deliver batches, and nobody may run what is no fragment.
SET ROLE regress_reader;
SELECT dist_join.deliver('');
SELECT dist_join.serve('\x00000005ffffffff', '', '');
SELECT dist_join.run_fragment('', '');
RESET ROLE;

DROP VIEW visible;
REVOKE ALL ON account, payment FROM regress_reader;
DROP OWNED BY regress_reader;
DROP ROLE regress_reader;
