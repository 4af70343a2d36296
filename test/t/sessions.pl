# What a statement asks of the datanodes, and which of them it needs.
use v5.32;
use warnings;
use experimental 'signatures';

use DistJoin::Bank qw(open_bank transfer);
use Test::More;

my $cluster = open_bank(spares => 1, settings => { log_statement => 'all', log_planner_stats => 'on' });
my ($cn, $dn1, $dn2, $dn3) = $cluster->nodes;
my $session = $cn->background_psql;
my $first = 'SELECT balance FROM accounts WHERE id = 1';

$cn->safe_psql(
	q{CREATE FUNCTION stable_balance(int) RETURNS int STABLE LANGUAGE plpgsql
	  AS 'BEGIN RETURN (SELECT balance FROM accounts WHERE id = $1); END';
	  CREATE FUNCTION volatile_balance(int) RETURNS int LANGUAGE plpgsql
	  AS 'BEGIN RETURN stable_balance($1); END';
	  CREATE TABLE notes (id int PRIMARY KEY, note text NOT NULL CONSTRAINT filled CHECK (note <> ''));
	  SELECT dist_join.distribute('notes')});
$session->query_safe('SELECT FROM accounts');
my @backends = split ' ',
  $session->query_safe(q{SELECT result FROM dist_join.run_on_datanodes('SELECT pg_backend_pid()')});

# What the session's backend on a datanode logs meanwhile.
sub logged ($number, $sql)
{
	my $path = $cluster->datanode($number)->logfile;
	my $size = -s $path;
	$session->query_safe($sql);
	open my $log, '<', $path or BAIL_OUT("$path: $!");
	seek $log, $size, 0;
	my @lines = grep { index($_, "[$backends[$number - 1]]") >= 0 } <$log>;
	close $log;
	return @lines;
}

for my $sql (
	$first,
	q{INSERT INTO notes VALUES (1, 'a')},
	q{INSERT INTO notes VALUES (1, 'a'), (2, 'b') ON CONFLICT DO NOTHING},
	q{UPDATE notes SET note = note || '!' WHERE id = 1 RETURNING note},
	'DELETE FROM notes WHERE id = 2')
{
	is(scalar(grep { /LOG: +(execute|statement)/ } logged(1, $sql)), 1, "one command and no BEGIN: $sql");
}
is(scalar(logged(2, "$first; UPDATE accounts SET balance = balance WHERE id = 1")), 0,
	'the other node hears nothing');

for my $sql ($first, 'UPDATE accounts SET balance = balance + 0 WHERE id = 1', 'SELECT sum(balance) FROM accounts')
{
	cmp_ok(scalar(grep { /PLANNER STATISTICS/ } logged(1, "$sql;" x 60)), '<', 30, "its plan is reused: $sql");
}

is( $session->query_safe(
		'PREPARE pay AS UPDATE accounts SET balance = balance + 0 WHERE id = $1;'
		  . 'EXECUTE pay(1);' x 10 . 'SELECT generic_plans FROM pg_prepared_statements'),
	5, 'the coordinator keeps the plan of a prepared UPDATE');

$session->query_safe('\set VERBOSITY verbose');
for (
	[ q{INSERT INTO notes VALUES (1, 'again')}, qr/23505.*TABLE NAME:  notes\nCONSTRAINT NAME:  notes_pkey/s ],
	[ q{UPDATE notes SET note = ''}, qr/23514.*TABLE NAME:  notes\nCONSTRAINT NAME:  filled/s ],
	[ 'UPDATE notes SET note = NULL', qr/23502.*SCHEMA NAME:  public\nTABLE NAME:  notes\nCOLUMN NAME:  note/s ])
{
	my ($sql, $fields) = @$_;
	like(($session->query($sql))[1], $fields, "an error keeps its fields: $sql");
}

# A third node falls silent, and a reader of all three waits for it.
$cn->safe_psql(
	"SELECT dist_join.add_datanode('dn3', '${\ $dn3->connstr}');
	 CREATE TABLE wide (id int); SELECT dist_join.distribute('wide', 'id')");
my $reader = $cn->background_psql(application_name => 'reader');
my $reader_waits = q{SELECT wait_event_type = 'Extension' FROM pg_stat_activity WHERE application_name = 'reader'};
$_->query_safe('TABLE wide') for $reader, $session;
$dn3->freeze;
$reader->submit('SELECT count(*) FROM wide');
$cn->poll_query_until($reader_waits);

is($session->query_safe(('BEGIN;' . transfer(1) . 'COMMIT;') x 20 . 'SELECT sum(balance), min(balance) FROM accounts'),
	'200|80', 'the healthy nodes commit together');
is($cn->safe_psql($reader_waits), 't', 'while the reader still waits');
is($session->query_safe('SELECT stable_balance(1), volatile_balance(3)'), '80|120',
	'functions need only the nodes that they read');
is($session->query_safe("BEGIN ISOLATION LEVEL REPEATABLE READ; $first; COMMIT"), 80,
	'and so does a snapshot for a whole transaction');
$dn3->thaw;
$reader->result;
is($session->query_safe('SELECT count(*) FROM wide'), 0, 'the node is used again once it is back');
$_->quit for $reader, $session;

SKIP:
{
	skip 'SCRAM pass-through is new in 18', 2 if $cn->safe_psql('SHOW server_version_num') < 180000;
	my $findings = q{SELECT datanode FROM dist_join.check() WHERE problem = 'no monitor'};

	$cn->safe_psql(q{ALTER SERVER dn2 OPTIONS (use_scram_passthrough 'on')});
	is($cn->safe_psql($findings), 'dn2', 'check() knows that the monitor has no keys to pass through');
	$cn->safe_psql(q{ALTER USER MAPPING FOR postgres SERVER dn2 OPTIONS (ADD password 'its own')});
	is($cn->safe_psql($findings), '', 'and is content with a password');
}

done_testing();
