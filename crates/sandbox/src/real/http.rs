//! One HTTP request, on a connection that the caller chooses. Nothing is retried.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use http::header::HOST;
use http_body_util::{BodyExt, Empty};
use hyper::body::Bytes;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use crate::RUNTIME;

const TIMEOUT: Duration = Duration::from_secs(4);

pub(super) type Connection = http1::SendRequest<Empty<Bytes>>;

#[derive(Clone)]
pub(super) struct Target {
    address: SocketAddr,
    /// The app's name, which its Ingress goes by.
    pub host: String,
}

impl Target {
    pub fn new(address: &str, host: &str) -> Self {
        let address: Ipv4Addr = address.parse().expect("an IPv4 address");
        Self { address: (address, 80).into(), host: host.to_owned() }
    }
}

/// Returns the connection for another request, or how this one failed. It is a POST, since proxies replay GETs.
pub(super) async fn post(
    target: &Target,
    path: &str,
    idle: Option<Connection>,
) -> Result<Connection, String> {
    let exchange = async {
        let mut connection = match idle {
            Some(connection) => connection,
            None => connect(target).await?,
        };
        let request = http::Request::post(path).header(HOST, &target.host).body(Empty::new());
        let response = connection.send_request(request.expect("a valid request")).await.map_err(broken)?;
        let status = response.status();
        response.into_body().collect().await.map_err(broken)?;
        if status.is_success() { Ok(connection) } else { Err(status.as_u16().to_string()) }
    };
    tokio::time::timeout(TIMEOUT, exchange).await.unwrap_or_else(|_| Err("timed out".to_owned()))
}

pub(super) fn post_once(target: &Target, path: &str) -> Result<(), String> {
    RUNTIME.block_on(post(target, path, None)).map(drop)
}

async fn connect(target: &Target) -> Result<Connection, String> {
    let stream = TcpStream::connect(target.address).await.map_err(|error| error.kind().to_string())?;
    // Or connections in TIME_WAIT would take every port.
    stream.set_zero_linger().map_err(|error| error.to_string())?;
    let (connection, driver) = http1::handshake(TokioIo::new(stream)).await.map_err(broken)?;
    tokio::spawn(driver);
    Ok(connection)
}

fn broken(_: hyper::Error) -> String {
    "connection closed".to_owned()
}
