# Types and functions reach the datanodes beside other transactions, and when one is down.
use v5.32;
use warnings;
use experimental 'signatures';

use DistJoin::Cluster;
use Test::More;

my $cluster = DistJoin::Cluster->new(datanodes => 2);
my ($cn, $dn1, $dn2) = $cluster->nodes;
$cn->safe_psql(
	q{
	CREATE TYPE state AS ENUM ('a');
	CREATE TABLE t WITH (distributed_by = 'id') AS SELECT generate_series(1, 10) AS id;
	ALTER DATABASE app SET dist_join.force = on});
my ($one, $two) = map { $cn->background_psql } 1 .. 2;
my $waiting = 'SELECT count(*) = 1 FROM pg_locks WHERE NOT granted';

sub define ($name, $value)
{
	return "CREATE OR REPLACE FUNCTION $name(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $value; END'";
}

sub is_sent ($session, $name)
{
	return $session->query_safe("EXPLAIN (VERBOSE) SELECT sum($name(id)) FROM t") =~ /public\.$name\(/ ? 1 : 0;
}

$cn->safe_psql(join ';', map { define($_, 1) } qw(f g h));

$one->query_safe('BEGIN');
is(is_sent($one, 'f'), 1, 'a query sends its function');
$two->query_safe(define('f', 2));
is($one->query_safe('SELECT sum(f(id)) FROM t; COMMIT'), 20, 'and its open transaction does not hold up a change');

$one->query_safe('BEGIN; ' . define('g', 2));
is($two->query_safe('SELECT sum(g(id)) FROM t'), 10, 'a query does without a function that is being changed');
$one->query_safe('COMMIT');
is(is_sent($two, 'g'), 1, 'and sends it afterwards');
is($two->query_safe('SELECT sum(g(id)) FROM t'), 20, 'as it then is');

$one->query_safe('BEGIN; ALTER TABLE t ADD s state');
$two->submit(q{ALTER TYPE state RENAME VALUE 'a' TO 'b'});
$cn->poll_query_until($waiting);
$one->query_safe('COMMIT');
$two->result;
is($dn1->safe_psql('SELECT enum_range(NULL::state)'), '{b}', 'a change follows a type that was just being sent');

$one->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
$two->query_safe(q{ALTER TYPE state ADD VALUE 'c'});
like(($one->query(q{ALTER TYPE state ADD VALUE 'd'}))[1], qr/could not serialize/, 'an old snapshot undoes no change');
$one->query_safe('ROLLBACK');

my $key = $dn1->safe_psql('SELECT min(id) FROM t');
$dn2->stop;
is($cn->safe_psql("SELECT h(id) FROM t WHERE id = $key AND h(id) > 0"), 1, 'a query needs only its own datanodes');
is(($cn->psql(define('h', 2)))[2], '', 'a function that was not sent can be changed meanwhile');
like(($cn->psql(define('f', 3)))[2], qr/"dn2"/, 'one that was cannot');
$dn2->start;
is($cn->safe_psql(q{SELECT * FROM dist_join.check() WHERE problem = 'object drift'}), '', 'all are alike');

done_testing;
