# A transaction commits on every node or on none, whichever of them crashes.
use v5.32;
use warnings;
use experimental 'signatures';

use DistJoin::Bank qw(open_bank transfer stall_on_dn2 await_backend add_synchronous_standby commit_up_to_decision);
use Test::More;

my $cluster = open_bank(spares => 1, settings => { log_statement => 'all' });
my ($cn, $dn1, $dn2, $spare) = $cluster->nodes;
my $standby = add_synchronous_standby($cluster);
my $balances = 'SELECT string_agg(balance::text, \' \' ORDER BY id) FROM accounts';
my $prepared = 'SELECT count(*) FROM pg_prepared_xacts';
my $in_doubt = 'SELECT datanode, outcome FROM dist_join.in_doubt_transactions';

$cn->safe_psql(
	q{CREATE TABLE journal (note text);
	  CREATE TABLE rates (rate int);
	  SELECT dist_join.replicate('rates');
	  CREATE TABLE events (id int);
	  SELECT dist_join.distribute('events', 'id');});

# How many of the datanodes' transactions a script prepares.
sub prepares ($sql)
{
	my $count = sub {
		my $found = 0;
		for my $node ($dn1, $dn2)
		{
			local @ARGV = $node->logfile;
			$found += grep { /execute <unnamed>: PREPARE TRANSACTION/ } <>;
		}
		return $found;
	};
	my $before = $count->();
	$cn->safe_psql($sql);
	return $count->() - $before;
}

for (
	[ 0, 'a read', $balances ],
	[ 0, 'a read and a local write', "INSERT INTO journal $balances" ],
	[ 0, 'a write on one node', 'INSERT INTO events VALUES (1)' ],
	[ 0, 'a write that finds rows on one node', 'DELETE FROM events' ],
	[
		0,
		'a write on one node after a read of all',
		'INSERT INTO events SELECT min(id) FROM accounts'
	],
	[ 2, 'two updates', 'BEGIN;' . transfer(0) . 'COMMIT' ],
	[ 2, 'routed rows', 'INSERT INTO events VALUES (1), (3)' ],
	[ 2, 'COPY', "COPY events FROM STDIN;\n1\n3\n\\.\n" ],
	[ 2, 'rows updated one by one', 'UPDATE accounts SET balance = balance + floor(random())' ],
	[ 2, 'TRUNCATE', 'TRUNCATE events' ],
	[ 2, 'DDL', 'CREATE INDEX ON events (id)' ],
	[ 2, 'a replicated table', 'INSERT INTO rates VALUES (1)' ],
	[
		1,
		'one datanode and the coordinator',
		'BEGIN; INSERT INTO events VALUES (1); DELETE FROM journal; COMMIT'
	],
	[
		2,
		'stock plans',
		'SET dist_join.enabled = off; UPDATE accounts SET balance = balance'
	])
{
	my ($expected, $what, $sql) = @$_;
	is(prepares($sql), $expected, "$expected prepared for $what");
}

my $session = $cn->background_psql;
my $errors;

sub begin_transfer ()
{
	$session->query_safe(
		'BEGIN;' . transfer(10) . q{INSERT INTO journal VALUES ('paid')});
	return;
}

# Asks the nodes themselves, so that no reader hurries the resolution.
sub settles_at ($expected, $name)
{
	$_->poll_query_until($prepared, '0') for $dn1, $dn2;
	is( join(' ',
			(map { $_->safe_psql($balances) } $dn1, $dn2),
			$cn->safe_psql('SELECT count(*) FROM journal')),
		$expected, $name);
	return;
}

sub stop_after_decision ()
{
	begin_transfer();
	return commit_up_to_decision($cn, $standby, $session);
}

# Both have prepared, and dn2 has yet to say so.
sub stop_before_decision ()
{
	begin_transfer();
	$session->query_safe(stall_on_dn2());
	$session->submit('COMMIT');
	$dn1->poll_query_until($prepared, '1');
	return await_backend($dn2, 'SyncRep');
}

begin_transfer();
$dn2->stop('immediate');
(undef, $errors) = $session->query('COMMIT');
like($errors, qr/ERROR: .*datanode "dn2"/s, 'COMMIT names the node that is down');
$dn2->start;
settles_at('100 100 0', 'a datanode crashes before COMMIT');

stop_before_decision();
is($cn->safe_psql($in_doubt), '', 'a commit under way is not in doubt');
$dn2->stop('immediate');
(undef, $errors) = $session->result;
like($errors, qr/ERROR: .*datanode "dn2"/s, 'a lost PREPARE fails the commit');
is($dn1->safe_psql($prepared), '0', 'and the other node is released at once');
$dn2->start;
settles_at('100 100 0', 'a datanode crashes after it has prepared');

my $pid = stop_after_decision();
$dn2->stop('immediate');
$standby->thaw;
(undef, $errors) = $session->result;
like(
	$errors,
	qr/WARNING:  datanode "dn2" has not confirmed the commit/,
	'after the decision a lost node is only a warning');
