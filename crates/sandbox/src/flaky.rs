//! A loopback proxy in front of the API server that can be made to misbehave. It passes TLS through.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};

use crate::RUNTIME;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weather {
    /// Every connection is cut, watches included, and new ones fail.
    Down,
    /// Whatever the server sends arrives a second late.
    Slow,
    /// Requests arrive, and their connection is cut before the reply.
    Lossy,
}

/// The weather, and when it ends.
type Forecast = watch::Receiver<(Weather, Instant)>;

pub struct Flaky {
    pub port: u16,
    weather: watch::Sender<(Weather, Instant)>,
    task: AbortHandle,
    delivered: Arc<AtomicUsize>,
}

impl Flaky {
    pub fn start(upstream: u16) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).expect("a free port");
        let port = listener.local_addr().expect("an address").port();
        let (weather, forecast) = watch::channel((Weather::Slow, Instant::now()));
        let delivered = Arc::<AtomicUsize>::default();
        let counter = Arc::clone(&delivered);
        let task = RUNTIME.spawn(async move {
            let mut open = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                open.spawn(relay(client, upstream, forecast.clone(), Arc::clone(&counter)));
            }
        });
        Self { port, weather, task: task.abort_handle(), delivered }
    }

    /// How many bytes the server has sent through it since the last call.
    pub fn take_byte_count(&self) -> usize {
        self.delivered.swap(0, Ordering::Relaxed)
    }

    pub fn suffer(&self, weather: Weather, duration: Duration) {
        self.weather.send_replace((weather, Instant::now() + duration));
    }
}

impl Drop for Flaky {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn relay(
    mut client: TcpStream,
    upstream: u16,
    forecast: Forecast,
    delivered: Arc<AtomicUsize>,
) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", upstream)).await?;
    [&client, &server].iter().try_for_each(|stream| stream.set_nodelay(true))?;
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.split(), server.split());
    let is = |wanted| matches!(*forecast.borrow(), (weather, until) if weather == wanted && until > Instant::now());
    let (asked, opened) = (std::sync::Mutex::new(None::<Instant>), Instant::now());
    let requests = async {
        let mut buffer = vec![0; 16 << 10];
        while let length @ 1.. = from_client.read(&mut buffer).await? {
            *asked.lock().expect("no holder panics") = Some(Instant::now());
            to_server.write_all(&buffer[..length]).await?;
        }
        Ok(())
    };
    let replies = async {
        let mut buffer = vec![0; 256 << 10];
        while let length @ 1.. = from_server.read(&mut buffer).await? {
            // Watches and handshakes are spared, so that there are decisions whose replies can be lost.
            let asked = asked.lock().expect("no holder panics").take();
            if is(Weather::Lossy) && asked.is_some_and(|at| at > opened + Duration::from_millis(50)) {
                break;
            }
            if is(Weather::Slow) {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            delivered.fetch_add(length, Ordering::Relaxed);
            to_client.write_all(&buffer[..length]).await?;
        }
        Ok(())
    };
    let mut watched = forecast.clone();
    let down = watched.wait_for(|(weather, until)| *weather == Weather::Down && *until > Instant::now());
    tokio::select! { result = requests => result, result = replies => result, _ = down => Ok(()) }
}
