# Foreign keys under concurrency.
#
# Each case runs on plain tables too, so the expected values are PostgreSQL's.
use v5.32;
use warnings;
use experimental 'signatures';

use DistJoin::Cluster;
use File::Temp;
use Test::More;

my $cluster = DistJoin::Cluster->new(datanodes => 2, settings => { deadlock_timeout => '100ms' });
my $cn = $cluster->coordinator;
my ($holder, $other) = map { $cn->background_psql } 1 .. 2;
$other->query_safe('\set VERBOSITY sqlstate');

my %placements = (
	plain => [],
	colocated => [ q{distribute('parent')}, q{distribute('child', 'parent')} ],
	apart => [ q{distribute('parent')}, q{distribute('child', 'id')} ],
	replicated => [ q{replicate('parent')}, q{distribute('child', 'id')} ],
	local_child => [q{distribute('parent')}]);
my @schemas = sort keys %placements;

for my $schema (@schemas)
{
	$cn->safe_psql(
		"CREATE SCHEMA $schema; SET search_path = $schema;
		 CREATE TABLE parent (id int PRIMARY KEY, n int);
		 CREATE TABLE child (id int, parent int REFERENCES parent, owner int REFERENCES parent ON DELETE CASCADE);"
		  . join '', map { "SELECT dist_join.$_;" } @{ $placements{$schema} });
}

sub everywhere ($name, $expected, $case)
{
	for my $schema (@schemas)
	{
		$_->query_safe("SET search_path = $schema") for $holder, $other;
		$holder->query_safe(
			'DELETE FROM child; DELETE FROM parent; INSERT INTO parent SELECT generate_series(1, 6);
			 INSERT INTO child VALUES (1, 6, 6)');
		is($case->() =~ s/\s+/ /gr =~ s/.*ERROR: (\w+).*/$1/r, $expected, "$name, $schema");
	}
	return;
}

# The other session's output or error, from a statement that waits until the holder ends.
sub after ($held, $sql, $end = 'COMMIT')
{
	$holder->query_safe("BEGIN; $held");
	$other->submit($sql);
	$cn->poll_query_until('SELECT count(*) > 0 FROM dist_join.lock_waits()') or return 'it did not wait';
	$holder->query_safe($end);
	return join '', $other->result;
}

# The same from a snapshot that is older than the holder's commit.
sub despite ($committed, $sql)
{
	$other->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM parent, child');
	$holder->query_safe($committed);
	my $result = join '', $other->query($sql);
	$other->query_safe('ROLLBACK');
	return $result;
}

my $refer = 'INSERT INTO child VALUES (2, 1, 2), (3, 3, 4)';
my $count = 'SELECT count(*) FROM child';
everywhere('a new child waits for a delete', 23503, sub { after('DELETE FROM parent WHERE id = 3', $refer) });
everywhere('which may be rolled back',
	3, sub { after('DELETE FROM parent WHERE id = 3', "$refer; $count", 'ROLLBACK') });
everywhere('a delete waits for a new child', 23503, sub { after($refer, 'DELETE FROM parent WHERE id = 1') });
everywhere('so does a change of the key', 23503, sub { after($refer, 'UPDATE parent SET id = 9 WHERE id = 1') });
everywhere('a cascade takes the child that it has waited for',
	2, sub { after($refer, "DELETE FROM parent WHERE id = 2; $count") });
everywhere('a delete waits for that of the last child',
	0, sub { after('DELETE FROM child', "DELETE FROM parent WHERE id = 6; $count") });
everywhere(
	'other columns of the parent can change beside a new child',
	6,
	sub {
		$holder->query_safe("BEGIN; $refer");
		my $result = join '', $other->query('UPDATE parent SET n = 1; SELECT sum(n) FROM parent');
		$holder->query_safe('COMMIT');
		return $result;
	});

everywhere('an old snapshot cannot refer to what is gone',
	40001, sub { despite('DELETE FROM parent WHERE id = 3', $refer) });
everywhere('nor delete what a new child refers to',
	23503, sub { despite($refer, 'DELETE FROM parent WHERE id = 1') });
everywhere('nor cascade past one', 40001, sub { despite($refer, 'DELETE FROM parent WHERE id = 2') });

# No interleaving leaves an orphan.  The errors that races bring are expected.
my $script = File::Temp->new;
print {$script} <<'SQL';
\set a random(1, 6)
\set b random(1, 6)
\set step random(1, 5)
SELECT public.attempt((ARRAY[
	'INSERT INTO parent VALUES (:a)', 'DELETE FROM parent WHERE id = :a',
	'INSERT INTO child VALUES (:b, :a, :a)', 'INSERT INTO child VALUES (:b, NULL, :a)',
	'UPDATE child SET id = :b, parent = NULL WHERE owner = :a'])[:step]);
SELECT 1 / (count(*) = 0)::int FROM child
WHERE NOT EXISTS (SELECT FROM parent p WHERE p.id = owner)
   OR NOT EXISTS (SELECT FROM parent p WHERE p.id = coalesce(child.parent, owner));
SQL
close $script;
$cn->safe_psql(
	q{CREATE FUNCTION attempt(statement text) RETURNS void LANGUAGE plpgsql AS $$
	  BEGIN EXECUTE statement;
	  EXCEPTION WHEN integrity_constraint_violation OR transaction_rollback THEN NULL; END $$});
for my $schema (qw(apart local_child))
{
	my ($status, undef, $errors) = $cluster->run_program('pgbench', '-n', '-c', 4, '-t', 100, '-f', "$script",
		$cn->connstr(options => "-csearch_path=$schema"));
	is($status, 0, "racing writers leave no orphan, $schema") or diag($errors);
}

done_testing();
