# A cluster that release 1.0 has filled comes along, by each way that users take.
use v5.32;
use warnings;
use experimental 'signatures';

use DistJoin::Cluster;
use File::Temp qw(tempdir);
use IPC::Run qw(run);
use Test::More;

my $release = '32e7794';
my $repository = $ENV{SOURCE_REPOSITORY} // '.';
my $pg_config = $ENV{ORIGINAL_PG_CONFIG} // $ENV{PG_CONFIG} // 'pg_config';

sub command (@command)
{
	run(\@command, '>', \my $output, '2>', \my $errors) or die "@command failed";
	chomp $output;
	return $output;
}

plan skip_all => 'the history of the project is not at hand'
  unless eval { command('git', '-C', $repository, 'cat-file', '-e', $release); 1 };

# Build 1.0, and install it in a copy of PostgreSQL.
my $scratch = tempdir('dist_join.XXXXXX', TMPDIR => 1, CLEANUP => 1);
chmod 0755, $scratch;
command('git', '-C', $repository, 'archive', '--prefix=old/', "--output=$scratch/old.tar", $release);
command('tar', '-xf', "$scratch/old.tar", '-C', $scratch);
local $ENV{USE_INSTALLED} = 1;
local $ENV{PG_CONFIG} = command('env', "PG_CONFIG=$pg_config", 'MAKEFLAGS=-j2',
	"$scratch/old/test/cluster", 'install', "$scratch/root");

# pg_upgrade insists on this one too.
command('cp', command($pg_config, '--bindir') . '/vacuumdb', command($ENV{PG_CONFIG}, '--bindir'));
ok(run([ 'cmp', "$scratch/old/sql/dist_join--1.0.sql", 'sql/dist_join--1.0.sql' ]),
	'the script of 1.0 is the one that was released');

my $cluster = DistJoin::Cluster->new(datanodes => 2, spares => 3);
my @nodes = ($cluster->nodes)[ 0 .. 2 ];
my @spares = ($cluster->nodes)[ 3 .. 5 ];
my ($cn, $dn1, $dn2) = @nodes;

my $objects = q{
	CREATE TYPE state AS ENUM ('new');
	CREATE FUNCTION is_filled(text) RETURNS bool IMMUTABLE RETURN $1 <> '';
	CREATE FUNCTION spare() RETURNS int IMMUTABLE RETURN 1};
