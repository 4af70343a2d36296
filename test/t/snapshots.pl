# A statement sees all of a committed transaction or none of it.
use v5.32;
use warnings;
use experimental 'signatures';

use DistJoin::Bank qw(open_bank transfer await_backend add_synchronous_standby commit_up_to_decision);
use IPC::Run qw(run);
use Test::More;

my $cluster = open_bank();
my ($cn, $dn1, $dn2) = $cluster->nodes;
my $standby = add_synchronous_standby($cluster);
my $balances = 'SELECT string_agg(balance::text, \' \' ORDER BY id) FROM accounts';
my $first = 'SELECT balance FROM accounts WHERE id = 1';
my $pay = 'BEGIN;' . transfer(10) . 'COMMIT';
my $reset = 'UPDATE accounts SET balance = 100; UPDATE vault SET cash = 0';

$cn->safe_psql(
	q{CREATE TABLE vault (cash int);
	  INSERT INTO vault VALUES (0);
	  SELECT dist_join.replicate('vault');
	  CREATE FUNCTION balance_of(int) RETURNS int STABLE LANGUAGE plpgsql
	  AS 'BEGIN RETURN (SELECT balance FROM accounts WHERE id = $1); END';
	  CREATE FUNCTION after_lock() RETURNS int[] STABLE LANGUAGE plpgsql
	  AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN ARRAY[1, 3]; END';
	  CREATE ROLE teller;
	  SELECT dist_join.grant_access('teller');
	  GRANT SELECT ON accounts TO teller;
	  CREATE VIEW tellers_view AS TABLE accounts;
	  ALTER VIEW tellers_view OWNER TO teller;});

my ($reader, $writer) = map { $cn->background_psql(application_name => $_) } qw(reader writer);
my $total = 'SELECT sum(balance) + min(cash) FROM accounts, vault';
my $deposit = q{BEGIN; UPDATE vault SET cash = cash + 10;
				UPDATE accounts SET balance = balance - 10 WHERE id = 3; COMMIT};

for my $plans ('streaming', 'stock')
{
	$reader->query_safe(
		$plans eq 'stock'
		? 'SET dist_join.enabled = off'
		: 'SET dist_join.force = on');
	like(
		$reader->query_safe("EXPLAIN $balances"),
		$plans eq 'stock' ? qr/Foreign Scan/ : qr/Streaming/,
		"$plans plans are in use");

	# The commit reaches dn1, while dn2's backend is frozen.
	$writer->query_safe("$reset; BEGIN;" . transfer(10));
	$reader->query_safe($balances);
	my $frozen = $dn2->safe_psql(
		q{SELECT pid FROM pg_stat_activity WHERE backend_xid IS NOT NULL});
	commit_up_to_decision($cn, $standby, $writer);
	kill 'STOP', $frozen;
	$standby->thaw;
	$dn1->poll_query_until($first, '90');
	$reader->submit($balances);
	$cn->poll_query_until(
		q{SELECT wait_event_type = 'Extension' FROM pg_stat_activity WHERE application_name = 'reader'});
	kill 'CONT', $frozen;
	is(($reader->result)[0], '90 110', "$plans: a read waits out half a commit");
	$writer->result;

	for (
		[ 'READ COMMITTED', '90', '80 120' ],
		[ 'REPEATABLE READ', '100', '100 100' ],
		[ 'SERIALIZABLE', '100', '100 100' ])
	{
		my ($level, $one, $both) = @$_;

		$writer->query_safe($reset);
		$reader->query_safe("BEGIN ISOLATION LEVEL $level; $first");
		$writer->query_safe($pay);
		is($reader->query_safe($first), $one, "$plans, $level: the same node");
		$writer->query_safe($pay);
		is($reader->query_safe("$balances; COMMIT"),
			$both, "$plans, $level: a second node");
	}

	$writer->query_safe($reset);
	$reader->query_safe(
		q{BEGIN; DECLARE c CURSOR FOR SELECT sum(balance), min(balance) FROM accounts});
	$writer->query_safe($pay);
	is($reader->query_safe("$first; FETCH c; CLOSE c; $first; COMMIT"),
		"90\n200|100\n90", "$plans: a cursor keeps its snapshot, and other statements get new ones");

	# The statement stops between its calls, while a transfer commits.
	$writer->query_safe("$reset; SELECT pg_advisory_lock(1)");
	$reader->submit(
		'SELECT balance_of(1), pg_advisory_xact_lock(1), balance_of(3)');
	await_backend($cn, 'advisory');
	$writer->query_safe("$pay; SELECT pg_advisory_unlock(1)");
	is(($reader->result)[0], '100||100', "$plans: stable functions agree");

	# The statement stops between the coordinator's snapshot and the datanodes'.
	$writer->query_safe("$reset; SELECT pg_advisory_lock(1)");
	$reader->submit("$total WHERE id = ANY (after_lock())");
	await_backend($cn, 'advisory');
	$writer->query_safe("$deposit; SELECT pg_advisory_unlock(1)");
	is(($reader->result)[0], '200', "$plans: a replicated table agrees");
}

