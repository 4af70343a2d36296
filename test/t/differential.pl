# Short runs of the differential test; "make differential" is the long one.
use v5.32;
use warnings;
use experimental 'signatures';

use IPC::Run qw(run);
use Test::More;

sub agrees ($name, @options)
{
	my @command = (qw(test/python test/differential/main.py), @options);
	my $output;
	return ok(run(\@command, '>&', \$output), $name) || diag($output);
}

# The round of every fifth seed has large tables.
agrees('random queries have the same answers as on plain tables',
	qw(--seed 2 --queries 400 --per-round 100 --every-mode));
agrees('and so they do under auto_explain and pg_stat_statements',
	qw(--seed 9 --queries 400 --per-round 200 --observed));
agrees('and with vector nodes wherever they can run', qw(--seed 4 --queries 600 --per-round 300 --vectors));
agrees('random writes have the same outcomes',
	qw(--writes --seed 1 --queries 1000 --per-round 500 --jobs 1));
agrees('and so have two sessions that compete for rows',
	qw(--sessions --seed 1 --queries 1000 --per-round 500 --jobs 1));
agrees('and writes to tables with foreign keys', qw(--keys --seed 1 --queries 1200 --per-round 300 --jobs 1));

done_testing();
