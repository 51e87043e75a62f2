//! How a client talks to a member.

use std::io::{Write, read_to_string};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

/// How long a client waits for an answer.
const TIMEOUT: Duration = Duration::from_secs(1);

/// One request, on a connection of its own.
pub fn send(host: &str, port: u16, request: &str) -> Option<TcpStream> {
    let address = (host, port).to_socket_addrs().ok()?.next()?;
    let mut stream = TcpStream::connect_timeout(&address, TIMEOUT).ok()?;
    stream.set_read_timeout(Some(TIMEOUT)).ok()?;
    stream.write_all(request.as_bytes()).ok()?;
    Some(stream)
}

/// The answer, if the server ends it by closing the connection.
pub fn exchange(host: &str, port: u16, request: &str) -> Option<String> {
    read_to_string(send(host, port, request)?).ok()
}