unlike($errors, qr/ERROR/, 'and the commit succeeds');
is($session->query_safe('SELECT balance FROM accounts WHERE id = 1'),
	'90', 'the other node can be read meanwhile');
$dn2->start;
is($session->query_safe($balances),
	'90 110', 'the first read after its restart has the whole transaction');
settles_at('90 110 1', 'a datanode crashes after the decision');

# The session's backend on dn2 hangs, in a server that answers pings.
sub freeze_session ()
{
	$dn2->freeze($cn->safe_psql(
		"SELECT objid FROM pg_locks JOIN pg_foreign_server s ON s.oid = classid
		 WHERE locktype = 'userlock' AND srvname = 'dn2' AND pid = $pid"));
	return;
}

$session->query_safe('BEGIN;' . transfer(1));
$pid = commit_up_to_decision($cn, $standby, $session);
freeze_session();
$standby->thaw;
like(($session->result)[1], qr/"dn2" has not confirmed the commit/,
	'a node that is silent after the decision is not waited for');
is($cn->safe_psql($balances), '89 111', 'and the commit is completed without that session');
$dn2->thaw;

# This reader holds commits off while it waits for new snapshots.
$session->query_safe("BEGIN; $balances");
$cn->safe_psql('BEGIN;' . transfer(-1) . 'COMMIT');
freeze_session();
like(($session->query("$balances; ROLLBACK"))[1], qr/lost connection to datanode "dn2"/,
	'nor is one that is silent while snapshots are taken');
$dn2->thaw;
settles_at('90 110 1', 'silent nodes lose nothing');

$pid = stop_before_decision();
$cn->stop('immediate');
$session->quit;
$dn2->safe_psql("SELECT pg_terminate_backend($pid, 60000)");
$cn->start;
settles_at('90 110 1', 'the coordinator crashes before the decision');

# With no room for a monitor, the transaction stays to be looked at.
$session = $cn->background_psql;
stop_after_decision();
$cn->stop('immediate');
$standby->thaw;
$session->quit;
$cn->append_conf('postgresql.conf', 'max_worker_processes = 0');
$cn->start;
is($cn->safe_psql($in_doubt),
	"dn1|commit\ndn2|commit", 'the view shows what is in doubt');
$cn->append_conf('postgresql.conf', 'max_worker_processes = 8');
$dn1->safe_psql(q{BEGIN; PREPARE TRANSACTION 'of someone else'});
$cn->restart;
$dn1->poll_query_until($prepared, '1');
is($dn1->safe_psql('SELECT gid FROM pg_prepared_xacts'),
	'of someone else', 'other prepared transactions are left alone');
$dn1->safe_psql(q{ROLLBACK PREPARED 'of someone else'});
settles_at('80 120 2', 'the coordinator crashes after the decision');
ok($cn->poll_query_until('SELECT count(*) = 1 FROM dist_join.decision_catalog'),
	'decisions are deleted, but for that of the last commit');
is($dn1->safe_psql('SELECT count(*) FROM dist_join.commit_catalog'), 1, 'which is all that a node remembers');

$session = $cn->background_psql;
$dn2->safe_psql(
	'ALTER TABLE events ADD CONSTRAINT once UNIQUE (id) INITIALLY DEFERRED');
begin_transfer();
(undef, $errors) = $session->query('INSERT INTO events VALUES (3), (3); COMMIT');
like($errors, qr/unique constraint "once"/, 'a deferred check fails the commit');
settles_at('80 120 2', 'and nothing of it stays');

$session->query_safe(
	'BEGIN; SAVEPOINT s;' . transfer(50) . 'ROLLBACK TO s;' . transfer(0) . 'COMMIT');
settles_at('80 120 2', 'what a savepoint undid is not prepared');

# A session whose options have changed is closed, but only after the commit.
begin_transfer();
$cn->safe_psql(q{ALTER SERVER dn2 OPTIONS (SET fetch_size '5000')});
is($session->query_safe("$balances; COMMIT; $balances"),
	"70 130\n70 130", 'a change of options loses nothing');
$session->quit;

$spare->append_conf('postgresql.conf', 'max_prepared_transactions = 0');
$spare->restart;
(undef, undef, $errors) =
  $cn->psql("SELECT dist_join.add_datanode('dn3', '${\ $spare->connstr}')");
like(
	$errors,
	qr/WARNING: .*"dn3" cannot take part in atomic commits.*committed in part.*max_prepared_transactions/s,
	'add_datanode says what a node that cannot prepare loses');
is( $cn->safe_psql(
		q{SELECT datanode FROM dist_join.check() WHERE problem = 'no atomic commit'}),
	'dn3',
	'and so does check()');
is(prepares('INSERT INTO rates VALUES (2)'), 2, 'the others still prepare');
is($spare->safe_psql('SELECT sum(rate) FROM rates'), '3', 'and it still commits');

done_testing();
