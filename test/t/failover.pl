# Failover, of the coordinator and of a datanode, to standbys that lag.
use v5.32;
use warnings;
use experimental 'signatures';

use DistJoin::Bank qw(open_bank transfer await_backend);
use Test::More;

my $cluster = open_bank(settings => { wal_keep_size => '256MB' });
my ($cn, $dn1, $dn2) = $cluster->nodes;
my $balances = q{SELECT string_agg(balance::text, ' ' ORDER BY id) FROM accounts};
my $prepared = 'SELECT count(*) FROM pg_prepared_xacts';
my $problems = 'SELECT problem, datanode FROM dist_join.check() WHERE problem !~ \'statistics\'';

sub await_replay ($primary)
{
	return $primary->poll_query_until(
		'SELECT replay_lsn >= pg_current_wal_flush_lsn() FROM pg_stat_replication');
}

sub set_standby_names ($node, $names)
{
	$node->safe_psql("ALTER SYSTEM SET synchronous_standby_names = '$names'");
	return $node->restart;
}

$cn->safe_psql(
	q{CREATE TABLE journal (note text);
	  CREATE TABLE rates AS SELECT id, 1 AS rate FROM accounts;
	  SELECT dist_join.replicate('rates')});

# No datanode commits before a synchronous standby has the decision.
my $standby = $cluster->add_standby($cn, 'standby');
set_standby_names($cn, 'standby');
$cn->safe_psql('BEGIN;' . transfer(10) . 'COMMIT');
is($cn->safe_psql($balances), '90 110', 'commits work with a synchronous standby');

$standby->stop;
my $session = $cn->background_psql;
$session->submit('SET synchronous_commit = local; BEGIN;' . transfer(10) . 'COMMIT');
ok($cn->poll_query_until(q{SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'}),
	'a commit on several nodes waits for it, whatever synchronous_commit says');
$cn->safe_psql(q{SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'});
like(($session->result)[1], qr/datanodes have not been told of the commit/, 'a canceled wait says what is left');
$session->quit;

ok($cn->poll_query_until(q{SELECT count(*) = 1 FROM pg_stat_activity
	WHERE backend_type = 'dist_join monitor' AND wait_event_type = 'Extension'}), 'a monitor tries');
$cn->poll_query_until(q{SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'dist_join monitor'});
is($dn1->safe_psql($prepared) . $dn2->safe_psql($prepared), '11', 'but neither datanode commits');
$standby->start;
ok($cn->poll_query_until($balances, '80 120'), 'until the standby is back');

# An asynchronous standby misses a commit that only one datanode has completed.
set_standby_names($cn, '');
await_replay($cn);
$standby->stop;
$cn->safe_psql('BEGIN;' . transfer(10) . q{INSERT INTO journal VALUES ('lost'); COMMIT});

# The commit is held up in its wait for a standby that does not exist.
set_standby_names($cn, 'nobody');
$session = $cn->background_psql;
$session->submit('BEGIN;' . transfer(5) . 'UPDATE rates SET rate = 2; COMMIT');
$cn->poll_query_until(q{SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'});
$cn->stop('immediate');
$session->quit;
$dn1->safe_psql(q{SELECT format('COMMIT PREPARED %L', gid) FROM pg_prepared_xacts \gexec});

$standby->start;
$standby->promote;
is($standby->safe_psql($problems), 'unclaimed datanodes|', 'a promoted standby must claim the datanodes');
like(($standby->psql('SELECT dist_join.claim_datanodes()'))[2],
	qr/WARNING: .*transactions that this database has lost/, 'it is told that it has lost commits');
is($standby->safe_psql($balances), '65 135', 'the other datanode has committed too');
is($standby->safe_psql($problems), 'lost commits|', 'check() goes on saying so');
$standby->safe_psql('DELETE FROM dist_join.loss_catalog');
is($standby->safe_psql($problems), '', 'until it is told not to');

# One that has everything has nothing to report.
$cn = $standby;
$standby = $cluster->add_standby($cn, 'second');
$cn->safe_psql('BEGIN;' . transfer(5) . 'COMMIT');
await_replay($cn);
$cn->stop('immediate');
$standby->promote;
$cn = $standby;
is(($cn->psql('SELECT dist_join.claim_datanodes()'))[2], '', 'a standby that is up to date gets no warning');
is($cn->safe_psql($problems), '', 'and no finding');

# A datanode's standby has missed a change to a replicated table.
my $join = 'SET dist_join.force = on; SELECT sum(balance * rate) FROM accounts JOIN rates USING (id)';
$standby = $cluster->add_standby($dn2, 'dn2_standby');
await_replay($dn2);
$standby->stop;
$cn->safe_psql('UPDATE rates SET rate = 3');
$session = $cn->background_psql;
is($session->query_safe($join), 600, 'a session has read the copies');

$dn2->stop('immediate');
$standby->append_conf('postgresql.conf', 'port = ' . $dn2->port);
$standby->start;
$standby->promote;
is($session->query_safe($join), 600, 'and does not read the one that has gone back in time');
is($cn->safe_psql($join), 600, 'nor does a new session');
is($cn->safe_psql($problems), 'diverged copy|dn2', 'check() names it');
like(($cn->psql('UPDATE rates SET rate = rate + 1 WHERE id = (SELECT min(id) FROM rates)'))[2],
	qr/WARNING: .*"dn2" had diverged/, 'the next write notices');
is($cn->safe_psql($problems), '', 'and fills it again');
$session->quit;

# A datanode's standby has another address, and takes over a commit in doubt.
my $streamed = q{SET dist_join.force = on; SET dist_join.enable_broadcast = off;
	SELECT count(*) FROM accounts a JOIN accounts b ON a.id = 4 - b.id};
$standby = $cluster->add_standby($dn1, 'dn1_standby');
$cn->safe_psql(
	sprintf q{ALTER SERVER dn1 OPTIONS (SET host '127.0.0.1,127.0.0.1', SET port '%d,%d',
				  ADD target_session_attrs 'primary');
			  SELECT dist_join.refresh_links()}, $standby->port, $dn1->port);
set_standby_names($cn, 'nobody');
my $reader = $cn->background_psql;
is($reader->query_safe($streamed), 2, 'a server may list the standby too');

$session = $cn->background_psql;
$session->submit('BEGIN;' . transfer(10) . 'COMMIT');
await_backend($cn, 'SyncRep');
await_replay($dn1);
$dn1->stop('immediate');
$cn->safe_psql('ALTER SYSTEM RESET synchronous_standby_names');
$cn->reload;
like(($session->result)[1], qr/^WARNING/, 'the primary fails after the decision');
like(($cn->psql($balances))[2], qr/could not connect to datanode "dn1"/, 'the standby is not read');
$standby->promote;
ok($cn->poll_query_until($balances, '50 150'), 'until it is promoted, and has completed the commit');
is($reader->query_safe($streamed), 2, 'sessions and links find it');
is($cn->safe_psql($problems), '', 'and nothing is left to do');
$_->quit for $session, $reader;

done_testing();
