//! A TCP relay in front of a test's own server, which counts round trips.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::Server;

/// A client that has been quiet for this long is waiting for its replies.
/// One that has sent much gets longer, since it may still be preparing more.
fn quiet(bytes: usize) -> Duration {
    Duration::from_millis(50 + (bytes as u64 / 100).min(250))
}

/// Passes nothing on until the client waits. So a request that needs a reply to another is never
/// counted with it.
pub struct Relay {
    port: u16,
    trips: Arc<AtomicUsize>,
    _acceptor: JoinSet<()>,
}

impl Relay {
    pub async fn to(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, trips) = (
            listener.local_addr().unwrap().port(),
            Arc::<AtomicUsize>::default(),
        );
        let (server, counted) = (server.port, trips.clone());
        let accept = async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(relay(client, server, counted.clone()));
            }
        };
        Self {
            port,
            trips,
            _acceptor: JoinSet::from_iter([accept]),
        }
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// How many round trips `work` makes.
    pub async fn count(&self, work: impl Future) -> usize {
        let before = self.trips.load(SeqCst);
        work.await;
        self.trips.load(SeqCst) - before
    }
}

async fn relay(mut client: TcpStream, port: u16, trips: Arc<AtomicUsize>) -> io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    _ = (client.set_nodelay(true), server.set_nodelay(true));
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.split(), server.split());
    let up = async {
        let mut bytes = Vec::with_capacity(1 << 20);
        loop {
            match timeout(quiet(bytes.len()), from_client.read_buf(&mut bytes)).await {
                Ok(read) if *read.as_ref().unwrap_or(&0) == 0 => return read.map(drop),
                // In the middle of a command, the client has only been held up.
                Err(_) if bytes.ends_with(b"\r\n") => {
                    trips.fetch_add(1, SeqCst);
                    to_server.write_all(&bytes).await?;
                    bytes.clear();
                }
                _ => {}
            }
        }
    };
    tokio::select! {
        ended = up => ended,
        ended = io::copy(&mut from_server, &mut to_client) => ended.map(drop),
    }
}
