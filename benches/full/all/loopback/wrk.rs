//! One second of load from wrk.

use std::path::PathBuf;

use super::host::{Host, Side, find};
use super::server::Server;

pub const CONNECTIONS: usize = 64;

/// Runs only at the end, so wrk keeps its fast path.
const SUMMARY: &str = r#"
function done(summary, latency)
  local e = summary.errors
  io.write(string.format("\n%d %d %d %d %d\n", summary.requests, summary.duration, summary.bytes,
    e.connect + e.read + e.write + e.status + e.timeout, latency:percentile(99)))
end
"#;

pub struct Wrk<'a> {
    host: &'a Host,
    program: PathBuf,
}

/// A request, and the size of the body that answers it.
#[derive(Clone, Copy)]
pub struct Load {
    pub method: &'static str,
    pub path: &'static str,
    pub size: usize,
}

pub struct Round {
    pub requests: usize,
    pub per_second: f64,
    pub p99_micros: f64,
}

impl<'a> Wrk<'a> {
    pub fn find(host: &'a Host) -> Option<Self> {
        find("wrk").map(|program| Self { host, program })
    }

    pub fn run(&self, server: &Server, load: Load) -> Round {
        let script = format!("wrk.method = {:?}{SUMMARY}", load.method);
        let mut command = self.host.command(Side::Client, &self.program);
        command.args(["-d", "1s", "-c", &CONNECTIONS.to_string()]);
        command.args(["-t", &self.host.workers.min(CONNECTIONS).to_string()]);
        command.arg("-s").arg(self.host.write("load.lua", &script));
        command.arg(format!("http://{}{}", server.address, load.path));
        let output = command.output().expect("wrk starts");

        let text = String::from_utf8_lossy(&output.stdout);
        let summary = text.lines().last().unwrap_or_default().split(' ');
        let summary = Vec::from_iter(summary.map_while(|it| it.parse::<usize>().ok()));
        let [requests, micros, bytes, errors, p99] = summary[..] else {
            panic!("wrk failed: {}", String::from_utf8_lossy(&output.stderr));
        };
        assert!(
            errors == 0 && requests > 0 && bytes >= requests * load.size,
            "{} did not answer every request in full:\n{text}",
            server.name
        );
        Round {
            requests,
            per_second: requests as f64 * 1e6 / micros as f64,
            p99_micros: p99 as f64,
        }
    }
}
