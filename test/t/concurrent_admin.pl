# Copies, moves and loads beside other transactions.
use v5.32;
use warnings;
use experimental 'signatures';

use DistJoin::Cluster;
use Test::More;

my $cluster = DistJoin::Cluster->new(datanodes => 2);
my ($cn, $dn1) = $cluster->nodes;
$cn->safe_psql(
	q{
	CREATE TABLE t AS SELECT generate_series(1, 100) AS id;
	CREATE TABLE u (id int PRIMARY KEY);
	CREATE TABLE r AS SELECT 1 AS id FROM generate_series(1, 2);
	SELECT dist_join.distribute('t'), dist_join.distribute('u'), dist_join.replicate('r');
	ALTER DATABASE app SET dist_join.force = on});

my ($one, $two) = map { $cn->background_psql } 1 .. 2;
my $join = 'SELECT count(*) FROM t JOIN r USING (id)';
my $touch_datanodes = 'BEGIN; SELECT count(*) FROM t';

sub copies_are_right ($name)
{
	return is($cn->safe_psql('SELECT * FROM dist_join.check()'), '', $name);
}

# A plan that reads the copies scans r below GATHER, with no stream.
sub reads_copies ($session)
{
	my $plan = $session->query_safe("EXPLAIN $join");
	return $plan =~ /GATHER.*Scan on r/s && $plan !~ /Streaming\(/ ? 1 : 0;
}

is(reads_copies($one), 1, 'a join reads the copies');

$one->query_safe("PREPARE counted AS $join; EXECUTE counted");
$one->query_safe('BEGIN; INSERT INTO r VALUES (2)');
is($one->query_safe('EXECUTE counted'), 3, "a cached plan sees the transaction's own write");
is($two->query_safe($join), 2, 'others do not');
$one->query_safe('COMMIT');
is(reads_copies($one), 1, 'afterwards the copies are read again');

$one->query_safe($touch_datanodes);
$two->query_safe('INSERT INTO r VALUES (3)');
is($one->query_safe($join), 4, "a write after the datanodes' snapshots is seen");
is(($one->query('DELETE FROM r WHERE id = 3; COMMIT'))[1], '', 'and its row can be deleted');
copies_are_right('from the copies too');

# Two writers, each with one of two equal rows.
$one->query_safe('BEGIN; DELETE FROM r WHERE ctid = (SELECT min(ctid) FROM r WHERE id = 1)');
$two->query_safe('BEGIN; DELETE FROM r WHERE ctid = (SELECT max(ctid) FROM r WHERE id = 1)');
is(join('', map { ($_->query('COMMIT'))[1] } $one, $two), '', 'writers do not wait for each other');
copies_are_right('and both changes arrive');

$_->query_safe('BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO r SELECT count(*) + 10 FROM r')
  for $one, $two;
$one->query_safe('COMMIT');
like(($two->query('COMMIT'))[1], qr/could not serialize/, 'a commit fails on the coordinator');
copies_are_right('and leaves nothing in the copies');

# Moving rows must not go by a snapshot from before the lock.
$one->query_safe($touch_datanodes);
$two->query_safe('INSERT INTO u SELECT generate_series(1, 10)');
is($one->query_safe("SELECT FROM dist_join.undistribute('u'); COMMIT; SELECT count(*) FROM u"),
	10, 'undistribute() takes rows that are newer than its transaction');
$one->query_safe($touch_datanodes);
$two->query_safe("SELECT dist_join.distribute('u')");
is($one->query_safe('SELECT count(*) FROM u; COMMIT'), 10, 'an older transaction sees new shards');

$one->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
$two->query_safe('ALTER TABLE u ADD a int');
like(($one->query('ALTER TABLE u ADD b int; ROLLBACK'))[1],
	qr/could not serialize/, 'DDL does not go by an outdated description');

# A load that is canceled while a datanode makes it wait.
my $blocker = $dn1->background_psql;
$blocker->query_safe('BEGIN; LOCK t');
my $pid = $one->query_safe('SELECT pg_backend_pid()');
$one->submit("\\echo sent\nINSERT INTO t SELECT generate_series(101, 200)");
ok($dn1->poll_query_until("SELECT count(*) = 1 FROM pg_locks WHERE NOT granted"), 'a load waits');
$cn->safe_psql("SELECT pg_cancel_backend($pid)");
like(($one->result)[1], qr/canceling statement/, 'it can be canceled');
$blocker->query_safe('COMMIT');
$blocker->quit;
is($one->query_safe('SELECT count(*) FROM t'), 100, 'and has loaded nothing');

# So does one that has filled the socket, because a key's fate is open.
$two->query_safe('BEGIN; INSERT INTO u VALUES (1000)');
for my $ending (qw(cancel terminate))
{
	my $loader = $cn->background_psql;
	$pid = $loader->query_safe('SELECT pg_backend_pid()');
	$loader->submit("\\echo sent\nCOPY u (id) FROM PROGRAM 'seq 1000 100000000'");
	ok( $cn->poll_query_until(
			q{SELECT count(*) > 0 FROM dist_join.run_on_datanodes('SELECT 1 FROM pg_locks WHERE NOT granted')}),
		'a COPY waits');
	$cn->safe_psql("SELECT pg_${ending}_backend($pid)");
	like(($loader->result)[1], qr/canceling|terminating/, "$ending ends it");
	ok( $cn->poll_query_until(
			"SELECT count(*) = 0 FROM pg_stat_activity WHERE pid = $pid AND state = 'active'"),
		'and it cleans up');
	$loader->quit;
}
$two->query_safe('ROLLBACK');

# The loads leave any number of dead pages, from which check() would estimate rows.
$cn->safe_psql('VACUUM u');

$dn1->stop('immediate');
isnt(($one->query('INSERT INTO r VALUES (99)'))[1], '', 'a write fails without one of the copies');
$dn1->start;
is($one->query_safe('SELECT count(*) FROM r WHERE id = 99'), 0, 'and is rolled back');
copies_are_right('everywhere');

$_->quit for $one, $two;
done_testing();
