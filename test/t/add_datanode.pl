# add_datanode() takes only nodes that fit, and keeps their passwords to itself.
use v5.32;
use warnings;
use experimental 'signatures';

use DistJoin::Cluster;
use Test::More;

my $cluster = DistJoin::Cluster->new(
	datanodes => 0,
	spares => 2,
	settings => { log_statement => 'all' });
my ($cn, $dn1, $dn2) = $cluster->nodes;

sub slurp ($path)
{
	open my $file, '<', $path or die "could not open $path: $!";
	my $content = do { local $/ = undef; <$file> };
	close $file;
	return $content;
}

sub refused ($arguments, $message, $name)
{
	my (undef, undef, $errors) =
	  $cn->psql("SELECT dist_join.add_datanode($arguments)");
	return like($errors, $message, $name);
}

sub as_new ($node, %keywords)
{
	return sprintf "'new', '%s'", $node->connstr(%keywords);
}

$dn1->safe_psql(
	q{
	CREATE DATABASE latin TEMPLATE template0 ENCODING LATIN1;
	CREATE DATABASE icu TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'sv';
	CREATE DATABASE second;
	CREATE ROLE ordinary LOGIN});

refused("NULL", qr/needs a name/, 'no name');
refused("'new'", qr/server "new" does not exist/, 'nothing to adopt');
refused("'new', 'nonsense'", qr/invalid connection string/, 'a bad string');
refused(as_new($cn), qr/is the coordinator itself/, 'the coordinator');
refused(
	as_new($dn1, dbname => 'latin'),
	qr/another encoding.*has LATIN1, and the coordinator has UTF8/s,
	'another encoding');
refused(as_new($dn1, dbname => 'icu'), qr/another collation/, 'another collation');
refused(as_new($dn1, user => 'ordinary'), qr/is not a superuser/, 'an ordinary user');

$dn2->stop;
refused(as_new($dn2), qr/could not connect to datanode "new"/, 'a stopped node');
$dn2->append_conf('postgresql.auto.conf', "shared_preload_libraries = ''");
$dn2->start;
refused(as_new($dn2), qr/not preloaded on datanode "new"/, 'no preloaded library');
is($cn->safe_psql('SELECT count(*) FROM pg_foreign_server'), 0, 'nothing is left of them');

# From here on, every role but the tests' own needs a password on dn2.
my $password = q{it's \ secret};
$dn2->safe_psql("SET log_statement = none; CREATE ROLE admin SUPERUSER LOGIN PASSWORD \$\$$password\$\$");
$dn2->append_conf('postgresql.auto.conf', "shared_preload_libraries = 'dist_join'");
unlink $dn2->data_dir . '/pg_hba.conf';
$dn2->append_conf('pg_hba.conf',
	"host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256");
$dn2->restart;

my $secret = $password =~ s/(['\\])/\\$1/gr;
$cn->safe_psql(
	sprintf q{
	SET log_statement = none;
	CREATE TABLE secret AS SELECT $$%s$$ AS conninfo;
	RESET log_statement;
	SELECT dist_join.add_datanode('dn2', conninfo) FROM secret},
	$dn2->connstr(user => 'admin', password => "'$secret'"));

# Two databases of one server, in one transaction; one of them is adopted.
my $port = $dn1->port;
$cn->safe_psql(
	qq{
	BEGIN;
	SELECT dist_join.add_datanode('dn1', '@{[ $dn1->connstr ]}');
	CREATE SERVER own FOREIGN DATA WRAPPER postgres_fdw
		OPTIONS (host '127.0.0.1', port '$port', dbname 'second', fetch_size '7');
	CREATE USER MAPPING FOR postgres SERVER own OPTIONS (user 'postgres');
	SELECT dist_join.add_datanode('own');
	COMMIT});
like($cn->safe_psql("SELECT srvoptions FROM pg_foreign_server WHERE srvname = 'own'"),
	qr/fetch_size=7}$/, 'an adopted server keeps its options');
refused(as_new($dn1), qr/same database as datanode "dn1"/, 'a node twice');
refused("'dn1'", qr/datanode "dn1" already exists/, 'a name twice');

my $join = 'SET dist_join.force = on; SELECT count(*) FROM t a JOIN t b ON a.n = b.id';
$cn->safe_psql(
	q{
	CREATE ROLE reader LOGIN;
	CREATE TABLE t AS SELECT g AS id, g + 1 AS n FROM generate_series(1, 100) g;
	GRANT SELECT ON t TO reader;
	SELECT dist_join.distribute('t'), dist_join.grant_access('reader')});
like($cn->safe_psql($join =~ s/SELECT/EXPLAIN SELECT/r, user => 'reader'),
	qr/Streaming\(type/, 'the datanodes exchange rows');
is($cn->safe_psql($join, user => 'reader'), 99, 'with passwords on the links and for the role');

my $read_passwords = q{
	SELECT value FROM dist_join.link_catalog, dist_join_internal.parse_conninfo(conninfo) WHERE keyword = 'password'
	UNION
	SELECT option_value FROM pg_user_mapping, pg_options_to_table(umoptions) WHERE option_name = 'password'};
my @passwords = split /\n/, $cn->safe_psql($read_passwords);
$cn->safe_psql('SELECT dist_join.refresh_links()');
is($cn->safe_psql($join), 99, 'refreshed links work');

my %passwords = map { $_ => 1 } @passwords, split /\n/, $cn->safe_psql($read_passwords);
my $logs = join '', map { slurp($_->logfile) } $cluster->nodes;
is(keys %passwords, 10, "there are the administrator's password, the role's and twice the links'");
is_deeply([ grep { index($logs, $_) >= 0 } $secret, keys %passwords ], [], 'no log has any of them');

# A datanode that is down.
$dn2->stop;
is( $cn->safe_psql('SELECT name, reachable FROM dist_join.datanodes'),
	"dn2|f\ndn1|t\nown|t",
	'the view shows a stopped node');
is($cn->safe_psql('SELECT problem, datanode FROM dist_join.check()'),
	'unreachable datanode|dn2', 'so does check()');
is($cn->safe_psql('SELECT rows FROM dist_join.tables'), '', 'its tables have no row count');
$cn->psql('ALTER TABLE t ADD extra int');
$dn2->start;
is($cn->safe_psql('SELECT count(*) FROM dist_join.check()'), 0, 'DDL meanwhile has changed nothing');

$cn->safe_psql("SELECT dist_join.remove_datanode('own'), dist_join.remove_datanode('dn2')");
is($cn->safe_psql('SELECT srvname FROM pg_foreign_server ORDER BY 1'),
	"dn1\nown", 'removal drops only the servers that were created for us');
is($dn2->safe_psql("SELECT count(*) FROM pg_roles WHERE rolname LIKE 'dist_join%'"),
	0, 'and our roles');

done_testing();
