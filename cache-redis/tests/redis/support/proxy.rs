//! A TCP proxy in front of a test's own server, which delays and cuts on demand.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU16};
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::{Server, contains, until};

/// Which bytes wait in the proxy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hold {
    Nothing,
    /// Both directions: the network has gone silent.
    Everything,
    /// What the server sends on connections that have not subscribed.
    Replies,
    /// What the server sends on the connection that invalidations are redirected to.
    Invalidations,
    /// Both directions, for all but tracking clients: replicas and Sentinels are cut off.
    Servers,
}

struct Shared {
    server_port: AtomicU16,
    hold: watch::Sender<Hold>,
    held: Mutex<Vec<u8>>,
    trigger: Mutex<Option<(&'static str, Hold)>>,
    refusing: AtomicBool,
    hides_cluster: AtomicBool,
    connections: Mutex<JoinSet<()>>,
}

pub struct Proxy {
    pub port: u16,
    shared: Arc<Shared>,
    _acceptor: JoinSet<()>,
}

impl Proxy {
    pub async fn to(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let shared = Arc::new(Shared {
            server_port: AtomicU16::new(server.port),
            hold: watch::Sender::new(Hold::Nothing),
            held: Mutex::default(),
            trigger: Mutex::default(),
            refusing: AtomicBool::new(false),
            hides_cluster: AtomicBool::new(false),
            connections: Mutex::default(),
        });
        let mut acceptor = JoinSet::new();
        acceptor.spawn(accept(listener, shared.clone()));
        Self {
            port,
            shared,
            _acceptor: acceptor,
        }
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn hold(&self, hold: Hold) {
        self.shared.held.lock().unwrap().clear();
        self.shared.hold.send_replace(hold);
    }

    /// Begins to hold as soon as a client sends `text`.
    pub fn hold_from(&self, text: &'static str, hold: Hold) {
        *self.shared.trigger.lock().unwrap() = Some((text, hold));
    }

    /// Waits until `text` is among the bytes that are held back.
    pub async fn holds(&self, text: &str) {
        until("the proxy holds the bytes", async || {
            contains(&self.shared.held.lock().unwrap(), text.as_bytes())
        })
        .await;
    }

    /// Makes a cluster's node look standalone, as the proxy of a sharded service does.
    pub fn hide_cluster(&self) {
        self.shared.hides_cluster.store(true, SeqCst);
    }

    /// Closes every connection, and loses what was held.
    pub fn cut(&self) {
        self.shared.connections.lock().unwrap().abort_all();
    }

    /// Cuts, and leads new connections to another server.
    pub fn switch_to(&self, server: &Server) {
        self.shared.server_port.store(server.port, SeqCst);
        self.cut();
    }

    /// Cuts, and hangs up on new connections until `restore`.
    pub fn go_down(&self) {
        self.shared.refusing.store(true, SeqCst);
        self.cut();
    }

    pub fn restore(&self) {
        self.shared.refusing.store(false, SeqCst);
        self.hold(Hold::Nothing);
    }
}

async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    while let Ok((client, _)) = listener.accept().await {
        let port = shared.server_port.load(SeqCst);
        let Ok(server) = TcpStream::connect(("127.0.0.1", port)).await else {
            continue;
        };
        if !shared.refusing.load(SeqCst) {
            shared
                .connections
                .lock()
                .unwrap()
                .spawn(relay(client, server, shared.clone()));
        }
    }
}

async fn relay(client: TcpStream, server: TcpStream, shared: Arc<Shared>) {
    _ = (client.set_nodelay(true), server.set_nodelay(true));
    let (from_client, to_client) = client.into_split();
    let (from_server, to_server) = server.into_split();
    let (subscribed, tracks) = (AtomicBool::new(false), AtomicBool::new(false));
    let up = pump(from_client, to_server, &shared, |hold, bytes| {
        subscribed.fetch_or(contains(bytes, b"__redis__:invalidate"), SeqCst);
        tracks.fetch_or(contains(bytes, b"TRACKING"), SeqCst);
        let mut trigger = shared.trigger.lock().unwrap();
        if let Some((_, next)) = trigger.take_if(|(text, _)| contains(bytes, text.as_bytes())) {
            shared.hold.send_replace(next);
        }
        hold == Hold::Everything || (hold == Hold::Servers && !tracks.load(SeqCst))
    });
    let down = pump(from_server, to_client, &shared, |hold, _| match hold {
        Hold::Nothing => false,
        Hold::Everything => true,
        Hold::Replies => !subscribed.load(SeqCst),
        Hold::Servers => !tracks.load(SeqCst),
        Hold::Invalidations => subscribed.load(SeqCst),
    });
    tokio::select! { _ = up => {}, _ = down => {} }
}

async fn pump(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    shared: &Shared,
    is_held: impl Fn(Hold, &[u8]) -> bool,
) -> std::io::Result<()> {
    let mut hold = shared.hold.subscribe();
    let mut waiting = Vec::new();
    let mut open = true;
    while open || !waiting.is_empty() {
        let seen = waiting.len();
        tokio::select! {
            read = from.read_buf(&mut waiting), if open => open = read? > 0,
            _ = hold.changed() => {}
        }
        let now = *hold.borrow_and_update();
        if is_held(now, &waiting) {
            shared.held.lock().unwrap().extend(&waiting[seen..]);
        } else {
            const MODE: &[u8] = b"mode\r\n$7\r\ncluster";
            if shared.hides_cluster.load(SeqCst)
                && let Some(at) = waiting.windows(MODE.len()).position(|it| it == MODE)
            {
                waiting[at..][..MODE.len()].copy_from_slice(b"mode\r\n$7\r\nproxied");
            }
            to.write_all(&waiting).await?;
            waiting.clear();
        }
    }
    Ok(())
}
