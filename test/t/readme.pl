# The README's SQL runs, and moves rows as the plans printed there say.
use v5.32;
use warnings;

use DistJoin::Cluster;
use Test::More;

open my $file, '<', 'README.md' or die "could not open README.md: $!";
my $readme = do { local $/ = undef; <$file> };
close $file;

my $cluster = DistJoin::Cluster->new(datanodes => 4, bare => 1);

$readme =~ s{host=dn([1-4])\.example\.com\b}
  {'host=127.0.0.1 port=' . $cluster->datanode($1)->port}ge;

my $session = $cluster->coordinator->background_psql;
my ($output, $plans) = ('', 0);

while ($readme =~ /^```(\w*)\n(.*?)^```$/msg)
{
	my ($language, $text) = ($1, $2);
	my ($title) = $text =~ /(\S.*)/;

	if ($language eq 'sql')
	{
		die "not one of the test's nodes: $1"
		  if $text =~ m{(\bhost(?:addr)?\b(?!=127\.0\.0\.1 port=)\s*[='].*|postgres(?:ql)?://.*)};

		($output, my $errors) = $session->query($text);
		unlike($errors, qr/ERROR:|FATAL:|WARNING:|error:/, "runs: $title");
	}
	elsif ($language eq 'text' && streams($text))
	{
		# The rest of a plan differs between PostgreSQL versions.
		is(streams($output), streams($text), 'the plan has the streams shown')
		  or diag($output);
		$plans++;
	}
}
$session->quit;

ok($plans, 'an example shows a distributed plan');

done_testing();

sub streams
{
	my ($plan) = @_;
	return join ', ', sort $plan =~ /Streaming ?\(type: ([A-Z ]+)/g;
}
