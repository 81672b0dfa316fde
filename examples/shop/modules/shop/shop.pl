# Answers each request with its login and the number of visits so far. psql finds the database in the environment.
use strict;
use warnings;
use IO::Socket::INET;

my $server = IO::Socket::INET->new(LocalPort => 8080, Listen => 16, ReuseAddr => 1) or die "listening: $!";
local $SIG{CHLD} = 'IGNORE';
# When told to stop, it takes no more connections, and finishes those that it has.
local $SIG{TERM} = sub { close $server };
while ($server->opened) {
    my $client = $server->accept or next;
    next if fork;
    local $SIG{CHLD} = 'DEFAULT';
    close $server;
    alarm 20;
    while (<$client>) { last if /^\r?$/ }
    my $page = `psql -qAtc "insert into visits default values; select current_user || ' has had ' || count(*) || ' visits' from visits"`;
    my $status = $? ? '503 Service Unavailable' : '200 OK';
    print $client "HTTP/1.0 $status\r\nContent-Type: text/plain\r\n\r\n$page";
    exit;
}
wait;
