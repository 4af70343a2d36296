# Two datanodes with an account on each, for the tests of transactions.
#
# A commit is stopped at a known point by making it wait for a synchronous
# standby that does not exist.
package DistJoin::Bank;

use v5.32;
use warnings;
use experimental 'signatures';

use Carp qw(croak);
use Exporter qw(import);

use DistJoin::Cluster;

our @EXPORT_OK = qw(open_bank transfer await_backend);

my %settings = (
	synchronous_standby_names => 'absent',
	synchronous_commit => 'local');

# Account 1 is on dn1 and account 3 on dn2.  Each holds 100.
sub open_bank (%options)
{
	my $cluster = DistJoin::Cluster->new(
		datanodes => 2,
		%options,
		settings => { %settings, %{ $options{settings} // {} } });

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

1;
