# One server of a DistJoin::Cluster.
package DistJoin::Node;

use v5.32;
use warnings;
use experimental 'signatures';

use Carp qw(croak);
use File::Temp;
use IPC::Run qw(run timeout);
use Time::HiRes qw(sleep time);

use DistJoin::Session;

# Only there to end a test that hangs: no test should come near it.
my $patience = $ENV{PG_TEST_TIMEOUT_DEFAULT} // 180;

# The caller's libpq settings must not lead a test elsewhere.
delete @ENV{ grep { /^PG[A-Z]/ } keys %ENV };

sub new ($class, $cluster, $name, $port)
{
	return bless { cluster => $cluster, name => $name, port => $port, frozen => [] }, $class;
}

sub name ($self) { return $self->{name} }

sub port ($self) { return $self->{port} }

sub data_dir ($self) { return $self->{cluster}->dir . "/nodes/$self->{name}" }

sub logfile ($self) { return $self->data_dir . '.log' }

# Takes libpq keywords, such as user => 'alice', that replace the defaults.
sub connstr ($self, %keywords)
{
	my %all = (
		host => '127.0.0.1',
		port => $self->{port},
		dbname => 'app',
		user => 'postgres',
		%keywords);
	return join ' ', map { "$_=$all{$_}" } sort keys %all;
}

sub _psql_command ($self, %keywords)
{
	return (
		$self->{cluster}->program('psql'), '-XAtq',
		'-d', $self->connstr(%keywords));
}

# Runs a script up to its first error; returns exit status, output and errors.
sub psql ($self, $sql, %keywords)
{
	my ($output, $errors);

	# Not a pipe: writing to a psql that has failed to connect raises SIGPIPE.
	my $script = File::Temp->new;
	print {$script} $sql;
	close $script or croak "could not write $script: $!";

	run([ $self->_psql_command(%keywords), '-v', 'ON_ERROR_STOP=1' ],
		'<', "$script", '>', \$output, '2>', \$errors, timeout($patience));
	chomp($output, $errors);
	return ($? >> 8 || $?, $output, $errors);
}

# Returns the script's output, and dies if it fails.
sub safe_psql ($self, $sql, %keywords)
{
	my ($status, $output, $errors) = $self->psql($sql, %keywords);
	croak "on $self->{name}: $errors\nwhile running: $sql" if $status;
	return $output;
}

# Returns a DistJoin::Session.
sub background_psql ($self, %keywords)
{
	return DistJoin::Session->new([ $self->_psql_command(%keywords) ],
		$patience);
}

# Returns whether the query came to give the expected output.
sub poll_query_until ($self, $sql, $expected = 't')
{
	my $deadline = time + $patience;
	while (time < $deadline)
	{
		my ($status, $output) = $self->psql($sql);
		return 1 if $status == 0 && $output eq $expected;
		sleep 0.05;
	}
	return 0;
}

sub append_conf ($self, $file, $text)
{
	my $path = $self->data_dir . "/$file";
	open my $conf, '>>', $path or croak "could not open $path: $!";
	say {$conf} $text;
	close $conf or croak "could not write $path: $!";
	return;
}

sub start ($self) { return $self->_pg_ctl('start') }

sub reload ($self) { return $self->_pg_ctl('reload') }

sub restart ($self) { return $self->_pg_ctl('restart') }

sub promote ($self) { return $self->_pg_ctl('promote') }

# The mode "immediate" is a crash.
sub stop ($self, $mode = 'fast') { return $self->_pg_ctl('stop', '-m', $mode) }

# Stops the server's processes, or the given ones, until thaw().  The kernel
# still accepts connections and data for them, so not even TCP can tell.
sub freeze ($self, @pids)
{
	@pids = split ' ', $self->safe_psql(
		q{SELECT split_part(pg_read_file('postmaster.pid'), E'\n', 1)
		  UNION ALL SELECT pid::text FROM pg_stat_activity WHERE pid <> pg_backend_pid()})
	  unless @pids;
	push @{ $self->{frozen} }, @pids;
	kill 'STOP', @pids;
	return;
}

sub thaw ($self)
{
	kill 'CONT', splice @{ $self->{frozen} };
	return;
}

sub _pg_ctl ($self, @arguments)
{
	return $self->{cluster}->pg_ctl($self->{name}, @arguments);
}

1;
