# dist_join_dump and dist_join_restore, and dumps that would leave out rows.
use v5.32;
use warnings;
use experimental 'signatures';

use DistJoin::Bank qw(open_bank during_transfers audit);
use File::Basename qw(dirname);
use Test::More;

my $cluster = open_bank(spares => 1);
my ($cn, $dn1, $dn2, $plain) = $cluster->nodes;
my $backup = $cluster->dir . '/back up';
my $create = '\i ' . dirname(__FILE__) . '/dump.sql';

sub succeeds ($program, @arguments)
{
	my ($status, $output, $errors) = $cluster->run_program($program, @arguments);
	die "$program failed: $errors" if $status;
	return $output;
}

sub fails_with ($message, $name, @command)
{
	my ($status, undef, $errors) = $cluster->run_program(@command);
	return like($status ? $errors : 'success', $message, $name);
}

# The lines of a dump, in an order that does not depend on where the rows are.
sub lines ($script)
{
	return [ sort grep { !/^\\(un)?restrict / } split /\n/, $script ];
}

my @not_the_bank = map { "--exclude-table=$_" } qw(accounts counters fees* taxes* by_hand);
sub contents ($database)
{
	return lines(succeeds('pg_dump', '-d', $plain->connstr(dbname => $database), @not_the_bank));
}

$plain->append_conf('postgresql.conf', "shared_preload_libraries = ''");
$plain->restart;

$cn->safe_psql(
	qq{CREATE ROLE keeper; CREATE ROLE reader LOGIN PASSWORD 'secret';
	  ALTER USER MAPPING FOR postgres SERVER dn1 OPTIONS (ADD password 'secret');
	  $create});
my $provide = q{SELECT dist_join.run_on_datanodes($$CREATE TYPE public.mood AS ENUM ('sad', 'fine', 'glad')$$);};
$cn->safe_psql(
	$provide . q{
	SELECT dist_join.distribute(oid) FROM pg_class WHERE relname LIKE 'odd%' AND relkind = 'r';
	SELECT dist_join.distribute('people'), dist_join.distribute('moods', 'mood'),
		dist_join.distribute('visits'), dist_join.replicate('regions'), dist_join.grant_access('reader');
	SELECT dist_join.run_on_datanodes('CREATE TABLE public.loose AS SELECT 7 AS n');
	CREATE FOREIGN TABLE by_hand (n int) SERVER dn2 OPTIONS (table_name 'loose')});

during_transfers($cluster, sub { succeeds('dist_join_dump', $cn->connstr, $backup) });

my $everything = succeeds('pg_restore', '--file=-', $backup)
  . do { local ($/, @ARGV) = (undef, "$backup/roles.sql"); <> };
is(join(' ', $everything =~ /secret|PASSWORD|dist_join|SERVER/g), '', 'a backup has no password and no datanode');

# Onto a plain server, beside a database that has never been distributed.
$plain->safe_psql('CREATE DATABASE failed; CREATE DATABASE twin');
fails_with(qr/role "keeper" does not exist/, 'a restore that fails says so',
	'dist_join_restore', $plain->connstr(dbname => 'failed'), $backup);
succeeds('psql', '-X', '-d', $plain->connstr, '-f', "$backup/roles.sql");
$plain->safe_psql("CREATE EXTENSION postgres_fdw;\n$create", dbname => 'twin');

succeeds('dist_join_restore', $plain->connstr, $backup);
is(audit($plain), '200|t|t', 'a plain server has all of each transfer or none');
is_deeply(contents('app'), contents('twin'), 'and all that the tables had before they were distributed');
is($plain->safe_psql('TABLE by_hand'), 7, 'a foreign table on a datanode has become a table');

# Onto three datanodes.
my %larger = (dbname => 'larger');
$cn->safe_psql('CREATE DATABASE larger');
$cn->safe_psql('CREATE EXTENSION dist_join CASCADE', %larger);
for ([ $dn1, 'x' ], [ $dn2, 'y' ], [ $dn1, 'z' ])
{
	my ($node, $name) = @$_;
	$node->safe_psql("CREATE DATABASE $name");
	$cn->safe_psql("SELECT dist_join.add_datanode('$name', '${\ $node->connstr(dbname => $name)}')", %larger);
}
$cn->safe_psql($provide, %larger);
succeeds('dist_join_restore', $cn->connstr(%larger), $backup, '--jobs=2');
is(audit($cn, %larger), '200|t|t', 'so has a larger cluster');

