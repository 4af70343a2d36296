# A psql that stays connected, for tests of transactions and concurrency.
package DistJoin::Session;

use v5.32;
use warnings;
use experimental 'signatures';

use Carp qw(croak);
use IPC::Run qw(start timeout);

my $done = '-- done --';

sub new ($class, $command, $patience)
{
	my $self = bless { in => '', out => '', err => '' }, $class;
	$self->{timer} = timeout($patience);
	$self->{psql} =
	  start($command, \$self->{in}, \$self->{out}, \$self->{err},
		$self->{timer});
	return $self;
}

# Sends statements without waiting for them; result() does that.
sub submit ($self, $sql)
{
	$self->{timer}->start;
	$self->{in} .= "$sql\n;\n\\echo '$done'\n\\warn '$done'\n";
	$self->{psql}->pump_nb while length $self->{in};
	return;
}

# Returns the output and the errors of what was submitted.
sub result ($self)
{
	$self->{timer}->start;
	$self->{psql}->pump
	  while $self->{psql}->pumpable
	  && grep { !/\Q$done\E\n\z/ } @$self{qw(out err)};

	my @result = map { s/\n?(\Q$done\E\n)?\z//r } @$self{qw(out err)};
	$self->{$_} = '' for qw(out err);
	return @result;
}

sub query ($self, $sql)
{
	$self->submit($sql);
	return $self->result;
}

# Returns the output, and dies on an error.
sub query_safe ($self, $sql)
{
	my ($output, $errors) = $self->query($sql);
	croak "$errors\nwhile running: $sql" if $errors =~ /ERROR:|FATAL:|error:/;
	return $output;
}

sub quit ($self)
{
	$self->{timer}->start;
	$self->{psql}->finish;
	return;
}

1;
