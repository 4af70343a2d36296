# A cluster for one TAP test, made by test/cluster and stopped at exit.
#
# PostgreSQL's own test modules are missing from many binary distributions, so
# these stand in for them, with the same method names where they overlap.
package DistJoin::Cluster;

use v5.32;
use warnings;
use experimental 'signatures';

use Carp qw(croak);
use File::Basename qw(basename dirname);
use File::Copy qw(copy);
use File::Path qw(make_path);
use IPC::Run qw(run);
use Test::More ();

use DistJoin::Node;

my $source_tree = dirname(__FILE__) . '/../../..';
my @clusters;

# An interrupted test must still reach the END block.
use sigtrap qw(die normal-signals);

# Options: datanodes, spares, bare and settings (a hash), as in test/cluster.
sub new ($class, %options)
{
	my $settings = $options{settings} // {};
	my $dir = _script(
		'start',
		'--datanodes', $options{datanodes} // 4,
		'--spares', $options{spares} // 0,
		$options{bare} ? '--bare' : (),
		map { ('--set', "$_ = '$settings->{$_}'") } sort keys %$settings);
	my $self = bless { dir => $dir, nodes => [] }, $class;
	push @clusters, $self;

	run([ 'bash', '-c', 'source "$0/env" && echo "$CLUSTER_PORTS"', $dir ],
		'>', \my $ports)
	  or croak "could not read $dir/env";
	for my $port (split ' ', $ports)
	{
		my $number = @{ $self->{nodes} };
		push @{ $self->{nodes} },
		  DistJoin::Node->new($self, $number ? "dn$number" : 'cn', $port);
	}
	return $self;
}

sub dir ($self) { return $self->{dir} }

# The coordinator, the datanodes, then the spares.
sub nodes ($self) { return @{ $self->{nodes} } }

sub coordinator ($self) { return $self->{nodes}[0] }

# Numbered from 1; the spares follow the datanodes.
sub datanode ($self, $number) { return $self->{nodes}[$number] }

# The path of one of PostgreSQL's programs, such as pg_dump.
sub program ($self, $name) { return "$self->{dir}/bin/$name" }

sub pg_ctl ($self, $node_name, @arguments)
{
	_script('ctl', $self->{dir}, $node_name, @arguments);
	return;
}

# Returns a new DistJoin::Node, which is streaming from the given one.
sub add_standby ($self, $primary, $name)
{
	my $port = _script('standby', $self->{dir}, $primary->name, $name);
	push @{ $self->{nodes} }, DistJoin::Node->new($self, $name, $port);
	$primary->poll_query_until(
		"SELECT state = 'streaming' FROM pg_stat_replication WHERE application_name = '$name'")
	  or croak "$name does not stream";
	return $self->{nodes}[-1];
}

sub pg_upgrade ($self, $node)
{
	_script('pg_upgrade', $self->{dir}, $node->name);
	return;
}

# Runs pg_dump or the like on a node; returns the output and the errors.
sub run_client ($self, $program, $node, @options)
{
	run([ $self->program($program), '-d', $node->connstr, @options ],
		'<', \undef, '>', \my $output, '2>', \my $errors);
	return ($output, $errors);
}

# Runs one of PostgreSQL's programs, or of ours; returns exit status, output and errors.
sub run_program ($self, $program, @arguments)
{
	run([ $self->program($program), @arguments ],
		'<', \undef, '>', \my $output, '2>', \my $errors);
	return ($? >> 8 || $?, $output, $errors);
}

sub _script (@arguments)
{
	my ($output, $errors);
	run([ "$source_tree/test/cluster", @arguments ],
		'<', \undef, '>', \$output, '2>', \$errors)
	  or croak "test/cluster @arguments failed: $errors";
	chomp $output;
	return $output;
}

END
{
	my $failed = $? || !Test::More->builder->is_passing;
	my $logs = "$source_tree/results/log/" . basename($0, '.pl');
	local $? = 0;

	for my $cluster (@clusters)
	{
		$_->thaw for $cluster->nodes;
		if ($failed)
		{
			make_path($logs);
			copy($_->logfile, $logs) for $cluster->nodes;
		}
		_script('stop', $cluster->dir);
	}
}

1;
