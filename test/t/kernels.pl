# A short run of the kernels' property test; "make kernels" is the long one.
use v5.32;
use warnings;

use IPC::Run qw(run);
use Test::More;

my $output;
ok(run([qw(test/python test/kernels/kernels.py --seed 1 --rows 100)], '>&', \$output),
	'each kernel gives the results and the errors of the function that it stands in for')
  || diag($output);

done_testing();
