//! A `redis-server` of our own on a free loopback port. The example and the benchmark use it too.

use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use tempfile::TempDir;

/// Stopped when dropped.
pub struct Server {
    pub port: u16,
    args: Vec<String>,
    folder: TempDir,
    process: Child,
}

impl Server {
    pub fn start() -> Self {
        Self::with(|port| format!("--port {port}"))
    }

    /// Starts with these options, which are given a free port. Tries again if a port is taken.
    pub fn with(options: impl Fn(u16) -> String) -> Self {
        const BASE: &str = r#"--bind 127.0.0.1 --save "" --enable-debug-command local"#;
        Self::launch_with(|port, _| format!("{BASE} {}", options(port)))
    }

    fn launch_with(options: impl Fn(u16, &Path) -> String) -> Self {
        let mut log = String::new();
        for _ in 0..5 {
            let (port, folder) = (free_port(), tempfile::tempdir().unwrap());
            let args: Vec<_> = options(port, folder.path())
                .split_whitespace()
                .map(|arg| arg.trim_matches('"').to_owned())
                .collect();
            match launch(&args, folder.path()) {
                Ok(process) => {
                    return Self {
                        port,
                        args,
                        folder,
                        process,
                    };
                }
                Err(output) => log = output,
            }
        }
        panic!("redis-server does not start:\n{log}");
    }

    /// A Sentinel with these lines in its configuration.
    pub fn sentinel(lines: &str) -> Self {
        Self::launch_with(|port, folder| {
            let config = format!("port {port}\nbind 127.0.0.1\n{lines}");
            fs::write(folder.join("sentinel.conf"), config).unwrap();
            "sentinel.conf --sentinel".to_owned()
        })
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Redis 7.0 tracks every key that a script declares.
    pub fn is_7_0(&self) -> bool {
        self.query::<String>("INFO server")
            .contains("redis_version:7.0.")
    }

    pub fn kill(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }

    /// Stops the process where it is, with its connections open, until [`resume`](Self::resume).
    pub fn pause(&self) {
        self.signal("STOP");
    }

    pub fn resume(&self) {
        self.signal("CONT");
    }

    fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.process.id());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
    }

    /// Starts again on the same port, with whatever was saved.
    pub fn restart(&mut self) {
        self.kill();
        self.process = launch(&self.args, self.folder.path()).unwrap();
    }

    /// Runs one command, split at spaces, on a connection of its own.
    pub fn try_run<T: redis::FromRedisValue>(&self, line: &str) -> redis::RedisResult<T> {
        let mut connection = redis::Client::open(self.url())?.get_connection()?;
        redis::Cmd::new()
            .arg(line.split(' ').collect::<Vec<_>>())
            .query(&mut connection)
    }

    #[track_caller]
    pub fn query<T: redis::FromRedisValue>(&self, line: &str) -> T {
        self.try_run(line)
            .unwrap_or_else(|error| panic!("{line}: {error}"))
    }

    #[track_caller]
    pub fn run(&self, line: &str) {
        self.query::<()>(line);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

pub fn free_port() -> u16 {
    // Below the ports given to outgoing connections, which could take ours during a restart.
    let free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
    std::iter::repeat_with(|| fastrand::u16(12_000..32_000))
        .find(free)
        .unwrap()
}

/// Returns the process once it is ready, or else its log.
fn launch(args: &[String], folder: &Path) -> Result<Child, String> {
    let log = folder.join("log");
    let mut process = Command::new("redis-server")
        .args(args)
        .current_dir(folder)
        .stdin(Stdio::null())
        .stdout(fs::File::create(&log).unwrap())
        .spawn()
        .expect("redis-server is not on PATH; scripts/get-redis fetches one");
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        let output = fs::read_to_string(&log).unwrap_or_default();
        let says = |text| output.to_lowercase().contains(text);
        if says("ready to accept connections") || says("+monitor") {
            return Ok(process);
        }
        if process.try_wait().unwrap().is_some() || Instant::now() > deadline {
            _ = process.kill();
            _ = process.wait();
            return Err(output);
        }
        thread::sleep(Duration::from_millis(5));
    }
}
