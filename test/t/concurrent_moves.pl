# Moving distributed tables beside readers and writers.
use v5.32;
use warnings;
use experimental 'signatures';

use DistJoin::Cluster;
use Test::More;

my $cluster = DistJoin::Cluster->new(datanodes => 3, settings => { wal_level => 'logical' });
my ($cn, $dn1, $dn2, $dn3) = $cluster->nodes;

# Building an index on it waits while a session of that datanode holds the lock.
my $pause = q{
	CREATE FUNCTION pause(int) RETURNS int IMMUTABLE LANGUAGE plpgsql
	AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN $1; END'};
$_->safe_psql($pause) for $cluster->nodes;
$cn->safe_psql(
	q{
	CREATE TABLE first WITH (distributed_by = 'a') AS SELECT i AS a, i % 17 AS b FROM generate_series(1, 300) i;
	CREATE TABLE t WITH (distributed_by = 'a') AS TABLE first;
	CREATE INDEX ON t (pause(a));
	CREATE TABLE r AS SELECT 1 AS id;
	SELECT dist_join.replicate('r')});

my ($mover, $reader, $writer) = map { $cn->background_psql } 1 .. 3;
my $blocker = $dn2->background_psql;
my $pid = $mover->query_safe('SELECT pg_backend_pid()');
my $sum = 'SELECT count(*), sum(a) FROM t';
my $key = q{SELECT pg_get_partkeydef('t'::regclass)};

sub await_wait ($node)
{
	return $node->poll_query_until('SELECT count(*) = 1 FROM pg_locks WHERE NOT granted')
	  || die 'nothing waits';
}

sub start_move ($call)
{
	$blocker->query_safe('SELECT pg_advisory_lock(1)');
	$mover->submit("\\echo sent\nSELECT dist_join.$call");
	return await_wait($dn2);
}

sub finish_move ()
{
	$blocker->query_safe('SELECT pg_advisory_unlock(1)');
	return ($mover->result)[1];
}

# How each table with shards is copied: by the datanodes, or through the coordinator.
sub routes ($call, $settings = '')
{
	my ($status, undef, $notices) = $cn->psql(
		qq{
		LOAD 'auto_explain';
		SET auto_explain.log_nested_statements = on;
		SET auto_explain.log_level = notice;
		SET auto_explain.log_min_duration = 0;
		$settings;
		SELECT dist_join.$call});
	die $notices if $status != 0;
	return join ' ',
	  map { /^Custom Scan \(Write\).*GATHER/s ? 'streamed' : 'relayed' }
	  $notices =~ /^Query Text: INSERT INTO dist_join_move.*\n((?:.*\n){3})/gm;
}

sub leftovers ()
{
	return join '', map {
		$_->safe_psql(
			q{SELECT nspname FROM pg_namespace WHERE nspname ~ '_move_'
			  UNION ALL SELECT gid FROM pg_prepared_xacts})
	} $cluster->nodes;
}

$_->safe_psql(q{CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad'); CREATE DOMAIN feeling AS mood})
  for $cluster->nodes;
$cn->safe_psql(
	q{
	CREATE ROLE keeper;
	CREATE TABLE tree (gone int, id int GENERATED ALWAYS AS IDENTITY, day int, m mood, f feeling, doc json,
	                   twice int GENERATED ALWAYS AS (day * 2) STORED) PARTITION BY RANGE (day);
	CREATE TABLE early PARTITION OF tree FOR VALUES FROM (0) TO (5);
	CREATE TABLE late PARTITION OF tree DEFAULT;
	ALTER TABLE tree DROP gone;
	ALTER TABLE early OWNER TO keeper, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
	INSERT INTO tree (day, m, f)
	SELECT i % 10, m, m FROM generate_series(1, 100) i, LATERAL (SELECT (enum_range(NULL::mood))[i % 4]) s (m);
	CREATE TRIGGER never BEFORE INSERT ON tree FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
	SELECT dist_join.distribute('tree', 'id')});
$dn2->safe_psql('CREATE PUBLICATION everything FOR ALL TABLES');
$dn2->safe_psql(q{SELECT pg_create_logical_replication_slot('changes', 'pgoutput')});
is(routes("distribute('tree', '$_')"), 'streamed streamed', "rows go from node to node, to key $_")
  for qw(day m f);
is(routes("distribute('tree', 'm')", 'SET dist_join.enabled = off'),
	'relayed relayed', 'or through the coordinator, which needs no links');
is( $dn2->safe_psql(
		q{SELECT count(*) FROM pg_logical_slot_get_binary_changes('changes', NULL, NULL,
			'proto_version', '1', 'publication_names', 'everything')
		  WHERE encode(data, 'escape') ~ '^R.*(public|dist_join_move)'}),
	0,
	'a subscriber to a datanode hears of no moved row');
$dn2->safe_psql(q{DROP PUBLICATION everything; SELECT pg_drop_replication_slot('changes')});

my $base = $cn->data_dir . '/base/' . $cn->safe_psql("SELECT oid FROM pg_database WHERE datname = 'app'");
my %is_old = map { $_ => 1 } glob "$base/*";
start_move("distribute('t', 'b')");
is(join(' ', grep { /\/\d+$/ && !$is_old{$_} && -s } glob "$base/*"), '', 'the coordinator stores nothing of a table that moves');
is($reader->query_safe($sum), '300|45150', 'a table can be read while it moves');
is( $cn->safe_psql(
		"SELECT count(*) FROM pg_locks WHERE relation = 't'::regclass AND mode = 'AccessExclusiveLock'"),
	0,
	'under a weaker lock');
$cn->safe_psql("SELECT pg_cancel_backend($pid)");
like(($mover->result)[1], qr/canceling statement/, 'a move can be canceled');
$blocker->query_safe('SELECT pg_advisory_unlock(1)');
is($reader->query_safe("$key; $sum"), "HASH (a)\n300|45150", 'and has changed nothing');
is(leftovers(), '', 'nor left anything');

start_move("remove_datanode('dn1')");
$dn3->stop('immediate');
like(finish_move(), qr/ERROR.*dn3/, 'a move fails with a datanode');
$dn3->start;
is($cn->safe_psql("$key; $sum; SELECT count(*) FROM dist_join.datanodes"),
	"HASH (a)\n300|45150\n3", 'and has changed nothing');
is(leftovers(), '', 'nor left anything');

$reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM first');
start_move("distribute('t', 'b')");
$writer->submit("\\echo sent\nINSERT INTO t VALUES (1000, 5)");
await_wait($cn);
is(finish_move(), '', 'a move ends while a writer waits');
is(($writer->result)[1], '', 'which then goes on');
is($writer->query_safe('SELECT a FROM t WHERE b = 5 AND a > 300'), 1000, 'by the new key');
is($reader->query_safe("$sum; COMMIT"), '300|45150', 'an older snapshot sees the moved rows');

start_move("distribute('t', 'a')");
$reader->query_safe("BEGIN; $sum");
$blocker->query_safe('SELECT pg_advisory_unlock(1)');
await_wait($cn);
is($reader->query_safe("$sum; COMMIT"), '301|46150', 'the switch waits for a reader');
is(($mover->result)[1], '', 'and follows it');

start_move("distribute('t', 'b')");
$writer->query_safe("BEGIN; $sum");
$writer->submit("\\echo sent\nDELETE FROM t");
await_wait($cn);
is(finish_move(), '', 'a reader that waits to write does not fail the move');
like(($writer->result)[1], qr/canceling statement/, 'but is canceled');
$writer->query_safe('ROLLBACK');

start_move("remove_datanode('dn1')");
is($reader->query_safe('SELECT count(*) FROM first, r'),
	300, 'remove_datanode() leaves the other tables readable while it copies one');
is(finish_move(), '', 'and ends');
is($reader->query_safe("$key; $sum"), "HASH (b)\n301|46150", 'with every row');
is($dn1->safe_psql("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"), 0, 'off the node');
is($cn->safe_psql('SELECT * FROM dist_join.check()'), '', 'and in its place');

is(routes("remove_datanode('dn2')"), join(' ', ('streamed') x 4), 'rows are streamed to a last datanode');
$cn->safe_psql(sprintf q{SELECT dist_join.add_datanode('dn1', '%s')}, $dn1->connstr);
is(routes("distribute('tree')"), 'streamed streamed', 'and from it to a new one');
is($cn->safe_psql("$sum; SELECT count(*), sum(twice) FROM tree; SELECT * FROM dist_join.check()"),
	"301|46150\n100|900", 'with every row in its place');
is(leftovers(), '', 'and nothing else');

$_->quit for $mover, $reader, $writer, $blocker;
done_testing();
