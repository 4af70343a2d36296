# The library works only when preloaded, and says so.
use v5.32;
use warnings;

use DistJoin::Cluster;
use Test::More;

my $node = DistJoin::Cluster->new(datanodes => 0)->coordinator;

my $session = $node->background_psql;
is($session->query_safe('SHOW dist_join.enabled'),
	'on', 'distributed plans are on by default');
like(
	($session->query('SET dist_join.enable = off'))[1],
	qr/invalid configuration parameter name/,
	'a misspelt setting is refused');
$session->quit;

$node->append_conf('postgresql.conf', "shared_preload_libraries = ''");
$node->restart;

my (undef, undef, $errors) = $node->psql("LOAD 'dist_join'");
like(
	$errors,
	qr/must be loaded via "shared_preload_libraries".*HINT: .*restart/s,
	'loading it later is refused, with the remedy');

done_testing();
