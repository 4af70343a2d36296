# The recipe of docs/backup.md, and what a copy of the coordinator may do.
use v5.32;
use warnings;
use experimental 'signatures';

use DistJoin::Cluster;
use IPC::Run qw(run);
use Test::More;

my $cluster = DistJoin::Cluster->new(datanodes => 2, spares => 3);
my @nodes = $cluster->nodes;
my @original = @nodes[ 0 .. 2 ];
my @restored = @nodes[ 3 .. 5 ];
my ($cn, $clone) = ($original[0], $restored[0]);

my $mood = "CREATE TYPE mood AS ENUM ('a', 'b', 'c', 'd', 'e', 'f', 'g', 'h')";
$cn->safe_psql(
	qq{
	$mood;
	SELECT dist_join.run_on_datanodes(\$\$$mood\$\$);
	CREATE ROLE reader LOGIN;
	CREATE TABLE t (id serial PRIMARY KEY, m mood, day int);
	CREATE INDEX ON t (day);
	CREATE TABLE by_mood (LIKE t) PARTITION BY RANGE (day);
	CREATE TABLE by_mood_0 PARTITION OF by_mood FOR VALUES FROM (0) TO (10);
	CREATE TABLE r (id int PRIMARY KEY);
	INSERT INTO t (m, day) SELECT (enum_range(NULL::mood))[1 + g % 8], g % 10 FROM generate_series(1, 400) g;
	INSERT INTO by_mood TABLE t;
	INSERT INTO r SELECT generate_series(1, 5);
	ALTER TABLE by_mood ADD FOREIGN KEY (id) REFERENCES t;
	ALTER TABLE r ADD FOREIGN KEY (id) REFERENCES t;
	GRANT SELECT ON t, by_mood, r TO reader;
	SELECT dist_join.distribute('t'), dist_join.distribute('by_mood', 'm'), dist_join.replicate('r'),
		dist_join.grant_access('reader')});
my $report = q{
	SET dist_join.force = on;
	SELECT count(*), sum(t.id) FROM t JOIN by_mood b USING (m) JOIN r ON r.id = b.day
	WHERE m IN ('a', 'b', 'c', 'd')};
my $answer = $cn->safe_psql($report);

like(($cluster->run_client('pg_dump', $cn))[1], qr/lacks the rows of its distributed tables/,
	'a plain dump of the coordinator is refused');
is(($cluster->run_client('pg_dump', $cn, '--schema-only'))[1], '', 'but not one of its schema');

# Dump every node while writers are kept out.
my $lock = $cn->background_psql;
$lock->query_safe(
	q{BEGIN; SELECT format('LOCK %s IN SHARE MODE', table_name) FROM dist_join.tables \gexec});
my @dumps = do {
	local $ENV{PGOPTIONS} = '-c dist_join.dump_without_shards=on';
	map { ($cluster->run_client('pg_dumpall', $_))[0] } @original;
};
$lock->query_safe('COMMIT');
$lock->quit;

