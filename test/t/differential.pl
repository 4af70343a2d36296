# A short run of the differential test; "make differential" is the long one.
use v5.32;
use warnings;

use IPC::Run qw(run);
use Test::More;

my @command = qw(test/python test/differential/main.py
  --seed 1 --queries 400 --per-round 100 --every-mode);

my $output;
ok(run(\@command, '>&', \$output),
	'random queries have the same answers as on plain tables')
  or diag($output);

done_testing();
