# Replicated tables that other sessions change under an open transaction.
use v5.32;
use warnings;
use experimental 'signatures';

use DistJoin::Cluster;
use Test::More;

my $cluster = DistJoin::Cluster->new(datanodes => 2);
my $cn = $cluster->coordinator;
$cn->safe_psql(
	q{CREATE TABLE r AS SELECT i AS id, 0 AS v FROM generate_series(1, 5) i;
	  CREATE TABLE d AS SELECT i AS id, i % 5 + 1 AS r FROM generate_series(1, 10000) i;
	  CREATE ROLE reader LOGIN;
	  GRANT SELECT ON d TO reader;
	  SELECT dist_join.distribute('d'), dist_join.replicate('r'), dist_join.grant_access('reader');
	  ALTER DATABASE app SET dist_join.force = on});
my $join = q{SELECT string_agg(v::text, ' ' ORDER BY id)
	FROM (SELECT r.id, v FROM d JOIN r ON r.id = d.r GROUP BY 1, 2) s};
my $session = $cn->background_psql;

$session->query_safe('BEGIN; SELECT count(*) FROM d');
$cn->safe_psql('ALTER TABLE r ADD note text');
is(($session->query('UPDATE r SET v = 1 WHERE id = 3; COMMIT'))[1], '', 'a write follows copies that were remade');
is($cn->safe_psql($join), '0 0 1 0 0', 'and changes the right row');

$session->query_safe('BEGIN; SELECT count(*) FROM d');
$cn->safe_psql('ALTER TABLE r DROP note');
$session->query_safe('GRANT SELECT ON r TO reader; COMMIT');
is($cn->safe_psql($join, user => 'reader'), '0 0 1 0 0', 'so does a GRANT');

$session->query_safe("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM d");
$cn->safe_psql('UPDATE r SET v = 2 WHERE id = 1');
is($session->query_safe($join), '0 0 1 0 0', 'an old snapshot sees the old rows');
$session->query_safe("COMMIT; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM d");
$cn->safe_psql('UPDATE r SET v = 3 WHERE id = 1; ALTER TABLE r ADD note text');
is($session->query_safe($join), '2 0 1 0 0', 'also if the copies have been remade since');
$session->query_safe('COMMIT');

# The datanodes keep their snapshots for the outer statement.
$cn->safe_psql(
	qq{CREATE FUNCTION twice() RETURNS text LANGUAGE plpgsql AS \$\$
	   DECLARE seen text[];
	   BEGIN
	       FOR i IN 1 .. 2 LOOP
	           seen := seen || ($join);
	           PERFORM pg_advisory_xact_lock(1);
	       END LOOP;
	       RETURN array_to_string(seen, ', ');
	   END \$\$});
my $other = $cn->background_psql;
$other->query_safe('SELECT pg_advisory_lock(1)');
$session->submit('SELECT twice() FROM d WHERE id = 1');
$cn->poll_query_until(q{SELECT count(*) = 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted});
$other->query_safe('UPDATE r SET v = 4 WHERE id = 5; SELECT pg_advisory_unlock(1)');
is(($session->result)[0], '3 0 1 0 0, 3 0 1 0 4', 'a volatile function sees a commit that it has waited for');

# Writers of two replicated tables have nothing to do with each other.
$cn->safe_psql(q{CREATE TABLE s (n int); SELECT dist_join.replicate('s'); CREATE TABLE u (n int);
	SELECT dist_join.replicate('u')});
$_->query_safe("BEGIN ISOLATION LEVEL SERIALIZABLE; $join") for $session, $other;
is(($session->query('INSERT INTO s VALUES (1); COMMIT'))[1] . ($other->query('INSERT INTO u VALUES (1); COMMIT'))[1],
	'', 'versions make no serializable transactions conflict');

$_->quit for $session, $other;
is($cn->safe_psql(q{SELECT * FROM dist_join.check()}), '', 'the copies are sound');

done_testing();
