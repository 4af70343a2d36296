# A join that is cancelled, or loses a process, a node or its disk, fails with
# a clear error and leaves nothing behind.
use v5.32;
use warnings;
use experimental 'signatures';

use DistJoin::Stall
  qw(open_cluster join_query join_answer hold_up await_stall pid_of leftovers);
use Test::More;

# With mmap, shared memory segments are files that we can count.
my $cluster = open_cluster(dynamic_shared_memory_type => 'mmap', work_mem => '64kB');
my ($cn, $dn1, $dn2) = $cluster->nodes;
my $session = $cn->background_psql(application_name => 'user');

my $user = q{application_name = 'user'};
my $fragment = q{state = 'active' AND query ~ '^/. dist_join fragment'};
my $link = q{application_name = 'dist_join link'};

sub signal_backend ($node, $verb, $condition)
{
	return $node->safe_psql(
		"SELECT pg_${verb}_backend(${\ pid_of($node, $condition)})");
}

sub recovers ($name)
{
	is(leftovers($cluster->nodes), '', "$name: nothing stays behind");
	is($session->query_safe(join_query), join_answer, "$name: the next join works");
	return;
}

sub start_join ($when)
{
	my $holder = hold_up($cluster, $when);
	$session->submit(join_query);
	await_stall($cluster);
	return $holder;
}

sub reconnect
{
	$session->quit;
	$session = $cn->background_psql(application_name => 'user');
	return;
}

my @faults = (
	[ 'cancel', qr/canceling statement due to user request/,
		sub { signal_backend($cn, 'cancel', $user) } ],
	[ 'terminated fragment', qr/terminating connection.*on datanode "dn1"/s,
		sub { signal_backend($dn1, 'terminate', $fragment) } ],
	[ 'killed fragment', qr/datanode "dn1"/,
		sub { kill 'KILL', pid_of($dn1, $fragment) } ],
	[ 'terminated session', qr/terminating connection/,
		sub { signal_backend($cn, 'terminate', $user) }, 'ends the session' ],
	[ 'killed coordinator', qr/connection to server was lost/,
		sub { kill 'KILL', pid_of($cn, $user) }, 'ends the session' ]);

for my $when (qw(before during))
{
	for (@faults)
	{
		my ($name, $error, $cause, $ends_session) = @$_;
		my $holder = start_join($when);
		$name .= " $when the stream";

		$cause->();
		like(($session->result)[1], $error, "$name: the error");
		is(leftovers($cluster->nodes), '', "$name: nothing stays behind");
		$holder->quit;
		reconnect() if $ends_session;
		is($session->query_safe(join_query), join_answer, "$name: the next join works");
	}
}

my $holder = hold_up($cluster, 'during');
like(
	($session->query("BEGIN; SET LOCAL statement_timeout = '200ms'; ${\ join_query}; ROLLBACK"))[1],
	qr/statement timeout/, 'statement_timeout');
$holder->quit;
recovers('statement_timeout');

$holder = start_join('during');
$dn2->stop('immediate');
like(($session->result)[1], qr/datanode "dn2"/, 'a crashed datanode is named');
like(($session->query(join_query))[1], qr/could not connect to datanode "dn2"/, 'and again while it is down');
$holder->quit;
$dn2->start;
recovers('crashed datanode');

$holder = start_join('before');
signal_backend($dn2, 'terminate', "$link AND state = 'active'");
like(($session->result)[1], qr/datanode "dn2".*on datanode "dn1"/s, 'a link that is dropped with a batch in it');
$holder->quit;
recovers('dropped link');

$holder = start_join('during');
$dn1->safe_psql("SELECT pg_terminate_backend(pid, 180000) FROM pg_stat_activity WHERE $link");
$holder->quit;
like(($session->result)[1], qr/datanode "dn1".*on datanode "dn2"/s, 'a link that is dropped between batches');
recovers('dropped link');

$_->safe_psql("SELECT pg_terminate_backend(pid, 180000) FROM pg_stat_activity WHERE $link")
  for $dn1, $dn2;
is($session->query_safe(join_query), join_answer, 'idle links are replaced unnoticed');

$holder = start_join('during');
my $used_link = pid_of($dn2, $link);
signal_backend($cn, 'cancel', $user);
$session->result;
$holder->quit;
recovers('early stop');
is(pid_of($dn2, $link), $used_link, 'a link outlasts a query that is stopped');

# What can be seen of a join that waits.
$holder = start_join('during');
is( $cn->safe_psql(
		qq{SELECT string_agg(datanode, ' ') FROM dist_join.streams JOIN pg_stat_activity USING (pid)
		   WHERE $user AND stream = 1 AND rows BETWEEN 1 AND 10000 AND bytes > 200 * rows}),
	'dn1 dn2', 'the view shows the stream on each node, with its session');
my $named = $cn->safe_psql('SHOW server_version_num') >= 170000;
for ([ $cn, $user, 'DistJoinGather' ], [ $dn1, $fragment, 'DistJoinStreamReceive' ])
{
	my ($node, $condition, $event) = @$_;
	ok( $node->poll_query_until("SELECT wait_event FROM pg_stat_activity WHERE $condition",
			$named ? $event : 'Extension'),
		"the wait event of ${\ $node->name}");
}
$holder->quit;
is(($session->result)[0], join_answer, 'the join goes on afterwards');
is($cn->safe_psql('SELECT count(*) FROM dist_join.streams'), 0, 'and leaves the view');

# The first temporary file of a new backend is made a full disk.
SKIP:
{
	skip 'there is no /dev/full', 6 unless -c '/dev/full';
	for (
		[ $dn1, join_query, qr/No space left.*on datanode "dn1"/s ],
		[ $cn, 'BEGIN; DECLARE c CURSOR FOR SELECT b.* FROM a JOIN b ON a.id = b.ref; FETCH c; ROLLBACK', qr/No space left/ ])
	{
		my ($node, $sql, $error) = @$_;
		my $files = $node->data_dir . '/base/pgsql_tmp';

		reconnect();
		my $pid = $session->query_safe($node == $cn
			? 'SELECT pg_backend_pid()'
			: q{SELECT result FROM dist_join.run_on_datanodes('SELECT pg_backend_pid()') LIMIT 1});
		mkdir $files and chown((stat $node->data_dir)[ 4, 5 ], $files);
		symlink '/dev/full', "$files/pgsql_tmp$pid.0" or BAIL_OUT("symlink: $!");

		like(($session->query($sql))[1], $error, "a full disk on ${\ $node->name}");
		ok(!-l "$files/pgsql_tmp$pid.0", 'its file is removed');
		is($session->query_safe(join_query), join_answer, 'the next join works');
	}
}

# A ring is the only segment whose size is no multiple of a page.
my $rings = q{SELECT count(*) FROM pg_ls_dir('pg_dynshmem') name, pg_stat_file('pg_dynshmem/' || name, true)
              WHERE size > 1000000 AND size % 4096 <> 0};
cmp_ok($dn1->safe_psql($rings), '>', 0, 'a session keeps its inbox');
$session->quit;
ok($_->poll_query_until($rings, 0), "until it ends, on ${\ $_->name}") for $dn1, $dn2;

done_testing();
