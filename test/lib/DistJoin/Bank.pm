# Two datanodes with an account on each, for the tests of transactions.
#
# A commit is stopped at a known point by making it wait for a synchronous standby:
# on a datanode one that does not exist, and on the coordinator one that is frozen.
package DistJoin::Bank;

use v5.32;
use warnings;
use experimental 'signatures';

use Carp qw(croak);
use Exporter qw(import);
use IPC::Run qw(start);

use DistJoin::Cluster;

our @EXPORT_OK = qw(open_bank transfer during_transfers audit stall_on_dn2 await_backend
  add_synchronous_standby commit_up_to_decision);

# Account 1 is on dn1 and account 3 on dn2.  Each holds 100.
sub open_bank (%options)
{
	my $cluster = DistJoin::Cluster->new(
		datanodes => 2,
		%options,
		settings => { synchronous_commit => 'local', %{ $options{settings} // {} } });
	for my $node (map { $cluster->datanode($_) } 1, 2)
	{
		$node->append_conf('postgresql.conf', "synchronous_standby_names = 'absent'");
		$node->reload;
	}

	$cluster->coordinator->safe_psql(
		q{CREATE TABLE accounts (id int, balance int);
		  INSERT INTO accounts VALUES (1, 100), (3, 100);
		  SELECT dist_join.distribute('accounts', 'id');});
	$cluster->datanode(1)->safe_psql('SELECT id FROM accounts') eq '1'
	  or croak 'the accounts are not where the tests expect them';
	return $cluster;
}

# Statements that move money from account 1 to account 3.
sub transfer ($amount)
{
	return qq{UPDATE accounts SET balance = balance - $amount WHERE id = 1;
			  UPDATE accounts SET balance = balance + $amount WHERE id = 3;};
}

# A statement after which dn2 prepares the transaction, but does not say so.
sub stall_on_dn2 ()
{
	return q{SELECT dist_join.run_on_datanodes($$
		SELECT set_config('synchronous_commit', 'on', true)
		WHERE current_setting('cluster_name') = 'dn2'$$);};
}

# Calls a function while clients move money between the accounts, a local table and a
# replicated one.  They also count on dn1 and then, in another transaction, on dn2.
sub during_transfers ($cluster, $work)
{
	my $cn = $cluster->coordinator;
	$cn->safe_psql(
		q{CREATE TABLE fees (id serial PRIMARY KEY, amount int);
		  CREATE TABLE taxes (LIKE fees INCLUDING ALL);
		  CREATE TABLE counters WITH (distributed_by = 'id') AS SELECT id, 0 AS n FROM accounts;
		  SELECT dist_join.replicate('taxes')});

	my $script = $cluster->dir . '/transfers.sql';
	open my $file, '>', $script or croak "could not open $script: $!";
	print {$file} 'BEGIN;' . transfer(1) . q{
		UPDATE accounts SET balance = balance - 2 WHERE id = 3;
		INSERT INTO fees (amount) VALUES (1);
		INSERT INTO taxes (amount) VALUES (1);
		COMMIT;
		UPDATE counters SET n = n + 1 WHERE id = 1;
		UPDATE counters SET n = n + 1 WHERE id = 3;};
	close $file or croak "could not write $script: $!";
	my $clients = start(
		[ $cluster->program('pgbench'), qw(-n -c 3 -T 3600 -f), $script, $cn->connstr ],
		'<', \undef, '>&', \my $output);

	my $go_on = sub {
		my $fees = $cn->safe_psql('SELECT count(*) FROM fees');
		$cn->poll_query_until("SELECT count(*) > $fees + 10 FROM fees")
		  or croak 'the transfers have stopped';
	};
	my $has_worked = eval { $go_on->(); $work->(); $go_on->(); 1 };
	my $error = $@;
	$clients->kill_kill;
	croak "$error$output" if !$has_worked || $output =~ /error/;
	return;
}

# After during_transfers(): "200|t|t" for the sum, the order of the counts, and some fees.
sub audit ($node, %keywords)
{
	return $node->safe_psql(
		q{SELECT (SELECT sum(balance) FROM accounts) + (SELECT sum(amount) FROM fees)
					 + (SELECT sum(amount) FROM taxes),
				 (SELECT n FROM counters WHERE id = 1) >= (SELECT n FROM counters WHERE id = 3),
				 (SELECT count(*) > 10 FROM fees)},
		%keywords);
}

# Returns the process ID of the backend that comes to have this wait event.
sub await_backend ($node, $event)
{
	my $from = "FROM pg_stat_activity
				WHERE backend_type = 'client backend' AND wait_event = '$event'";
	$node->poll_query_until("SELECT count(*) = 1 $from")
	  or croak "no backend of ${\ $node->name} waits for $event";
	return $node->safe_psql("SELECT pid $from");
}

sub add_synchronous_standby ($cluster)
{
	my $cn = $cluster->coordinator;
	my $standby = $cluster->add_standby($cn, 'standby');

	$standby->append_conf('postgresql.conf', 'wal_retrieve_retry_interval = 100ms');
	$standby->reload;
	$cn->append_conf('postgresql.conf', "synchronous_standby_names = 'standby'");
	$cn->restart;
	return $standby;
}

# The session's COMMIT goes on after $standby->thaw.  Returns its process ID.
sub commit_up_to_decision ($cn, $standby, $session)
{
	$cn->poll_query_until(q{SELECT sync_state = 'sync' FROM pg_stat_replication});
	$standby->freeze($standby->safe_psql('SELECT pid FROM pg_stat_wal_receiver'));
	$session->submit('COMMIT');
	return await_backend($cn, 'SyncRep');
}

1;