my $fill = qq{$objects; SELECT dist_join.run_on_datanodes(\$\$$objects\$\$);} . q{
	CREATE TABLE t (id serial PRIMARY KEY, day int, note text CHECK (is_filled(note)), state state);
	CREATE TABLE parts (id int, day int, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
	CREATE TABLE parts_0 PARTITION OF parts FOR VALUES FROM (0) TO (5);
	CREATE TABLE parts_rest PARTITION OF parts DEFAULT;
	CREATE TABLE r (day int PRIMARY KEY, name text);
	CREATE TABLE spoilt (n int);
	ALTER TABLE t REPLICA IDENTITY FULL, OWNER TO owner;
	INSERT INTO t (day, note) SELECT g % 10, 'n' || g FROM generate_series(1, 400) g;
	ALTER TABLE t ADD CHECK (day > 0) NOT VALID;
	INSERT INTO parts SELECT id, day FROM t;
	INSERT INTO r SELECT g, 'day ' || g FROM generate_series(0, 9) g;
	INSERT INTO spoilt VALUES (1);
	GRANT SELECT ON parts, r, spoilt TO owner;
	SELECT dist_join.distribute('t'), dist_join.distribute('parts'), dist_join.replicate('r'),
		dist_join.replicate('spoilt');
	CREATE VIEW sizes AS SELECT table_name, rows FROM dist_join.tables;
	CREATE VIEW problems AS SELECT problem, table_name FROM dist_join.check();
	GRANT EXECUTE ON FUNCTION dist_join.check() TO owner;};
my $report = q{
	SET dist_join.force = on;
	SELECT count(*), sum(t.id * n), max(name || note)
	FROM t JOIN parts p ON p.id = t.id + 1 JOIN r ON r.day = p.day, spoilt};
my $use = q{
	BEGIN;
	INSERT INTO t (day) VALUES (1);
	ALTER TABLE t ADD more int DEFAULT 1;
	ALTER FUNCTION is_filled COST 7;
	CREATE TABLE parts_20 PARTITION OF parts FOR VALUES FROM (20) TO (30);
	UPDATE r SET name = name;
	DELETE FROM t WHERE note IS NULL;
	COMMIT;
	ANALYZE t};

# Database app is updated in place, and database later after pg_upgrade.
$cn->safe_psql("CREATE ROLE owner LOGIN; $fill");
$_->safe_psql('CREATE DATABASE later') for @nodes;
$cn->safe_psql(
	sprintf(
		q{CREATE EXTENSION dist_join CASCADE;
		  SELECT dist_join.add_datanode('dn1', '%s'), dist_join.add_datanode('dn2', '%s'); %s},
		(map { $_->connstr(dbname => 'later') } $dn1, $dn2), $fill),
	dbname => 'later');
my $answer = $cn->safe_psql($report);
my @dumps = do {
	local $ENV{PGOPTIONS} = '-c dist_join.dump_without_shards=on';
	map { ($cluster->run_client('pg_dumpall', $_, '--exclude-database=later'))[0] } @nodes;
};
$dn2->safe_psql('UPDATE spoilt SET n = 2');

my $version = q{SELECT extversion FROM pg_extension WHERE extname = 'dist_join'};
my $update = 'ALTER EXTENSION dist_join UPDATE';
my $row_versions = q{SELECT dist_join.run_on_datanodes(
	'SELECT sum(xmin::text::int8), max(ctid) FROM (SELECT xmin, ctid FROM t UNION ALL SELECT xmin, ctid FROM r) s')};
my $rows_before = $cn->safe_psql($row_versions);

sub versions (%keywords)
{
	return join ' ', map { $_->safe_psql($version, %keywords) } @nodes;
}

sub fails ($node, $sql, $error, $name)
{
	return like(($node->psql($sql))[2], $error, $name);
}

sub works ($node, $name, %keywords)
{
	is($node->safe_psql($report, %keywords, user => 'owner'), $answer, "$name: the rows are the same");
	is($node->safe_psql('SELECT count(*) FROM t WHERE day = 0', %keywords), 40, "$name: none is hidden");
	is(($node->psql($use, %keywords))[2] =~ s/^WARNING: +skipped scanning.*\n?//mgr, '', "$name: tables can be changed");
	is($node->safe_psql('TABLE problems', %keywords), '', "$name: nothing is wrong");
	is($node->safe_psql("SELECT rows FROM sizes WHERE table_name = 't'::regclass", %keywords),
		400, "$name: a user's views work");
	return;
}

# Each step on the way says what comes next.
command('make', '-s', 'install', "PG_CONFIG=$pg_config", "DESTDIR=$scratch/root");
fails($cn, $update, qr/not running release 1.1.*HINT: +Restart/s, 'a server must be restarted first');
$cn->restart;
fails($cn, $update, qr/"dn\d" is not running release 1.1.*restart/s, 'so must the datanodes');
is($cn->safe_psql($report), $answer, 'meanwhile, tables can be read');
$_->restart for $dn1, $dn2;
is(versions(), '1.0 1.0 1.0', 'a failed update has changed nothing');

is($cn->safe_psql($report), $answer, 'until the update, tables can be read');
fails($cn, $_, qr/has version 1.0 of dist_join.*HINT: +Run $update/s, "and this says what to run: $_")
  for 'DELETE FROM t', 'DELETE FROM r', 'ALTER TABLE t ADD x int', 'TRUNCATE t', 'ANALYZE t',
  q{SELECT dist_join.undistribute('t')};

$cn->safe_psql("BEGIN; $update; ROLLBACK");
$cn->safe_psql("BEGIN; CREATE ROLE deputy SUPERUSER; SET ROLE deputy; $update; ROLLBACK");
is(versions(), '1.0 1.0 1.0', 'an update that is rolled back is so everywhere');

my $session = $cn->background_psql;
$session->query_safe($report);
fails($cn, $update, qr/^WARNING: +the copy of table public.spoilt on datanode "dn2" has diverged[^\n]*\nHINT[^\n]*$/,
	'the update finds a copy that is wrong');
is(versions(), '1.1 1.1 1.1', 'it reaches every node');
is($cn->safe_psql($row_versions), $rows_before, 'and moves no row');
is($cn->safe_psql('SELECT DISTINCT fdwname FROM pg_foreign_server JOIN pg_foreign_data_wrapper w ON w.oid = srvfdw'),
	'dist_join', 'the servers have changed their wrapper');
is($session->query_safe("$report; UPDATE r SET name = name"), $answer, 'a session goes on, without that copy');
$session->quit;
$cn->safe_psql(q{SELECT dist_join.replicate('spoilt')});
is($dn1->safe_psql(q{SELECT string_agg(relreplident::text, '') FROM pg_class WHERE relname IN ('t', 'r')}),
	'ff', 'shards and copies have gained their replica identities');
$cn->safe_psql(q{ALTER TYPE state ADD VALUE 'old'; CREATE OR REPLACE FUNCTION spare() RETURNS int IMMUTABLE RETURN 2});
is($dn1->safe_psql('SELECT enum_range(NULL::state), spare()'), '{new,old}|2', 'objects that were made by hand follow DDL');
works($cn, 'updated');
like(($cluster->run_client('pg_dump', $cn, '--schema-only'))[0],
	qr/GRANT ALL ON FUNCTION dist_join."check"\(\) TO owner/, "a user's grant stays, and is dumped");

# Everything that belongs to the extension, but for the anchors of datanodes.
my $members = q{
	SET search_path = pg_catalog;
	SELECT pg_describe_object(classid, objid, 0), CASE classid
		WHEN 'pg_proc'::regclass THEN (
			SELECT concat(CASE WHEN prokind <> 'a' THEN pg_get_functiondef(oid) END,
				aggtransfn, aggfinalfn, aggcombinefn, has_function_privilege('public', oid, 'EXECUTE'))
			FROM pg_proc LEFT JOIN pg_aggregate ON aggfnoid = oid WHERE oid = objid)
		WHEN 'pg_namespace'::regclass THEN (SELECT nspacl::text FROM pg_namespace WHERE oid = objid)
		WHEN 'pg_type'::regclass THEN (
			SELECT string_agg(concat_ws(' ', attname, atttypid::regtype, attnotnull), ', ' ORDER BY attnum)
			FROM pg_type t JOIN pg_attribute ON attrelid = typrelid WHERE t.oid = objid AND attnum > 0)
		WHEN 'pg_class'::regclass THEN (
			SELECT concat_ws(' ', relacl, relreplident, relrowsecurity, pg_get_viewdef(c.oid),
				extcondition[array_position(extconfig, c.oid)],
				(SELECT string_agg(concat_ws(' ', attname, atttypid::regtype, attnotnull), ', ' ORDER BY attnum)
				 FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0),
				(SELECT string_agg(pg_get_triggerdef(oid) || tgenabled::text, ', ') FROM pg_trigger WHERE tgrelid = c.oid),
				(SELECT string_agg(pg_get_indexdef(indexrelid), ', ' ORDER BY indexrelid) FROM pg_index WHERE indrelid = c.oid))
			FROM pg_class c WHERE c.oid = objid) END
	FROM pg_depend JOIN pg_extension e ON e.oid = refobjid AND deptype = 'e'
	WHERE extname = 'dist_join' AND pg_describe_object(classid, objid, 0) !~ 'anchor_[0-9a-f]{16}'
	ORDER BY 1};
$cn->safe_psql('CREATE DATABASE fresh');
my $fresh = $cn->safe_psql("CREATE EXTENSION dist_join CASCADE; $members", dbname => 'fresh');
like($fresh, qr/^function dist_join.distribute/m, 'a fresh install is described');
is($_->safe_psql($members), $fresh, $_->name . ' equals a fresh install') for @nodes;

$cn->safe_psql('ALTER TABLE dist_join.node_catalog ADD note text; ALTER TABLE dist_join.decision_catalog ADD note text');
is($cn->safe_psql("UPDATE r SET name = name; $report"), $answer, 'a column of some later release does no harm');
$cn->safe_psql('ALTER TABLE dist_join.node_catalog DROP note; ALTER TABLE dist_join.decision_catalog DROP note');

# pg_upgrade, of a database at each version.
$cn->safe_psql('ALTER TABLE t DROP more; DROP TABLE parts_20');
$cn->safe_psql(
	q{CREATE TABLE tree (id int PRIMARY KEY, parent int REFERENCES tree) WITH (distributed_by = 'id');
	  CREATE TABLE leaf (tree int REFERENCES tree);
	  INSERT INTO tree VALUES (1, 1); INSERT INTO leaf VALUES (1)});
$cluster->pg_upgrade($_) for @nodes;
$cn->safe_psql('SELECT dist_join.claim_datanodes(); ANALYZE');
like(($cn->psql($_))[2], qr/violates foreign key/, "pg_upgrade keeps the key against $_")
  for 'INSERT INTO tree VALUES (2, 3)', 'INSERT INTO leaf VALUES (2)', 'DELETE FROM tree';
$cn->safe_psql('DROP TABLE leaf, tree');
works($cn, 'after pg_upgrade');

like(($cn->psql($update, dbname => 'later'))[2], qr/claim_datanodes\(\) will update them/,
	'a coordinator that has not claimed its datanodes updates only itself');
is(versions(dbname => 'later'), '1.1 1.0 1.0', 'and not them');
$cn->safe_psql('SELECT dist_join.claim_datanodes(); ANALYZE', dbname => 'later');
is(versions(dbname => 'later'), '1.1 1.1 1.1', 'until it does');
works($cn, 'updated after pg_upgrade', dbname => 'later');

# A datanode that was left behind.
$_->safe_psql('CREATE DATABASE behind') for $cn, $dn1;
$cn->safe_psql(
	sprintf(q{CREATE EXTENSION dist_join CASCADE; SELECT dist_join.add_datanode('dn1', '%s')},
		$dn1->connstr(dbname => 'behind')),
	dbname => 'behind');
$dn1->safe_psql(
	q{CREATE TABLE kept AS TABLE dist_join.identity_catalog;
	  DROP EXTENSION dist_join; CREATE EXTENSION dist_join VERSION '1.0';
	  INSERT INTO dist_join.identity_catalog TABLE kept}, dbname => 'behind');
is($cn->safe_psql('SELECT problem, remedy FROM dist_join.check()', dbname => 'behind'),
	"other release|$update;", 'check() finds a datanode at another version');
like(($cn->psql(q{CREATE TABLE n (n int); SELECT dist_join.distribute('n')}, dbname => 'behind'))[2],
	qr/HINT: +Run $update/, 'as does a statement that needs it');
$cn->safe_psql("$update; SELECT dist_join.distribute('n')", dbname => 'behind');
is($dn1->safe_psql($version, dbname => 'behind'), '1.1', 'the command brings it along');

# Dumps that 1.0 has made.
for my $i (0 .. 2)
{
	$spares[$i]->restart;
	$spares[$i]->safe_psql('DROP DATABASE app', dbname => 'postgres');
	$spares[$i]->safe_psql($dumps[$i] =~ s/^CREATE ROLE postgres;$//mr, dbname => 'postgres');
}
$spares[0]->safe_psql(
	sprintf q{ALTER SERVER dn1 OPTIONS (SET port '%d'); ALTER SERVER dn2 OPTIONS (SET port '%d');
		SELECT dist_join.claim_datanodes(); ANALYZE}, map { $_->port } @spares[ 1, 2 ]);
works($spares[0], 'restored');

done_testing();