my $places = 'SELECT table_name, placement, key FROM dist_join.tables ORDER BY table_name::text';
is($cn->safe_psql($places, %larger), $cn->safe_psql($places), 'its tables are placed as they were');
is($cn->safe_psql('SELECT DISTINCT datanodes FROM dist_join.tables', %larger), 3, 'on all datanodes');
is($cn->safe_psql('SELECT * FROM dist_join.check()', %larger), '', 'it is sound');
is($cn->safe_psql('SELECT count(id), (SELECT count(*) FROM visits) FROM people', %larger, user => 'reader'),
	'100|200', 'roles have their access');
is($cn->safe_psql('SELECT sum(count) FROM days', %larger), 200, 'a materialized view is filled');
like(($cn->psql(q{INSERT INTO visits VALUES (9, 9, 'home')}, %larger))[2],
	qr/duplicate key/, 'the shards have their keys');
like(($cn->psql(q{INSERT INTO visits VALUES (999, 9, 'home')}, %larger))[2],
	qr/violates foreign key/, 'and foreign keys hold');

succeeds('dist_join_dump', $cn->connstr(%larger), "$backup 2");
$plain->safe_psql('CREATE DATABASE again');
succeeds('pg_restore', '-d', $plain->connstr(dbname => 'again'), "$backup 2");
is_deeply(contents('again'), contents('twin'), 'nothing is lost on the way, and pg_restore alone can do');

succeeds('dist_join_dump', $cn->connstr, "$backup 3", '--table=accounts', '--inserts');
$cn->safe_psql('CREATE DATABASE part');
succeeds('dist_join_restore', $cn->connstr(dbname => 'part'), "$backup 3");
is($cn->safe_psql('SELECT count(*) FROM accounts', dbname => 'part'), 2, 'pg_dump may select tables');

# pg_dump itself.
my @dump = ('pg_dump', '-d', $cn->connstr);
my $lacks = qr/lacks the rows of its distributed tables/;
for my $options (
	[], [qw(-t people)], [qw(-a -t visits_home)], [qw(-n public)], [qw(-N dist_join)], [qw(-e plpgsql)],
	$cn->safe_psql('SHOW server_version_num') >= 170000 ? [qw(--exclude-extension dist_join)] : ())
{
	fails_with($lacks, "pg_dump @$options says what it would lack", @dump, @$options);
}
fails_with($lacks, 'and so does pg_dumpall', 'pg_dumpall', '-d', $cn->connstr);
for my $options ([qw(-s)], [qw(-s -t people)], [qw(-t offices)], [qw(-t regions)], [qw(-t names)])
{
	my ($status, undef, $errors) = $cluster->run_program(@dump, @$options);
	is("$status$errors", 0, "pg_dump @$options lacks nothing");
}
{
	local $ENV{PGOPTIONS} = '-c dist_join.dump_without_shards=on';
	like(succeeds(@dump, qw(-t people)), qr/PARTITION BY HASH/, 'it can be told to do without the rows');
}

# Backups that fail.
my @backup = ('dist_join_dump', $cn->connstr, "$backup 4");
fails_with(qr/File exists|is not empty/, 'a backup is not overwritten', 'dist_join_dump', $cn->connstr, $backup);
fails_with(qr/only one transaction/, 'nor taken in parallel', @backup, '--jobs=2');
fails_with(qr/give options in PGOPTIONS/, 'nor without its setting',
	'dist_join_dump', $cn->connstr(options => '-cjit=off'), "$backup 4");
fails_with(qr/permission denied/, 'nor by an ordinary role',
	'dist_join_dump', $cn->connstr(user => 'reader'), "$backup 4");
fails_with(qr/no datanodes/, 'nor of a datanode', 'dist_join_dump', $dn1->connstr, "$backup 4");
$dn2->stop;
fails_with(qr/could not connect to datanode "dn2"/, 'nor without a datanode', @backup);
fails_with(qr/not a complete backup/, 'what it leaves is not restored',
	'dist_join_restore', $plain->connstr(dbname => 'failed'), "$backup 4");

done_testing();
