# Links under SCRAM and TLS, and what an ordinary role can do on a datanode.
use v5.32;
use warnings;
use experimental 'signatures';

use DistJoin::Stall qw(open_cluster join_query join_answer hold_up await_stall pid_of);
use IPC::Run qw(run);
use Test::More;

my $cluster = open_cluster(log_statement => 'all', log_parameter_max_length => 200);
my ($cn, $dn1, $dn2) = $cluster->nodes;

sub slurp ($path)
{
	open my $file, '<', $path or BAIL_OUT("$path: $!");
	my $text = do { local $/ = undef; <$file> };
	close $file;
	return $text;
}

# Each datanode has a certificate of its own, and demands both of every role
# but the test's.
for my $node ($dn1, $dn2)
{
	my $dir = $node->data_dir;
	run([   qw(openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1),
			-subj => '/CN=127.0.0.1', -keyout => "$dir/server.key", -out => "$dir/server.crt" ],
		'2>', \my $errors) or BAIL_OUT('openssl failed');
	chown((stat $dir)[ 4, 5 ], "$dir/server.key", "$dir/server.crt");

	truncate "$dir/pg_hba.conf", 0;
	$node->append_conf('pg_hba.conf',
		"host all postgres,mallory 127.0.0.1/32 trust\nhostssl all all 127.0.0.1/32 scram-sha-256");
	$node->append_conf('postgresql.conf', "ssl = on\nlog_connections = on");
	$node->restart;
	$cn->safe_psql("ALTER SERVER ${\ $node->name} OPTIONS (sslmode 'verify-full', sslrootcert '$dir/server.crt')");
}
$cn->safe_psql(
	q{SELECT dist_join.refresh_links();
	  CREATE ROLE alice LOGIN;
	  GRANT SELECT ON a TO alice;
	  SELECT dist_join.grant_access('alice');});

my $other_join = 'SELECT count(*) FROM a x JOIN a y ON x.id = y.id + 1';
is($cn->safe_psql($other_join, user => 'alice'), 9999, 'a join works with SCRAM and verify-full');
like(slurp($dn2->logfile), qr/identity="dist_join_link_\w+" method=scram-sha-256.*\n(.*\n)*?.*user=dist_join_link_.*SSL enabled/,
	'its links used both');

my $links = $dn1->safe_psql('SELECT conninfo FROM dist_join.link_catalog');
my @passwords = $links =~ /password='(\w+)'/g;
is(scalar @passwords, 2, 'each link has a password');
my $all_errors = '';

for (
	[ 'an unknown certificate', q{'dn2/server.crt', 'dn1/server.crt'}, qr/certificate verify failed/ ],
	[ 'a wrong password', q{'password=''', 'password=''x'}, qr/password authentication failed/ ])
{
	my ($name, $change, $error) = @$_;
	$dn1->safe_psql("UPDATE dist_join.link_catalog SET conninfo = replace(conninfo, $change)");
	my $errors = ($cn->psql($other_join, user => 'alice'))[2];
	like($errors, qr/could not open a link to datanode "dn2".*$error/s, "a link refuses $name");
	$all_errors .= $errors;
	$cn->safe_psql('SELECT dist_join.refresh_links()');
	push @passwords, $dn1->safe_psql('TABLE dist_join.link_catalog') =~ /password='(\w+)'/g;
}

# A call of serve() as a coordinator would pack it; see protocol.c and fragment.c.
# Its one stream sends the first "columns" columns to node 1.
my @ids = split ' ', $cn->safe_psql('SELECT node_id FROM dist_join.node_catalog ORDER BY position');

sub fragment (%given)
{
	my %f = (
		node => 0, ids => \@ids, token => 'x', columns => 1, key => 0, settings => [],
		rows => 'SELECT 1', query => 'SELECT count(*) FROM stream_1', with => '', %given);
	my $stream = pack 'N C N d> d> N', 0, 0, 0, 0, 1, $f{columns};
	$stream .= pack 'd>*', (0) x $f{columns};
	$stream .= pack 'NN NN N CC N', 1, 1, 1, $f{key}, 0, 0, 0, 0;

	my $description = pack 'N', 2;
	$description .= pack '(N/a)3', 'peer', $_, $f{with} for @{ $f{ids} };
	$description .= pack 'N/a N N a* N C N N', ",stream_1 AS MATERIALIZED ($f{rows}) $f{query}", 1, 1, $stream, 0, 0, 0, 0;

	my $request = pack 'a16 N C N C3 N C5 N', $f{token}, $f{node}, 0, 1, (0) x 3, 0, (0) x 5, 0;
	my $header = pack 'NN a* NNC NN N (N/a)*', 5, 1, $f{role} ? pack('C N/a', 1, $f{role}) : "\0", 0, 0, 0, 0, 0,
	  scalar @{ $f{settings} }, @{ $f{settings} };
	return sprintf q{SELECT dist_join.serve('\x%s', '\x%s', '\x%s')},
	  map { unpack 'H*', $_ } $header, $description, $request;
}

sub refused ($name, $sql, $error)
{
	my $errors = ($dn1->psql($sql, user => 'mallory'))[2];
	$all_errors .= $errors;
	return like($errors, qr/^ERROR: .*$error/, $name);
}

$_->safe_psql('CREATE ROLE mallory LOGIN; CREATE TABLE own (i int); GRANT ALL ON own TO mallory') for $dn1, $dn2;

