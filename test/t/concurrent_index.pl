# Writers go on beside the index commands that have CONCURRENTLY.
use v5.32;
use warnings;
use experimental 'signatures';

use DistJoin::Cluster;
use Test::More;

my $cluster = DistJoin::Cluster->new(datanodes => 2);
my ($cn, @datanodes) = $cluster->nodes;
$cn->safe_psql(
	q{
	CREATE TABLE t AS SELECT generate_series(1, 100) AS id;
	CREATE TABLE r AS TABLE t;
	SELECT dist_join.distribute('t'), dist_join.replicate('r')});

my ($old, $migration) = map { $cn->background_psql } 1 .. 2;
my $pid = $migration->query_safe('SELECT pg_backend_pid()');
my $next = 100;

sub write_rows ($table)
{
	$next += 10;
	return "INSERT INTO $table SELECT generate_series($next - 9, $next)";
}

# Returns when the command waits on some node for an open transaction.
sub start ($node, $command)
{
	$migration->submit($command);
	$node->poll_query_until(q{SELECT count(*) > 0 FROM pg_locks WHERE NOT granted AND locktype = 'virtualxid'})
	  or die "$command does not wait";
	return;
}

sub hold_up ($table, $node, $command)
{
	$old->query_safe('BEGIN; ' . write_rows($table));
	return start($node, $command);
}

sub indexes ($table)
{
	my $query = qq{SELECT string_agg(indexrelid::regclass || ':' || indisvalid, ' ' ORDER BY indexrelid)
		FROM pg_index WHERE indrelid = '$table'::regclass};
	return join ',', map { $_->safe_psql($query) } $cluster->nodes;
}

for my $case (
	[ 't', $datanodes[0], 'CREATE UNIQUE INDEX CONCURRENTLY i ON t (id)', 'i:true' ],
	[ 't', $datanodes[0], 'REINDEX INDEX CONCURRENTLY i', 'i:true' ],
	[ 't', $datanodes[1], 'REINDEX TABLE CONCURRENTLY t', 'i:true' ],
	[ 't', $cn, 'DROP INDEX CONCURRENTLY i', '' ],
	[ 'r', $cn, 'CREATE INDEX CONCURRENTLY i ON r (id)', 'i:true' ],
	[ 'r', $cn, 'DROP INDEX CONCURRENTLY i', '' ])
{
	my ($table, $node, $command, $left) = @$case;

	hold_up($table, $node, $command);
	is(($cn->psql(write_rows($table)))[2], '', "$command: another writer commits meanwhile");
	$old->query_safe('COMMIT');
	is(($migration->result)[1], '', 'it ends after the older writer');
	is(indexes($table), join(',', ($left) x 3), 'and all nodes are alike');
}

sub cancel ($command)
{
	hold_up('t', $datanodes[0], $command);
	$cn->safe_psql("SELECT pg_cancel_backend($pid)");
	like(($migration->result)[1], qr/canceling statement/, "$command is canceled");
	$old->query_safe('COMMIT');
	return;
}

cancel('CREATE UNIQUE INDEX CONCURRENTLY i ON t (id)');
like(indexes('t'), qr/^i:false/, 'that leaves an invalid index');
$migration->query_safe('REINDEX INDEX CONCURRENTLY i');
is(indexes('t'), 'i:true,i:true,i:true', 'which can be completed');

cancel('REINDEX TABLE CONCURRENTLY t');
$migration->query_safe('DROP INDEX i');
is(indexes('t'), ',,', 'what that leaves goes with the index');

# The shards' builds wait for a snapshot, whose transaction waits here for the build.
$old->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t');
start($datanodes[0], 'CREATE INDEX CONCURRENTLY i ON t (id)');
my $errors = ($old->query('LOCK t IN SHARE MODE; COMMIT'))[1] . ($migration->result)[1];
like($errors, qr/deadlock detected/, 'a deadlock with a build is found');

$_->quit for $old, $migration;
done_testing();