for my $i (0 .. 2)
{
	$restored[$i]->safe_psql('DROP DATABASE app', dbname => 'postgres');
	$restored[$i]->safe_psql($dumps[$i] =~ s/^CREATE ROLE postgres;$//mr, dbname => 'postgres');
}

# Its servers still lead to the original's datanodes.
sub cannot_write ($node, $name, %keywords)
{
	for my $sql (
		'INSERT INTO t (day) VALUES (1)',
		'UPDATE t SET day = 1',
		'WITH gone AS (DELETE FROM dist_join_shards.t_dn1) SELECT',
		'COPY t FROM STDIN',
		'TRUNCATE t CASCADE',
		"SELECT dist_join.undistribute('t')",
		"SELECT dist_join.run_on_datanodes('DROP TABLE t')")
	{
		like(($node->psql($sql, %keywords))[2],
			qr/has not claimed its datanodes/, "$name cannot $sql");
	}
	is($node->safe_psql('SELECT problem FROM dist_join.check()', %keywords),
		'unclaimed datanodes', "$name says so");
	return;
}
cannot_write($clone, 'a restored dump');

$cn->safe_psql('CREATE DATABASE twin TEMPLATE app', dbname => 'postgres');
cannot_write($cn, 'a copied database', dbname => 'twin');
like(
	(   $cn->psql(
			q{CREATE FOREIGN TABLE by_hand (id int) SERVER dn1 OPTIONS (table_name 't'); DELETE FROM by_hand},
			dbname => 'twin'))[2],
	qr/has not claimed its datanodes/,
	'nor can it through a foreign table of its own');
$cn->safe_psql('DELETE FROM r; ALTER TABLE t DROP day; DROP TABLE by_mood', dbname => 'twin');
is($cn->safe_psql($report), $answer, 'what it does to itself leaves the original alone');

sub point_at (@datanodes)
{
	return $clone->safe_psql(
		sprintf "ALTER SERVER dn1 OPTIONS (SET port '%d'); ALTER SERVER dn2 OPTIONS (SET port '%d')",
		map { $_->port } @datanodes);
}
point_at(@restored[ 2, 1 ]);
like(($clone->psql('SELECT dist_join.claim_datanodes()'))[2],
	qr/"dn1" does not lead to that datanode/, 'datanodes that are mixed up are not claimed');
point_at(@restored[ 1, 2 ]);
$clone->safe_psql('SELECT dist_join.claim_datanodes(); ANALYZE');

is($clone->safe_psql($report, user => 'reader'), $answer, 'the restored cluster has the same rows');
is($clone->safe_psql('SELECT * FROM dist_join.check()'), '', 'and is sound');
like(($clone->psql($_))[2], qr/violates foreign key/, "its keys hold against $_")
  for 'DELETE FROM t WHERE id = 9', q{INSERT INTO by_mood VALUES (999, 'a', 1)}, 'INSERT INTO r VALUES (999)';
is( $clone->safe_psql(
		q{
		INSERT INTO t (id) VALUES (1) ON CONFLICT (id) DO UPDATE SET day = 99;
		INSERT INTO t (day) VALUES (99);
		DELETE FROM r;
		SELECT id FROM t WHERE day = 99 ORDER BY id}),
	"1\n401",
	'it can be written to');
is($cn->safe_psql($report), $answer, 'without harm to the original');
is($cn->safe_psql('SELECT * FROM dist_join.check()'), '', 'which is sound too');

# A copy of the schema alone has the foreign tables, and knows of no datanodes.
$cn->safe_psql('CREATE DATABASE shell', dbname => 'postgres');
$cn->safe_psql(($cluster->run_client('pg_dump', $cn, '--schema-only'))[0], dbname => 'shell');
for my $sql (
	'TRUNCATE t CASCADE', 'DELETE FROM by_mood', 'UPDATE t SET day = random()',
	'INSERT INTO t (day) VALUES (1)', "COPY t (day) FROM STDIN;\n1\n\\.\n")
{
	like(($cn->psql($sql, dbname => 'shell'))[2],
		qr/is not a datanode of this database/, 'a copy of the schema cannot ' . $sql =~ s/;.*//sr);
}
like(($cn->psql("BEGIN; SELECT dist_join.add_datanode('dn1'); ROLLBACK", dbname => 'shell'))[2],
	qr/WARNING: .*has shards that this database did not distribute/, 'and is warned before it can');
$cn->safe_psql('DROP TABLE t, by_mood CASCADE; TRUNCATE r', dbname => 'shell');
is($cn->safe_psql($report), $answer, 'the original keeps its rows');

# Parallel jobs restore the keys and indexes of one table's partitions at once.
$cn->safe_psql(
	q{
	CREATE TABLE events (id int, day int, note text, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
	CREATE INDEX ON events (note);
	SELECT format('CREATE TABLE events_%s PARTITION OF events FOR VALUES FROM (%1$s) TO (%s)', i, i + 1)
	FROM generate_series(1, 12) i \gexec
	INSERT INTO events SELECT i, i FROM generate_series(1, 12) i;
	SELECT dist_join.distribute('events')});
my $archive = $cluster->dir . '/coordinator.dump';
{
	local $ENV{PGOPTIONS} = '-c dist_join.dump_without_shards=on';
	$cluster->run_client('pg_dump', $cn, '--format=custom', "--file=$archive");
}
$cn->safe_psql('CREATE DATABASE jobs', dbname => 'postgres');
is(($cluster->run_client('pg_restore', $cn, '-d', $cn->connstr(dbname => 'jobs'), '--jobs=4', $archive))[1],
	'', 'a parallel restore has no errors');
my $keys = q{SELECT count(*) FROM pg_index WHERE indrelid::regclass::text LIKE 'events%'};
is($cn->safe_psql($keys, dbname => 'jobs'), 26, 'and has every key and index');

# A copy of the data directory, in the place of the original.
$cn->stop;
my $directory = $cn->data_dir;
run([ 'cp', '-a', $directory, "$directory.copy" ]) or die 'could not copy the coordinator';
rename $directory, "$directory.original" or die $!;
rename "$directory.copy", $directory or die $!;
$cn->start;
cannot_write($cn, 'a copied data directory');
$cn->safe_psql('SELECT dist_join.claim_datanodes()');
$cn->restart;
is($cn->safe_psql('INSERT INTO t (day) VALUES (1) RETURNING id'), 401, 'a claim outlasts a restart');

done_testing();
