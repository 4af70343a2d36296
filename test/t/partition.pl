# A node or a link that falls silent ends a query; one that is slow does not.
use v5.32;
use warnings;
use experimental 'signatures';

use DistJoin::Stall qw(open_cluster join_query join_answer hold_up await_stall leftovers);
use IO::Select;
use IO::Socket::INET;
use POSIX ();
use Test::More;

my $cluster = open_cluster();
my ($cn, $dn1, $dn2) = $cluster->nodes;
my $timeout = qr/did not answer within "dist_join.node_timeout"/;
my $proxy;

END
{
	kill 'KILL', $proxy if $proxy;
}

# Only the sessions that are to time out are this impatient.
sub impatient_session (%keywords)
{
	my $session = $cn->background_psql(%keywords);
	$session->query_safe(q{SET dist_join.node_timeout = '4s'});
	return $session;
}

sub start_proxy ($listener, $port)
{
	my $pid = fork // BAIL_OUT("fork: $!");
	return $pid if $pid;

	local $SIG{PIPE} = 'IGNORE';
	my $sockets = IO::Select->new($listener);
	my %other_end;
	while (my ($ready) = $sockets->can_read)
	{
		if ($ready == $listener)
		{
			my @ends = (scalar $listener->accept, IO::Socket::INET->new("127.0.0.1:$port"));
			@other_end{@ends} = reverse @ends;
			$sockets->add(@ends);
		}
		elsif (sysread $ready, my $data, 65536)
		{
			print { $other_end{$ready} } $data;
		}
		else
		{
			$sockets->remove($ready, $other_end{$ready});
			close $_ for $ready, $other_end{$ready};
		}
	}
	return POSIX::_exit(0);
}

# A load is held up as the join is.
$dn2->safe_psql(
	q{CREATE FUNCTION hold_up() RETURNS trigger LANGUAGE plpgsql
	      AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END';
	  CREATE TRIGGER hold_up BEFORE INSERT ON a EXECUTE FUNCTION hold_up()});

# All these sessions meet a frozen node at once.
my @cancelled = qw(cancelled loading fetching nested);
my %sessions = map { $_ => impatient_session(application_name => $_) }
  qw(running idle new stock), @cancelled;
$_->query_safe(join_query) for @sessions{qw(idle stock)};
$_->query_safe('SET dist_join.enabled = off') for @sessions{qw(stock fetching nested)};

my $holder = hold_up($cluster, 'during');
$_->submit(join_query) for @sessions{qw(running cancelled)};
await_stall($cluster, 2);
$_->submit('SELECT count(*) FROM b') for @sessions{qw(stock fetching)};
$sessions{nested}->submit('BEGIN; SAVEPOINT s; SELECT count(*) FROM b; ROLLBACK');
$sessions{loading}->submit('INSERT INTO a SELECT generate_series(1, 10)');
$dn2->poll_query_until(q{SELECT count(*) = 6 FROM pg_stat_activity WHERE wait_event_type = 'Lock'});

$dn2->freeze;
$_->submit(join_query) for @sessions{qw(idle new)};
$cn->safe_psql(
	"SELECT pg_cancel_backend(pid) FROM pg_stat_activity
	 WHERE application_name = ANY (string_to_array('@cancelled', ' '))");

like(($sessions{$_}->result)[1], qr/datanode "dn2".*$timeout/s, "a session that is $_ names the silent node")
  for qw(running idle new stock);
like(($sessions{$_}->result)[1], qr/canceling statement|$timeout/, "a cancel does not wait for it: $_")
  for @cancelled;
is(leftovers($cn, $dn1), '', 'nothing stays behind on the others');

$dn2->thaw;
$holder->quit;
is(leftovers($dn2), '', 'nor on that node, once it is back');
for my $name (sort keys %sessions)
{
	is($sessions{$name}->query_safe('RESET dist_join.node_timeout; ' . join_query),
		join_answer, "the $name session works again");
	$sessions{$name}->quit;
}

# No session is open now, whose pipes the proxy would inherit.
my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 16);
$proxy = start_proxy($listener, $dn2->port);

# This join is held up for longer than the timeout, as the next ones prove.
my $slow = impatient_session();
$holder = hold_up($cluster, 'during');
$slow->submit(join_query);
await_stall($cluster);

# From now on dn1 reaches dn2 through the proxy.  The coordinator sees both.
$dn1->safe_psql(
	"UPDATE dist_join.link_catalog
	 SET conninfo = replace(conninfo, 'port=''${\ $dn2->port}''', 'port=${\ $listener->sockport}')");

my $other_join = 'SELECT count(*) FROM a x JOIN a y ON x.id = y.id + 1';
my ($linked, $unlinked) = map { impatient_session() } 1 .. 2;
is($linked->query_safe($other_join), 9999, 'a join works through the proxy');

kill 'STOP', $proxy;
$_->submit($other_join) for $linked, $unlinked;
like(($linked->result)[1], qr/lost connection to datanode "dn2".*$timeout.*on datanode "dn1"/s,
	'a silent link names both of its ends');
like(($unlinked->result)[1], qr/could not open a link to datanode "dn2".*$timeout.*on datanode "dn1"/s,
	'so does one that cannot be opened');
kill 'CONT', $proxy;

$holder->quit;
is(($slow->result)[0], join_answer, 'a node that is slow is waited for');
is(leftovers($cluster->nodes), '', 'nothing stays behind');
is($_->query_safe($other_join), 9999, 'the link works again') for $linked, $unlinked;
$_->quit for $slow, $linked, $unlinked;

done_testing();