refused('deliver()', q{SELECT dist_join.deliver('')}, qr/permission denied for function/);
refused('the view of streams', 'SELECT dist_join_internal.local_streams()', qr/permission denied for function/);
refused('the passwords', 'TABLE dist_join.link_catalog', qr/permission denied for table/);
refused('a fragment that reads them', fragment(rows => 'SELECT conninfo FROM dist_join.link_catalog'), qr/permission denied for table/);
refused("one that reads another's table", fragment(rows => 'SELECT id FROM public.a'), qr/permission denied for table/);
refused('one that changes role', fragment(settings => [ role => 'postgres' ]), qr/permission denied to set role/);
refused('one that names a role', fragment(role => 'postgres'), qr/permission denied to act as role/);
refused("one with a superuser's setting", fragment(settings => [ log_statement => 'none' ]), qr/permission denied to set parameter/);
refused('one that names its own peer', fragment(ids => [ $ids[0], $cn->connstr ]), qr/is not known on this node/);
refused('one that writes', fragment(rows => 'DELETE FROM public.own RETURNING i'), qr/changes nothing/);
refused('one that locks rows', fragment(rows => 'SELECT i FROM public.own FOR UPDATE'), qr/changes nothing/);
refused('a key beyond the columns', fragment(key => 1), qr/invalid command from a coordinator/);
refused('a producer that lacks columns', fragment(columns => 2), qr/does not match its description/);
refused('a consumer that lacks them',
	fragment(columns => 2, rows => 'SELECT 1, 2',
		query => 'SELECT (WITH stream_1 AS MATERIALIZED (SELECT 1) TABLE stream_1) FROM stream_1'),
	qr/does not match its description/);
refused('a stream that reads itself',
	fragment(node => 1, with => 'RECURSIVE unused AS (SELECT)', rows => 'SELECT 1 UNION ALL TABLE stream_1'),
	qr/does not match its description/);
refused('a description that is cut short', fragment() =~ s/.{20}'\)/')/r, qr/insufficient data|no data left|invalid command/);

# Two fragments of her own can exchange rows, but not pass one type off as another.
my $receiver = $dn2->background_psql(user => 'mallory');
for (
	[ 'rows of the same type', 'SELECT 1', 1, qr/^$/ ],
	[ 'rows of another type', 'SELECT 1::int8', 1, qr/rows of other types/ ],
	[ 'rows with more columns', 'SELECT 1, 2', 2, qr/rows of other types/ ])
{
	my ($name, $rows, $columns, $error) = @$_;
	$receiver->submit(fragment(token => $name, node => 1));
	$dn1->safe_psql(fragment(token => $name, rows => $rows, columns => $columns), user => 'mallory');
	like(($receiver->result)[1], $error, $name);
}

# Nor can the second batch of one run follow the first of another.
my $locks = $dn1->background_psql;
my @senders = map { $dn1->background_psql(user => 'mallory') } 1 .. 2;
$locks->query_safe('SELECT pg_advisory_lock(0), pg_advisory_lock(1)');
for my $run (0, 1)
{
	$receiver->submit(fragment(token => 'reused', node => 1));
	$senders[$run]->submit(
		fragment(
			token => 'reused',
			rows => "SELECT generate_series(1, 13000) UNION ALL
			         SELECT length(l::text) FROM pg_advisory_xact_lock($run) l"));
	$dn2->poll_query_until('SELECT rows > 10000 FROM dist_join_internal.local_streams()');
	last if $run == 1;
	$dn2->safe_psql('SELECT pg_cancel_backend(pid) FROM dist_join_internal.local_streams()');
	$receiver->result;
}
$locks->query_safe('SELECT pg_advisory_unlock(0)');
like(($receiver->result)[1], qr/out of sequence/, 'batches of two runs');
$locks->quit;
$_->result for @senders;
$_->quit for $receiver, @senders;

# Without a query's token, her rows wait for an inbox that never opens.
my $holder = hold_up($cluster, 'during');
my $victim = $cn->background_psql;
$victim->submit(join_query);
await_stall($cluster);

my $sender = $dn1->background_psql(user => 'mallory');
$sender->submit(fragment(token => 'a guess', columns => 2, rows => q{SELECT 1, 'forged'::text}));
pid_of($dn2, q{application_name = 'dist_join link' AND wait_event_type = 'Extension'
               AND backend_start > (SELECT max(query_start) FROM pg_stat_activity WHERE wait_event_type = 'Lock')});
is( $dn1->safe_psql(
		q{SELECT string_agg(DISTINCT query, '') FROM pg_stat_activity
		  WHERE usename <> 'mallory' AND datname = 'app'}, user => 'mallory'),
	'<insufficient privilege>', 'she sees nothing of that query');
$holder->quit;
is(($victim->result)[0], join_answer, 'and its answer is untouched');
$dn1->safe_psql(q{SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE usename = 'mallory'});
$sender->result;
$_->quit for $victim, $sender;

is( $cn->safe_psql(
		q{SELECT string_agg(proname, ' ') FROM pg_proc JOIN pg_language l ON l.oid = prolang
		  WHERE pronamespace = 'dist_join'::regnamespace AND lanname <> 'c' AND prosqlbody IS NULL
		    AND coalesce(proconfig::text, '') !~ 'search_path=pg_catalog, pg_temp'}),
	'', 'every function that looks names up pins its search_path');

push @passwords, $cn->safe_psql('SELECT umoptions FROM pg_user_mapping') =~ /password=(\w+)/g;
my $secret = join '|', map { ($_, unpack 'H*', $_) } @passwords;
unlike($all_errors, qr/$secret/, 'no error has a password');
unlike($cn->safe_psql("EXPLAIN (ANALYZE, VERBOSE) $other_join"), qr/$secret/, 'nor has EXPLAIN');
for my $node ($cluster->nodes)
{
	ok(slurp($node->logfile) !~ /$secret/, "nor has the log of ${\ $node->name}");
	ok(slurp($node->logfile) !~ /terminated by signal/, 'which tells of no crash');
}

done_testing();
