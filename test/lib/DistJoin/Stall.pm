# Two datanodes and a streaming join that can be held up on dn2.
package DistJoin::Stall;

use v5.32;
use warnings;
use experimental 'signatures';

use Carp qw(croak);
use Exporter qw(import);

use DistJoin::Cluster;

our @EXPORT_OK = qw(open_cluster join_query join_answer hold_up await_stall
  pid_of leftovers);

# It redistributes b.
sub join_query { return 'SELECT count(b.pad) FROM a JOIN b ON a.id = b.ref' }

sub join_answer { return 10000 }

# On dn2, b is a view that needs an advisory lock after its last row.
sub open_cluster (%settings)
{
	my $cluster = DistJoin::Cluster->new(
		datanodes => 2,
		settings => {
			'dist_join.force' => 'on',
			'dist_join.enable_broadcast' => 'off',
			%settings
		});

	$cluster->coordinator->safe_psql(
		q{CREATE TABLE a AS SELECT i AS id FROM generate_series(1, 10000) i;
		  CREATE TABLE b AS SELECT id, 10001 - id AS ref, repeat('x', 200) AS pad FROM a;
		  SELECT dist_join.distribute('a', 'id'), dist_join.distribute('b', 'id');
		  ANALYZE a, b;});
	$cluster->datanode(2)->safe_psql(
		q{ALTER TABLE b RENAME TO b_rows;
		  CREATE VIEW b AS TABLE b_rows UNION ALL
		      SELECT length(l::text), length(l::text), l::text
		      FROM pg_advisory_xact_lock_shared(1) l WHERE l::text <> '';});
	return $cluster;
}

# Holds joins up, "before" dn2 starts or "during" its stream, until the
# session that is returned quits.
sub hold_up ($cluster, $when)
{
	my $holder = $cluster->datanode(2)->background_psql(application_name => 'holder');
	$holder->query_safe($when eq 'before'
		? 'BEGIN; LOCK b_rows'
		: 'SELECT pg_advisory_lock(1)');
	return $holder;
}

# Returns the process ID of the one backend that comes to meet a condition.
sub pid_of ($node, $condition)
{
	my $from = "FROM pg_stat_activity WHERE $condition AND pid <> pg_backend_pid()";
	$node->poll_query_until("SELECT count(*) = 1 $from")
	  or croak "no backend of ${\ $node->name} has $condition";
	return $node->safe_psql("SELECT pid $from");
}

# Returns once that many joins are held up on dn2, and waited for on dn1.
sub await_stall ($cluster, $count = 1)
{
	my $waiting = "SELECT count(*) = $count FROM pg_stat_activity WHERE wait_event_type";
	$cluster->datanode(2)->poll_query_until("$waiting = 'Lock'")
	  and $cluster->datanode(1)
	  ->poll_query_until("$waiting = 'Extension' AND query ~ '^/. dist_join fragment'")
	  or croak 'the join has not stalled';
	return;
}

# The nodes that keep a working backend, a transaction (and so its locks), an
# inbox or a temporary file.
sub leftovers (@nodes)
{
	my @unclean = grep {
		!$_->poll_query_until(
			q{SELECT NOT EXISTS (SELECT FROM pg_stat_activity
			                     WHERE backend_type = 'client backend' AND state <> 'idle'
			                       AND application_name <> 'holder' AND pid <> pg_backend_pid())
			     AND NOT EXISTS (SELECT FROM dist_join_internal.local_streams())
			     AND NOT EXISTS (SELECT FROM pg_ls_tmpdir())})
	} @nodes;
	return join ' ', map { $_->name } @unclean;
}

1;
