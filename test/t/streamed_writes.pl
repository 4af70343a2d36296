# A write that runs on the datanodes can wait, fail or be canceled, and is all or nothing.
use v5.32;
use warnings;
use experimental 'signatures';

use DistJoin::Bank qw(await_backend);
use DistJoin::Cluster;
use DistJoin::Stall;
use Test::More;

my $cluster = DistJoin::Cluster->new(
	datanodes => 2,
	settings => { deadlock_timeout => '100ms', 'dist_join.force' => 'on', work_mem => '1MB' });
my ($cn, $dn1, $dn2) = $cluster->nodes;
my ($holder, $writer) = map { $cn->background_psql } 1 .. 2;

# Row 1 is on dn1 and row 3 on dn2.  The source is more than a link and an inbox hold.
$cn->safe_psql(
	q{CREATE TABLE t (id int PRIMARY KEY, n int CHECK (n >= 0), pad text);
	  CREATE TABLE s (other int, id int, pad text);
	  SELECT dist_join.distribute('t', 'id'), dist_join.distribute('s', 'other');
	  INSERT INTO t VALUES (1, 0), (3, 0);
	  INSERT INTO s SELECT i, i, repeat('x', 1000) FROM generate_series(1, 60000) i;
	  UPDATE s SET other = -other});
$writer->query_safe('\set VERBOSITY sqlstate');

my $upsert = 'INSERT INTO t SELECT id, 1, pad FROM s ON CONFLICT (id) DO UPDATE SET n = t.n + 1';
like($cn->safe_psql("EXPLAIN $upsert"), qr/GATHER.*Insert on t.*REDISTRIBUTE/s, 'the write is streamed');

sub totals { return $cn->safe_psql('SELECT count(*), sum(n) FROM t') }

# Returns once the writer waits on dn1, with streams under way.
sub hold_up_writer
{
	$holder->query_safe('BEGIN; SELECT FROM t WHERE id = 1 FOR UPDATE');
	$writer->submit($upsert);
	return await_backend($dn1, 'transactionid');
}

hold_up_writer();
$cn->safe_psql(q{SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE query LIKE 'INSERT INTO t%'});
is(($writer->result)[1], 'ERROR:  57014', 'a cancel');
$holder->query_safe('COMMIT');
is(totals(), '2|0', 'writes nothing');

$dn1->safe_psql('SELECT pg_terminate_backend(' . hold_up_writer() . ')');
like(($writer->result)[1], qr/ERROR/, 'a lost backend');
$holder->query_safe('COMMIT');
is(totals(), '2|0', 'writes nothing');

is(($writer->query('INSERT INTO t SELECT id + 5, 59999 - id, pad FROM s'))[1], 'ERROR:  23514', 'one bad row');
is(totals(), '2|0', 'writes nothing');

# The writer has a row on dn2, where it waits for dn1's stream.
$holder->query_safe('BEGIN; SELECT FROM t WHERE id = 1 FOR UPDATE');
$writer->query_safe('BEGIN; SELECT FROM t WHERE id = 3 FOR UPDATE');
$writer->submit("$upsert; ROLLBACK");
await_backend($dn1, 'transactionid');
$holder->submit('SELECT FROM t WHERE id = 3 FOR UPDATE; COMMIT');
is(($writer->result)[1], 'ERROR:  40P01', 'a deadlock behind a stream is found');
is(($holder->result)[1], '', 'and the other transaction goes on');

hold_up_writer();
$holder->query_safe('UPDATE t SET n = 10 WHERE id = 1; COMMIT');
is(($writer->result)[1], '', 'a write goes on after its wait');
is(totals(), '60000|60010', 'with every row, and the new version');

# Writers of the same rows take turns, so that neither gets ahead on just one node.
$_->query_safe(q{SET deadlock_timeout = '1h'}) for $holder, $writer;
$cn->safe_psql('ANALYZE t');
my $blocker = $cn->background_psql;
$blocker->query_safe('BEGIN; SELECT FROM t WHERE id = 1 FOR UPDATE');
$holder->submit('UPDATE t SET n = n + 1');
await_backend($dn1, 'transactionid');
$writer->submit('UPDATE t SET n = n + 1');
ok( $cn->poll_query_until(
		q{SELECT count(*) = 2 FROM pg_stat_activity WHERE query LIKE 'UPDATE t%' AND wait_event_type = 'Extension'}),
	'the second writer waits');
is($cn->safe_psql('SELECT count(*) FROM dist_join.lock_waits()'), 1, 'but not for a row');
$blocker->query_safe('COMMIT');
is(join('', $holder->result, $writer->result), '', 'two updates of a whole table');
is(totals(), '60000|180010', 'both count');

# A small write goes to one node after the other, and holds up no write of other rows.
for my $source ('(VALUES (3), (1))', '(SELECT id + 0 FROM t WHERE id IN (1, 3))')
{
	my $small = "UPDATE t SET n = n + 1 FROM $source v (id) WHERE v.id = t.id";
	like($cn->safe_psql("EXPLAIN $small"), qr/GATHER.*Update on t/s, 'a small write is streamed');
	$blocker->query_safe('BEGIN; SELECT FROM t WHERE id = 1 FOR UPDATE');
	$writer->submit($small);
	await_backend($dn1, 'transactionid');
	is($holder->query_safe('SELECT id FROM t WHERE id = 3 FOR UPDATE NOWAIT'), 3, 'it has no row on dn2 yet');
	$holder->query_safe('UPDATE t SET n = n FROM (VALUES (2), (4)) v (id) WHERE v.id = t.id');
	$blocker->query_safe('COMMIT');
	is(($writer->result)[1], '', 'it goes on');
}
is(totals(), '60000|180014', 'with all its rows');

# Vector nodes cannot recheck a row, so core's own do that.
my $joined = 'UPDATE t SET n = -t.n + 1000 FROM s WHERE s.id = t.id AND t.id <= 3 AND t.n <> 500';
$cn->safe_psql('UPDATE t SET n = id WHERE id <= 3');
$writer->query_safe('SET dist_join.force_vector = on; SET enable_indexscan = off; SET enable_bitmapscan = off');
like($writer->query_safe("EXPLAIN $joined"), qr/Update on t.*Vector Seq Scan on t/s, 'a write reads vectors');
$blocker->query_safe('BEGIN; UPDATE t SET n = 10 WHERE id = 1; UPDATE t SET n = 500 WHERE id = 3');
$writer->submit($joined);
await_backend($dn1, 'transactionid');
$blocker->query_safe('COMMIT');
is(($writer->result)[1], '', 'it waits for rows that change');
is($cn->safe_psql('SELECT array_agg(n ORDER BY id) FROM t WHERE id <= 3'),
	'{990,998,500}', 'and goes by their new versions');

$_->quit for $holder, $writer, $blocker;
is(DistJoin::Stall::leftovers($dn1, $dn2), '', 'nothing is left behind');
done_testing();
