# A deadlock that no single node can see ends with an error for one transaction.
use v5.32;
use warnings;
use experimental 'signatures';

use DistJoin::Bank qw(open_bank await_backend);
use Test::More;

my $cluster = open_bank(
	spares => 1,
	settings => { deadlock_timeout => '100ms', 'dist_join.node_timeout' => '6s' });
my ($cn, $dn1, $dn2, $dn3) = $cluster->nodes;
my ($older, $younger, $bystander) = map { $cn->background_psql } 1 .. 3;

sub lock_account ($id) { return "SELECT id FROM accounts WHERE id = $id FOR UPDATE" }

$cn->safe_psql('CREATE TABLE journal (); INSERT INTO accounts VALUES (2, 0)');
$younger->query_safe('\set VERBOSITY verbose');

# The bystander is the youngest and waits longest, but is in no cycle.
$older->query_safe('BEGIN;' . lock_account(1) . ';' . lock_account(2));
$younger->query_safe('BEGIN;' . lock_account(3));
$bystander->submit(lock_account(2));
await_backend($dn1, 'transactionid');
$older->submit('UPDATE accounts SET balance = 1 WHERE id = 3');
my (undef, $errors) =
  $younger->query('UPDATE accounts SET balance = 2 WHERE id = 1; ROLLBACK');
like(
	$errors,
	qr/ERROR:  40P01: deadlock detected across nodes
DETAIL:  Process (\d+) waits for process (\d+) on datanode "dn1".
Process \2 waits for process \1 on datanode "dn2"./,
	'the younger transaction fails, and is told of the cycle');
is(($older->result)[1], '', 'the older one goes on');
$older->query_safe('COMMIT');
is_deeply([ $bystander->result ], [ 2, '' ], 'a mere wait is left alone');

$older->query_safe('BEGIN; LOCK journal');
$younger->query_safe('BEGIN;' . lock_account(3));
$younger->submit('TABLE journal; COMMIT');
(undef, $errors) = $older->query(
	"DO \$\$ BEGIN UPDATE accounts SET balance = 3 WHERE id = 3;
	 EXCEPTION WHEN deadlock_detected THEN RAISE NOTICE 'caught'; END \$\$;
	 COMMIT");
is($errors, 'NOTICE:  caught',
	'a cycle through the coordinator is found, and its error can be caught');
is(($younger->result)[1], '', 'the other transaction goes on');

# The victim gets the same error whichever way its rows travel.
$cn->safe_psql(
	q{CREATE TABLE keys (id int PRIMARY KEY, n int); SELECT dist_join.distribute('keys')});
for (
	[ 'a few rows', 'INSERT INTO keys VALUES (1), (2)' ],
	[ 'a load', 'INSERT INTO keys SELECT generate_series(1, 2)' ],
	[ 'COPY', q{COPY keys (id) FROM PROGRAM 'echo 1'} ],
	[ 'an upsert', 'INSERT INTO keys VALUES (1) ON CONFLICT (id) DO UPDATE SET n = 1' ],
	[ 'a change row by row', 'UPDATE accounts SET balance = random() WHERE id = 1' ])
{
	my ($name, $sql) = @$_;
	$older->query_safe('BEGIN; INSERT INTO keys VALUES (1);' . lock_account(1));
	$younger->query_safe('BEGIN;' . lock_account(3));
	$older->submit(lock_account(3) . '; ROLLBACK');
	like(($younger->query("$sql; ROLLBACK"))[1], qr/ERROR:  40P01/, "a deadlock in $name");
	$older->result;
}

# One waits in COMMIT, to learn whether its deferred constraint holds.
$dn2->safe_psql('ALTER TABLE accounts ADD UNIQUE (id) INITIALLY DEFERRED');
$older->query_safe('BEGIN; INSERT INTO accounts VALUES (4, 0)');
$younger->query_safe(
	'BEGIN; INSERT INTO accounts VALUES (4, 0);' . lock_account(1));
$older->submit(lock_account(1) . '; COMMIT');
like(($younger->query('COMMIT'))[1], qr/40P01/, 'a deadlock in COMMIT is found');
is_deeply([ $older->result ], [ 1, '' ], 'the other transaction commits');

is( $younger->query_safe(
		'SELECT id, balance FROM accounts WHERE id > 2 ORDER BY id'),
	"3|1\n4|0",
	'nothing of the victims stays, and their session works');

$cn->safe_psql("SELECT dist_join.add_datanode('dn3', '${\ $dn3->connstr(connect_timeout => 6)}')");
$older->query_safe('BEGIN;' . lock_account(1));
$younger->query_safe('BEGIN;' . lock_account(3));
$dn3->freeze;
$older->submit(lock_account(3) . '; COMMIT');
like(($younger->query(lock_account(1) . '; ROLLBACK'))[1],
	qr/40P01/, 'a silent node elsewhere does not hide a deadlock');
is_deeply([ $older->result ], [ 3, '' ], 'the other transaction goes on');
$dn3->thaw;

$_->quit for $older, $younger, $bystander;
done_testing();
