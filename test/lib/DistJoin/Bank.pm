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

use DistJoin::Cluster;

our @EXPORT_OK = qw(open_bank transfer await_backend add_synchronous_standby commit_up_to_decision);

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
