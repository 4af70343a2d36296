# Large values and many streams work; too few connections or files are named.
use v5.32;
use warnings;

use DistJoin::Cluster;
use Test::More;

my $cluster = DistJoin::Cluster->new(
	datanodes => 2,
	settings => {
		'dist_join.force' => 'on',
		'dist_join.enable_broadcast' => 'off',
		max_files_per_process => 64
	});
my ($cn, $dn1, $dn2) = $cluster->nodes;

# Row 1 is on dn1, and row 3 on dn2.
$cn->safe_psql(
	q{CREATE TABLE a (id int, ref int, big text);
	  INSERT INTO a VALUES (1, 3), (3, 1);
	  SELECT dist_join.distribute('a', 'id');});
my $join = 'SELECT count(*) FROM a x JOIN a y ON x.id = y.ref';

$dn1->safe_psql(q{UPDATE a SET big = repeat('0123456789', 10 * 1024 * 1024)});
my $carry = 'SELECT y.big FROM a x JOIN a y ON x.id = y.ref WHERE y.id > 0';
like($cn->safe_psql("EXPLAIN VERBOSE $carry"), qr/REDISTRIBUTE.*\n *Output: [^\n]*big/, 'a plan that streams a value');
is( $cn->safe_psql(
		"WITH carried AS MATERIALIZED ($carry)
		 SELECT bool_and(big = repeat('0123456789', 10 * 1024 * 1024)) FROM carried"),
	't', 'carries 100 MB to another datanode and on to the coordinator');

my $many = 'SELECT count(*) FROM (' . join(' UNION ALL ', ('SELECT x.id FROM a x JOIN a y ON x.id = y.ref') x 70) . ') u';
cmp_ok(scalar(() = $cn->safe_psql("EXPLAIN $many") =~ /REDISTRIBUTE/g), '>=', 70, 'a plan with more streams than the view shows');
is($cn->safe_psql($many), 140, 'runs');

# A session takes as many connections on each datanode as there are datanodes.
$dn2->append_conf('postgresql.conf', "max_connections = 3\nsuperuser_reserved_connections = 0");
$dn2->restart;
my ($first, $second, $third) = map { $cn->background_psql } 1 .. 3;
$first->query_safe($join);
like(($second->query($join))[1], qr/link to datanode "dn2".*too many clients.*HINT: .*"max_connections"/s, 'no connection for a link');
$second->query_safe('SELECT count(*) FROM a');
like(($third->query($join))[1], qr/"dn2".*too many clients.*HINT: .*"max_connections"/s, 'no connection for a session');
$_->quit for $first, $third;
$dn2->append_conf('postgresql.conf', 'max_connections = 20');
$dn2->restart;
is($second->query_safe($join), 2, 'raising the setting helps');
$second->quit;

# Each change of the links' passwords replaces a session's links.
my $session = $cn->background_psql;
my $errors = '';
for (1 .. 30)
{
	$session->query_safe('SELECT dist_join.refresh_links()');
	$errors .= ($session->query($join))[1];
}
is($errors, '', 'links that have been replaced give back their files');
$session->quit;

# Other connections use up the files that a backend may spend on them.
$cn->safe_psql('CREATE TABLE here AS SELECT id FROM a');
my $spares = join '', map {
	"CREATE SERVER s$_ FOREIGN DATA WRAPPER postgres_fdw
	     OPTIONS (host '127.0.0.1', port '${\ $dn1->port}', dbname 'app');
	 CREATE USER MAPPING FOR postgres SERVER s$_;
	 CREATE FOREIGN TABLE f$_ (id int) SERVER s$_ OPTIONS (table_name 'a');"
} 1 .. 25;
$cn->safe_psql($spares);
$session = $cn->background_psql;
$session->query_safe($join);
my $opened = 0;
$opened++ while $opened < 25 && !($session->query("TABLE f${\ ($opened + 1)}"))[1];

# Give them back one by one, until there are enough for the coordinator's links.
my $local_join = "$join JOIN here ON here.id = x.id JOIN a z ON z.ref = here.id";
my $last_errors;
while (($errors = ($session->query($local_join))[1]) && $opened > 0)
{
	$last_errors = $errors;
	$session->query_safe("SELECT postgres_fdw_disconnect('s${\ $opened--}')");
}
like($last_errors, qr/too many open files for a connection to datanode.*HINT: .*"max_files_per_process"/s, 'no file for a link');
is($errors, '', 'and the join works once there is one');
$session->quit;

done_testing();
