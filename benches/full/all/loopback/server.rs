//! Servers on free loopback ports, stopped when they are dropped.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use super::host::{Host, Side, find};

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Server {
    pub name: &'static str,
    pub address: SocketAddr,
    process: Child,
}

impl Server {
    pub fn axum(host: &Host, name: &'static str, kind: &str) -> Self {
        let address = free_address();
        let mut command = host.command(Side::Server, Path::new(env!("CARGO_BIN_EXE_serve")));
        command.args([kind, &host.workers.to_string(), &address.port().to_string()]);
        Self::start(host, name, address, command)
    }

    /// `None` if it is not installed.
    pub fn nginx(host: &Host, origin: &Self) -> Option<Self> {
        let mut command = host.command(Side::Server, &find("nginx")?);
        let address = free_address();
        let config = include_str!("nginx.conf")
            .replace("$WORKERS", &host.workers.to_string())
            .replace("$LISTEN", &address.to_string())
            .replace("$ORIGIN", &origin.address.to_string());
        command.args(["-e", "stderr", "-p"]).arg(host.folder());
        command.arg("-c").arg(host.write("nginx.conf", &config));
        Some(Self::start(host, "nginx", address, command))
    }

    /// `None` if it is not installed.
    pub fn varnish(host: &Host, origin: &Self) -> Option<Self> {
        let mut command = host.command(Side::Server, &find("varnishd")?);
        let address = free_address();
        command.args(["-F", "-j", "none", "-T", "none", "-s", "malloc,128m"]);
        command.args(["-a", &address.to_string()]);
        command.args(["-b", &origin.address.to_string()]);
        command.arg("-n").arg(host.folder().join("varnish"));
        Some(Self::start(host, "Varnish", address, command))
    }

    fn start(host: &Host, name: &'static str, address: SocketAddr, mut command: Command) -> Self {
        let log = host.folder().join(format!("{name}.log"));
        command.stderr(fs::File::create(&log).expect("a log can be made"));
        let process = command.stdin(Stdio::null()).stdout(Stdio::null()).spawn();
        let mut server = Self {
            name,
            address,
            process: process.expect("the server starts"),
        };
        let start = Instant::now();
        while TcpStream::connect(address).is_err() {
            if start.elapsed() > PATIENCE || !matches!(server.process.try_wait(), Ok(None)) {
                let log = fs::read_to_string(&log).unwrap_or_default();
                panic!("{name} did not start:\n{log}");
            }
            thread::sleep(Duration::from_millis(20));
        }
        server
    }

    /// The body at `path`.
    pub fn get(&self, path: &str) -> String {
        let exchange = || {
            let mut stream = TcpStream::connect(self.address)?;
            stream.set_read_timeout(Some(PATIENCE))?;
            let request = format!("GET {path} HTTP/1.0\r\nHost: {}\r\n\r\n", self.address);
            stream.write_all(request.as_bytes())?;
            let mut response = String::new();
            stream.read_to_string(&mut response)?;
            io::Result::Ok(response)
        };
        let response = exchange().expect("the server answers");
        let (_, body) = response.split_once("\r\n\r\n").expect("it speaks HTTP");
        body.to_owned()
    }

    /// How often an axum server's handlers have run, once the last round's requests have drained.
    pub fn calls(&self) -> usize {
        let mut last = None;
        loop {
            let calls = self.get("/calls").parse().expect("the count is a number");
            if last.replace(calls) == Some(calls) {
                return calls;
            }
            thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if !matches!(self.process.try_wait(), Ok(None)) {
            return;
        }
        // `Child::kill` would give nginx and Varnish no chance to stop their workers.
        let kill = format!("kill {}", self.process.id());
        let asked = Command::new("sh").args(["-c", &kill]).status();
        if !asked.is_ok_and(|status| status.success()) {
            let _ = self.process.kill();
        }
        let _ = self.process.wait();
    }
}

fn free_address() -> SocketAddr {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    let address = listener.and_then(|it| it.local_addr());
    address.expect("loopback has a free port")
}
