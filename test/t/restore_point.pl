# Every node is recovered to one restore point, which was made during transfers.
use v5.32;
use warnings;
use experimental 'signatures';

use DistJoin::Bank qw(open_bank transfer during_transfers audit stall_on_dn2 await_backend);
use Test::More;

my $cluster = open_bank(settings => { wal_keep_size => '256MB' });
my ($cn, $dn1, $dn2) = my @nodes = $cluster->nodes;

$cn->safe_psql(
	q{CREATE ROLE teller LOGIN;
	  CREATE TABLE journal (note text);
	  CREATE TABLE loans (id int, note text) WITH (distributed_by = 'id')});

# Base backups.  They will fetch the WAL from the originals.
my @copies = map { $cluster->add_standby($_, $_->name . '_copy') } @nodes;
$_->stop for @copies;

for (
	[ q{NULL}, qr/needs a name/ ],
	[ q{repeat('x', 64)}, qr/too long for restore point/ ],
	[ q{'mine'}, qr/permission denied/, user => 'teller' ])
{
	my ($name, $error, %keywords) = @$_;
	like(($cn->psql("SELECT dist_join.create_restore_point($name)", %keywords))[2], $error, "$name is refused");
}

# While dn2 keeps the pause from beginning there, commits on one other node wait.
my ($holder, $admin, $remote, $local) = map { $_->background_psql } $dn2, $cn, $cn, $cn;
$holder->query_safe('BEGIN; LOCK dist_join.pause_catalog IN ROW SHARE MODE');
$admin->submit(q{BEGIN; SELECT count(*) FROM dist_join.create_restore_point('paused')});
await_backend($dn2, 'relation');
$dn1->poll_query_until(q{SELECT count(*) = 1 FROM pg_locks WHERE relation = 'dist_join.pause_catalog'::regclass});
$remote->submit(q{INSERT INTO loans VALUES (1, 'before')});
$local->submit(q{INSERT INTO journal VALUES ('before')});
ok(await_backend($dn1, 'relation'), 'a commit on a datanode waits for the point');
ok(await_backend($cn, 'relation'), 'and so does one on the coordinator');
$holder->quit;
is(join('', $admin->result), 3, 'each node gets a point');
is(join('', $remote->result, $local->result), '', 'the commits go on before its transaction ends');
$admin->query(q{SAVEPOINT s; SELECT dist_join.create_restore_point(repeat('x', 64))});
is(join('', $remote->query('UPDATE loans SET note = note'), $local->query('DELETE FROM journal')),
	'', 'and after one that has failed');
$admin->query_safe('ROLLBACK');

# This one stays prepared and undecided.
$remote->submit(q{BEGIN; INSERT INTO loans VALUES (1, 'undecided'), (3, 'undecided');} . stall_on_dn2() . 'COMMIT');
my $preparing = await_backend($dn2, 'SyncRep');

during_transfers(
	$cluster,
	sub {
		is( $admin->query_safe(
				q{SELECT string_agg(coalesce(datanode, '-'), ' ')
				  FROM dist_join.create_restore_point('o''clock') WHERE lsn > '0/0'}),
			'- dn1 dn2',
			'a point is made during transfers');
	});
$dn2->safe_psql("SELECT pg_cancel_backend($preparing)");
$remote->result;
is($cn->safe_psql('SELECT count(*) FROM loans'), 3, 'the undecided transaction commits after it');
$_->quit for $admin, $remote, $local;

for my $copy (@copies)
{
	$copy->append_conf('postgresql.conf', "recovery_target_name = 'o''clock'\nrecovery_target_action = promote");
	$copy->start;
}
$_->poll_query_until('SELECT NOT pg_is_in_recovery()') for @copies;

my $recovered = $copies[0];
my $prepared = 'SELECT count(*) FROM pg_prepared_xacts';
cmp_ok($copies[2]->safe_psql($prepared), '>', 0, 'a recovered datanode has it prepared');

$recovered->safe_psql("ALTER SERVER dn$_ OPTIONS (SET port '${\ $copies[$_]->port}')") for 1, 2;
is(($recovered->psql('SELECT dist_join.claim_datanodes()'))[2], '', 'the coordinator has lost no commit');
is(join('', map { $_->safe_psql($prepared) } @copies), '000', 'its claim finishes what was prepared');
is($recovered->safe_psql('SELECT note FROM loans'), 'before', 'the undecided transaction is rolled back');
is(audit($recovered), '200|t|t', 'it has all of each transfer or none');

my $fees = 'SELECT count(*) FROM fees';
cmp_ok($recovered->safe_psql($fees), '<', $cn->safe_psql($fees), 'and not the later ones');
is($recovered->safe_psql(q{SELECT * FROM dist_join.check() WHERE problem !~ 'statistics'}), '', 'it is sound');
$recovered->safe_psql('BEGIN;' . transfer(5) . 'COMMIT');
is(audit($recovered), '200|t|t', 'and takes new transfers');

done_testing();