# The first statement waits between the coordinator's snapshot and the datanodes'.
$writer->query_safe("$reset; BEGIN; LOCK vault");
$reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ');
$reader->submit("$total; ROLLBACK");
await_backend($cn, 'relation');
$writer->query_safe($deposit =~ s/BEGIN;//r);
like(
	($reader->result)[1],
	qr/could not read table "vault" consistently/,
	'a replicated table that cannot agree is a serialization failure');

$writer->query_safe($reset);
$reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
$writer->query_safe($deposit);
is($reader->query_safe("$total; COMMIT"),
	'200', 'but not if the transaction began with a query');

# Each of these is read beside a plain twin, which the same transaction changes.
$cn->safe_psql(
	q{CREATE TABLE twin AS TABLE accounts;
	  CREATE TABLE one AS SELECT 1 AS id;
	  CREATE EXTENSION tablefunc;
	  CREATE SCHEMA shown;
	  CREATE VIEW shown.accounts AS TABLE accounts;
	  CREATE VIEW shown.twin AS TABLE twin});
my $reset_both = "$reset; UPDATE twin SET balance = 100";
my $empty_both = 'BEGIN; UPDATE accounts SET balance = 0; UPDATE twin SET balance = 0; COMMIT';
my $sums = 'SELECT (SELECT sum(balance) FROM twin), (SELECT sum(balance) FROM accounts)';

for my $level ('REPEATABLE READ', 'SERIALIZABLE')
{
	for (
		[ 'CREATE TEMP TABLE first ()', 200 ],
		[ 'EXPLAIN SELECT', 200 ],
		[ 'PREPARE first AS SELECT', 200 ],
		[ 'DEALLOCATE first', 200 ],
		[ q{DO 'BEGIN END'}, 200 ],
		[ 'LOCK one; SET LOCAL work_mem = 1000; SHOW work_mem; SAVEPOINT s', 0 ])
	{
		my ($utility, $sum) = @$_;

		$writer->query_safe($reset_both);
		$reader->query_safe("BEGIN ISOLATION LEVEL $level; $utility");
		$writer->query_safe($empty_both);
		is($reader->query_safe("$sums; ROLLBACK"), "$sum|$sum", "$level, after $utility");
	}
}

# A statement's result, if the tables change as it waits for the advisory lock.
sub across_commit ($statement)
{
	$writer->query_safe("$reset_both; SELECT pg_advisory_lock(1)");
	$reader->submit($statement);
	await_backend($cn, 'advisory');
	$writer->query_safe("$empty_both; SELECT pg_advisory_unlock(1)");
	return join '', $reader->result;
}

$reader->query_safe(q{SET default_transaction_isolation = 'repeatable read'});
like(
	across_commit(
		qq{DO 'DECLARE a text := pg_advisory_xact_lock(1); r record;
		   BEGIN $sums INTO r; RAISE ''%'', r; END'}),
	qr/\(200,200\)/,
	'a DO block that is a transaction of its own');
is( join('', $reader->query(
			'VACUUM accounts; REINDEX TABLE accounts; CREATE INDEX CONCURRENTLY ON one (id)')),
	'', 'statements that cannot run in a block still do');
$reader->query_safe('RESET default_transaction_isolation');

$reader->query_safe('RESET dist_join.enabled');
for my $call (
	q{query_to_xml('SELECT sum(balance) FROM @', true, true, '')},
	q{query_to_xml_and_xmlschema('SELECT sum(balance) FROM @', true, true, '')},
	q{table_to_xml('@', true, true, '')},
	q{table_to_xml_and_xmlschema('@', true, true, '')},
	q{crosstab2('SELECT ''a''::text, 1, sum(balance)::text FROM @')},
	q{ts_stat('SELECT sum(balance)::text::tsvector FROM @')},
	q{ts_stat('SELECT (sum(balance) || '':1A'')::tsvector FROM @', 'a')},
	q{ts_rewrite('a', 'SELECT ''a''::tsquery, sum(balance)::text::tsquery FROM @')})
{
	my ($name) = $call =~ /(\w+)/;

	for my $table (qw(twin accounts))
	{
		like(
			across_commit('SELECT ' . $call =~ s/@/$table/r . ' FROM pg_advisory_xact_lock(1)'),
			qr/\b[12]00\b/, "$name() reads $table as of its caller's snapshot");
	}
}
for my $call (q{schema_to_xml('shown', true, true, '')}, q{database_to_xml(true, true, '')})
{
	unlike(across_commit("SELECT $call FROM pg_advisory_xact_lock(1)"),
		qr/<balance>0|ERROR/, "so does $call");
}
like(
	across_commit(
		q{SELECT pg_advisory_xact_lock(1), query_to_xml('SELECT sum(balance) FROM accounts', true, true, '')
		  FROM one, accounts WHERE accounts.id = 1}),
	qr/>200</,
	'also if the caller reads a local table and just one of the nodes');

my $two_roles = 'SELECT sum(balance) FROM (SELECT balance FROM accounts WHERE id = 1
	UNION ALL SELECT balance FROM tellers_view WHERE id = 3) t';
$writer->query_safe($reset);
$reader->query_safe("BEGIN; $first");
$writer->query_safe($pay);
is($reader->query_safe("$two_roles; COMMIT"),
	'200', 'what two roles read agrees');
$reader->query_safe("BEGIN ISOLATION LEVEL REPEATABLE READ; $first");
$writer->query_safe($pay);
is($reader->query_safe("$two_roles; COMMIT"), '200', 'also under the snapshot of a transaction');

my $exported = $writer->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_export_snapshot()');
like(
	($reader->query("BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '$exported'; $first; ROLLBACK"))[1],
	qr/under an imported snapshot/, 'a snapshot that lacks the datanodes is refused');
$writer->query_safe('COMMIT');

# pgbench fails on the division if a sum is ever wrong.
my @scripts = (
	'BEGIN; SELECT pg_advisory_xact_lock(1);' . transfer(1) . 'COMMIT;',
	"BEGIN; SELECT pg_advisory_xact_lock(1); $deposit;" =~ s/ BEGIN;//r,
	map { "SET dist_join.enabled = $_; SELECT 1 / (($total) = 200)::int;" } qw(on off));
for my $i (keys @scripts)
{
	open my $file, '>', $cluster->dir . "/$i.sql" or die "could not write: $!";
	print {$file} $scripts[$i] =~ s/;/;\n/gr;
	close $file;
}
$writer->query_safe($reset);
my $output;
ok( run([
			$cluster->program('pgbench'), '-n', '-c', 6, '-t', 40,
			(map { ('-f', $cluster->dir . "/$_.sql") } keys @scripts),
			$cn->connstr
		],
		'>&', \$output),
	'no sum is wrong under concurrent commits') or diag $output;

$dn2->stop('immediate');
is( $reader->query_safe(
		"BEGIN; UPDATE accounts SET balance = 7 WHERE id = 1; $first; COMMIT"),
	'7',
	'a transaction on one node does not need the others');

$_->quit for $reader, $writer;
done_testing();
