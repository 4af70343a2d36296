# auto_explain logs the datanodes' plan and figures, from the query's only run.
use v5.32;
use warnings;
use experimental 'signatures';

use DistJoin::Stall qw(open_cluster join_query join_answer);
use JSON::PP qw(decode_json);
use Test::More;

my $cluster = open_cluster(log_statement => 'all');
my ($cn, $dn1) = $cluster->nodes;

sub fragments_run ()
{
	local @ARGV = $dn1->logfile;

	# A command that only takes a snapshot has no task.
	return scalar grep { /parameters: .*\$2 = '\\x\w/i } <>;
}

# Returns the plan that is logged for the join.
sub logged (%settings)
{
	my (undef, $answer, $notices) = $cn->psql(
		join ';',
		q{LOAD 'auto_explain'},
		(map { "SET auto_explain.log_$_ = $settings{$_}" } sort keys %settings),
		'SET auto_explain.log_level = notice',
		'SET auto_explain.log_min_duration = 0',
		join_query);
	is($answer, join_answer, 'the answer is right');
	return $notices =~ s/.*?plan:\n//sr;
}

my $plan = logged(analyze => 'on');
like($plan, qr/Streaming \(type: GATHER\).*REDISTRIBUTE\)[^\n]*actual time/s,
	"the plan has the datanode's times");
like($plan, qr/Streamed: rows=10000 .*Heaviest Datanode: dn/s, "and the stream's figures");
is(fragments_run(), 1, 'the fragment ran once');

$plan = logged(analyze => 'on', verbose => 'on', format => 'json');
is(decode_json($plan)->{Plan}{'Actual Rows'}, 1, 'JSON is well-formed');
like($plan, qr/"Name": "dn1".*"Name": "dn2"/s, 'and verbose has each datanode');
is(fragments_run(), 2, 'from one more run');

$plan = logged();
like($plan, qr/Streaming\(type: REDISTRIBUTE\)/, 'without log_analyze the plan is there too');
unlike($plan, qr/actual|Streamed/, 'and no figures');

# The plan is logged when the query's snapshot is gone.
$cn->safe_psql(
	q{CREATE TABLE me AS SELECT 7 AS id;
	  CREATE FUNCTION me() RETURNS int STABLE LANGUAGE sql AS 'SELECT id FROM me'});
for (
	[ 'SELECT count(*) FROM a WHERE id + 0 = me()', 1 ],
	[ 'SELECT count(*) FROM a WHERE id = me()', 1 ],
	[ 'SELECT coalesce(id, (SELECT max(id + me()) FROM a)) FROM me', 7 ])
{
	my ($query, $answer) = @$_;
	is($cn->safe_psql("LOAD 'auto_explain'; SET auto_explain.log_min_duration = 0; $query"),
		$answer, "a stable function is not called again for $query");
}

$_->safe_psql(
	q{ALTER DATABASE app SET session_preload_libraries = auto_explain;
	  ALTER DATABASE app SET auto_explain.log_min_duration = 0;
	  ALTER DATABASE app SET auto_explain.log_analyze = on;
	  ALTER DATABASE app SET auto_explain.log_nested_statements = on}) for $cluster->nodes;
is($cn->safe_psql(join_query), join_answer, 'the datanodes can have it too');
my $log = do { local ($/, @ARGV) = (undef, $cluster->datanode(2)->logfile); <> };
ok($log =~ /Streaming\(type: REDISTRIBUTE\).*actual time.*\n.*Spawn on.*\n\s*->  CTE Scan/,
	'and log their streams, with the producers');

done_testing();
