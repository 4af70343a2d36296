# What pg_stat_statements shows, whether it is loaded before dist_join or after.
use v5.32;
use warnings;
use experimental 'signatures';

use DistJoin::Cluster;
use Test::More;

my $cluster = DistJoin::Cluster->new(
	datanodes => 2,
	settings => { shared_preload_libraries => 'pg_stat_statements, dist_join' });
my ($cn, $dn1, $dn2) = $cluster->nodes;

$dn2->append_conf('postgresql.conf', "shared_preload_libraries = 'dist_join, pg_stat_statements'");
$dn2->restart;
$_->safe_psql('CREATE EXTENSION pg_stat_statements') for $cluster->nodes;
$cn->safe_psql(
	q{CREATE TABLE a AS SELECT i AS id, 0 AS n FROM generate_series(1, 1000) i;
	  CREATE TABLE b AS SELECT id, 1001 - id AS ref FROM a;
	  CREATE TABLE c (LIKE b);
	  CREATE TABLE d (LIKE b) PARTITION BY RANGE (ref);
	  CREATE TABLE d_low PARTITION OF d FOR VALUES FROM (0) TO (500);
	  CREATE TABLE d_high PARTITION OF d FOR VALUES FROM (500) TO (2000);
	  INSERT INTO d TABLE b;
	  SELECT dist_join.distribute(t, 'id') FROM unnest('{a, b, c, d}'::regclass[]) t});

# The statements of a trigger on a shard are nested ones.
for my $node ($dn1, $dn2)
{
	$node->safe_psql(
		q{CREATE FUNCTION nest() RETURNS trigger LANGUAGE plpgsql AS
			  $$ BEGIN PERFORM FROM pg_am; RETURN NEW; END $$;
		  CREATE TRIGGER nest BEFORE INSERT ON c FOR EACH ROW EXECUTE FUNCTION nest();
		  SELECT pg_stat_statements_reset()});
}

$cn->safe_psql(
	q{SET dist_join.force = on;
	  SELECT count(*) FROM a JOIN b ON a.id = b.ref;
	  SELECT count(*) FROM a JOIN b ON a.id = b.ref;
	  SELECT max(ref) FROM b WHERE id > 10;
	  SELECT max(ref) FROM b WHERE id > 20;
	  SELECT max(ref) FROM b WHERE id > 30;
	  INSERT INTO c SELECT id, ref FROM b;
	  MERGE INTO d USING b ON d.id = b.ref WHEN MATCHED AND d.id < 0 THEN DELETE;
	  MERGE INTO d USING b ON d.id = b.ref WHEN MATCHED THEN DELETE;
	  UPDATE a SET n = 1 WHERE id IN (1, 3);
	  SET dist_join.enabled = off;
	  SELECT sum(n) FROM a WHERE id + 0 IN (1, 3)});

for my $node ($dn1, $dn2)
{
	my $figures = sub ($pattern) {
		return $node->safe_psql(
			qq{SELECT calls, rows, total_exec_time > 0 AND shared_blks_hit > 0
			   FROM pg_stat_statements WHERE query ~ '$pattern' AND query !~ 'pg_stat'});
	};
	my ($name, $rows) = ($node->name, $node->safe_psql('SELECT count(*) FROM b'));

	is($figures->('stream_1.*JOIN'), '2|2|t', "$name counts a fragment with a stream");
	is($figures->('public.b.*max\(.* > \$\d'), '3|3|t', 'another, whatever its constants');
	is($figures->('INSERT INTO public.c'), "1|$rows|t", 'a streamed write');
	is($node->safe_psql(q{SELECT count(*), max(rows) FROM pg_stat_statements WHERE query ~ 'MERGE.*MERGE'}),
		"2|$rows", 'two MERGEs that differ only in what they do to several partitions');
	is($figures->('UPDATE public.a'), '1|1|t', 'a Statement that writes');
	is($figures->('SELECT n FROM public.a'), '1|1|t', 'and one that scans');
	is($figures->('dist_join.serve|pg_am'), '', 'but neither the call that brings them, nor what they call');
}

# A monitor deletes the decisions, and looks for deadlocks while a writer waits.
$cn->append_conf('postgresql.conf',
	"pg_stat_statements.track = all\npg_stat_statements.save = off\ndeadlock_timeout = 10ms");
$dn1->append_conf('postgresql.conf', 'log_statement = all');
$dn1->reload;
$cn->restart;

my ($first, $second) = map { $cn->background_psql } 1, 2;
$first->query_safe('BEGIN; UPDATE a SET n = 2 WHERE id = 1');
$second->submit('UPDATE a SET n = 3 WHERE id = 1');
ok( $dn1->poll_query_until(qq{SELECT pg_read_file('${\ $dn1->logfile}') ~ 'pg_[b]locking_pids'}),
	'a monitor looks for deadlocks');
$first->query_safe('COMMIT');
$_->quit for $first, $second;
$cn->poll_query_until(q{SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'dist_join monitor'});
is($cn->safe_psql(q{SELECT query FROM pg_stat_statements WHERE query !~ '^(BEGIN|COMMIT|UPDATE a)|FROM pg_stat_activity WHERE backend'}),
	'', "and the coordinator has only its clients' statements");

done_testing();
