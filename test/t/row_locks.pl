# Rows are locked, waited for and rechecked as on one server.
#
# Each case runs on a plain table too, so the expected values are PostgreSQL's.
use v5.32;
use warnings;
use experimental 'signatures';

use DistJoin::Cluster;
use Test::More;

my $cluster = DistJoin::Cluster->new(datanodes => 2);
my $cn = $cluster->coordinator;
my ($holder, $other) = map { $cn->background_psql } 1 .. 2;

$cn->safe_psql(
	q{CREATE FUNCTION cap() RETURNS trigger LANGUAGE plpgsql
	  AS 'BEGIN NEW.n := least(NEW.n, OLD.n + 5); RETURN NEW; END';
	  CREATE FUNCTION is_odd(int) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RETURN $1 % 2 = 1; END';
	  CREATE TABLE wanted AS SELECT 1 AS id, 10 AS n UNION ALL SELECT 4, 10});
for my $schema (qw(plain distributed))
{
	$cn->safe_psql(
		"CREATE SCHEMA $schema;
		 CREATE TABLE $schema.t (id int PRIMARY KEY, n int);
		 CREATE TABLE $schema.capped (id int PRIMARY KEY, n int);
		 CREATE TRIGGER cap BEFORE UPDATE ON $schema.capped FOR EACH ROW EXECUTE FUNCTION cap()");
}
$cn->safe_psql(q{SELECT dist_join.distribute('distributed.t'), dist_join.distribute('distributed.capped')});
$other->query_safe('\set VERBOSITY sqlstate');

sub on_both ($name, $expected, $case)
{
	for my $schema (qw(plain distributed))
	{
		$_->query_safe("SET search_path = $schema, public") for $holder, $other;
		$holder->query_safe(
			"DELETE FROM $_; INSERT INTO $_ SELECT generate_series(1, 6), 10") for qw(t capped);
		is($case->() =~ s/\n/ /gr, $expected, "$name, $schema");
	}
	return;
}

# The other session's output or error, while the holder's transaction is open.
sub beside ($held, $sql)
{
	$holder->query_safe("BEGIN; $held");
	my $result = join '', $other->query($sql);
	$holder->query_safe('ROLLBACK');
	return $result;
}

# The same for a statement that waits, until the holder commits.
sub after ($held, $sql)
{
	$holder->query_safe("BEGIN; $held");
	$other->submit($sql);
	$cn->poll_query_until('SELECT count(*) > 0 FROM dist_join.lock_waits()')
	  or return 'it did not wait';
	$holder->query_safe('COMMIT');
	return join '', $other->result;
}

# Which of the strengths can still be had.
my @strengths = ('KEY SHARE', 'SHARE', 'NO KEY UPDATE', 'UPDATE');
my $probes = join ';', map { "SELECT count(*) FROM (SELECT FROM t WHERE id = 1 FOR $_ SKIP LOCKED) s" } @strengths;
for (
	[ 'SELECT FROM t FOR KEY SHARE', '1 1 1 0' ],
	[ 'SELECT FROM t FOR SHARE', '1 1 0 0' ],
	[ 'SELECT FROM t FOR NO KEY UPDATE', '1 0 0 0' ],
	[ 'SELECT FROM t FOR UPDATE', '0 0 0 0' ],
	[ 'UPDATE t SET n = 0', '1 0 0 0' ],
	[ 'UPDATE t SET n = 0 WHERE is_odd(id)', '1 0 0 0' ],
	[ 'INSERT INTO t VALUES (1) ON CONFLICT (id) DO UPDATE SET n = 0 WHERE false', '1 0 0 0' ],
	[ 'DELETE FROM t WHERE is_odd(id)', '0 0 0 0' ],
	[ 'SAVEPOINT s; SELECT FROM t FOR UPDATE; ROLLBACK TO s', '1 1 1 1' ])
{
	my ($held, $free) = @$_;
	on_both("the strength of $held", $free, sub { beside($held, $probes) });
}

# Which rows are still free.
for (
	[ 'SELECT FROM t ORDER BY id LIMIT 2 FOR UPDATE', '3 4 5 6' ],
	[ 'SELECT FROM t ORDER BY id DESC LIMIT 1 OFFSET 1 FOR UPDATE', '1 2 3 4' ],
	[ 'SELECT FROM t WHERE is_odd(id) FOR UPDATE', '2 4 6' ],
	[ 'SELECT FROM t JOIN wanted USING (id) FOR UPDATE OF t', '2 3 5 6' ],
	[ 'SELECT FROM t JOIN wanted USING (id) FOR UPDATE OF wanted', '1 2 3 4 5 6' ],
	[ 'DECLARE c CURSOR FOR SELECT FROM t ORDER BY id FOR UPDATE; FETCH 1 FROM c', '2 3 4 5 6' ],
	[ 'UPDATE t SET n = 0 FROM wanted WHERE wanted.id = t.id', '2 3 5 6' ],
	[ 'DELETE FROM t WHERE is_odd(id)', '2 4 6' ])
{
	my ($held, $free) = @$_;
	on_both("the rows of $held", $free,
		sub { beside($held, 'SELECT id FROM t ORDER BY id FOR UPDATE SKIP LOCKED') });
}

my $lock_two = 'SELECT FROM t WHERE id <= 2 FOR UPDATE';
for (
	[ 'SELECT id FROM t ORDER BY id LIMIT 2 FOR UPDATE SKIP LOCKED', '3 4' ],
	[ 'SELECT id FROM t ORDER BY id DESC LIMIT 2 FOR UPDATE NOWAIT', '6 5' ],
	[ 'SELECT id FROM t FOR SHARE NOWAIT', 'ERROR:  55P03' ],
	map { [ "BEGIN; SET LOCAL lock_timeout = 10; $_; ROLLBACK", 'ERROR:  55P03' ] }
	'SELECT FROM t FOR UPDATE', 'UPDATE t SET n = 0', 'DELETE FROM t WHERE is_odd(id)')
{
	my ($sql, $expected) = @$_;
	on_both($sql, $expected, sub { beside($lock_two, $sql) });
}

my $raise = 'UPDATE t SET n = 11 WHERE id = 1; UPDATE capped SET n = 11 WHERE id = 1';
my $delete = 'DELETE FROM t WHERE id = 1';
for (
	[ $raise, 'UPDATE t SET n = n * 2 WHERE id = 1 RETURNING n', '22' ],
	[ $raise, 'UPDATE capped SET n = n * 2 WHERE id = 1 RETURNING n', '16' ],
	[ $raise, 'UPDATE t SET n = t.n + w.n FROM wanted w WHERE w.id = t.id AND w.id = 1 RETURNING t.n', '21' ],
	[ $raise, 'DELETE FROM t USING wanted w WHERE (w.id, w.n) = (t.id, t.n) RETURNING t.id', '4' ],
	[ $raise, 'SELECT id, n FROM t WHERE id <= 2 ORDER BY id FOR UPDATE', '1|11 2|10' ],
	[ $raise, 'SELECT id FROM t WHERE n = 10 ORDER BY id LIMIT 1 FOR UPDATE', '2' ],
	[ $raise, 'INSERT INTO t VALUES (1) ON CONFLICT (id) DO UPDATE SET n = t.n + 1 RETURNING n', '12' ],
	[ $raise, 'UPDATE t SET id = 7, n = n * 2 WHERE id = 1 RETURNING n', '22' ],
	[ $raise, 'UPDATE t SET n = t.n + o.n FROM t o WHERE o.id = t.id + 1 AND t.id = 1 RETURNING t.n', '21' ],
	[ $raise, 'DELETE FROM t USING t o WHERE o.id = t.id + 1 AND o.n = t.n AND t.id < 3 RETURNING t.id', '2' ],
	[ $raise, 'INSERT INTO capped VALUES (1) ON CONFLICT (id) DO UPDATE SET n = 99 RETURNING n', '16' ],
	[ $delete, 'UPDATE t SET n = 0 WHERE is_odd(id) AND id < 5 RETURNING id', '3' ],
	[ $delete, 'SELECT id FROM t ORDER BY id LIMIT 1 FOR SHARE', '2' ])
{
	my ($held, $sql, $expected) = @$_;
	on_both("READ COMMITTED: $sql", $expected, sub { after($held, $sql) });
	on_both("REPEATABLE READ: $sql", 'ERROR:  40001',
		sub { after($held, "BEGIN ISOLATION LEVEL REPEATABLE READ; $sql; ROLLBACK") });
}

# MERGE chooses its action anew, on the datanodes and, for a trigger, on the coordinator.
for my $table (qw(t capped))
{
	my $merge = "MERGE INTO $table t USING wanted w ON w.id = t.id AND t.n < 50
		WHEN MATCHED AND t.n = 11 THEN UPDATE SET n = 12
		WHEN MATCHED THEN UPDATE SET n = 13
		WHEN NOT MATCHED THEN INSERT VALUES (w.id, 14);
		SELECT n FROM $table WHERE id IN (1, 4) ORDER BY id";
	on_both("MERGE into $table after an update", '12 13', sub { after($raise, $merge) });
	on_both("MERGE into $table after a delete", '14 13', sub { after("DELETE FROM $table WHERE id = 1", $merge) });
}

# As with core's partitions, a row that has moved is not taken for deleted.
$_->query_safe('SET search_path = distributed') for $holder, $other;
is(after('UPDATE t SET id = 20 WHERE id = 2', 'UPDATE t SET n = 0 WHERE id = 2'),
	'ERROR:  40001', 'waiting for a row that moves');

# A cursor's row is followed to the version that another writer has left.
for my $change (
	'UPDATE t SET n = n * 2 WHERE CURRENT OF c RETURNING n',
	'UPDATE t SET n = n * 2 * is_odd(id)::int WHERE CURRENT OF c RETURNING n')
{
	for my $lock ('', 'FOR UPDATE')
	{
		my $open = "BEGIN; DECLARE c CURSOR FOR SELECT FROM t WHERE id = 1 $lock; MOVE c";
		on_both("$open; $change", '22', sub { after($raise, "$open; $change; COMMIT") });
	}
}

on_both(
	'write skew within a node',
	'ERROR:  40001',
	sub {
		my $begin = 'BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT FROM t;';
		$holder->query_safe("$begin UPDATE t SET n = 0 WHERE id = 1");
		$other->query_safe("$begin UPDATE t SET n = 0 WHERE id = 2");
		$holder->query_safe('COMMIT');
		return ($other->query('COMMIT'))[1];
	});

$_->quit for $holder, $other;
done_testing();
