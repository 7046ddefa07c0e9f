//! The machine's programs and cores, and a folder for configuration.
//!
//! Varnish has a thread for each connection and no number of workers. So the servers are made equal
//! by holding each to the same half of the cores, while wrk has the other half.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt, fs};

use tempfile::TempDir;

pub struct Host {
    /// How many threads a server gets, and how many wrk gets.
    pub workers: usize,
    /// The cores of the servers and of wrk, as lists for taskset.
    halves: Option<[String; 2]>,
    folder: TempDir,
}

#[derive(Clone, Copy)]
pub enum Side {
    Server,
    Client,
}

impl Host {
    pub fn new() -> Self {
        let workers = (benches::cores() / 2).max(1);
        let cores = find("taskset").and_then(|_| allowed_cores());
        let halves = cores.filter(|it| it.len() >= 2 * workers).map(|cores| {
            [&cores[..workers], &cores[cores.len() - workers..]].map(|half| half.join(","))
        });
        let folder = TempDir::new().expect("a temporary folder can be made");
        Self {
            workers,
            halves,
            folder,
        }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file into the folder.
    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder().join(name);
        fs::write(&path, text).expect("the temporary folder can be written");
        path
    }

    /// A command that runs on the cores of `side`.
    pub fn command(&self, side: Side, program: &Path) -> Command {
        let Some(halves) = &self.halves else {
            return Command::new(program);
        };
        let mut command = Command::new("taskset");
        command.args(["-c", &halves[side as usize]]).arg(program);
        command
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "workers for each server and for wrk: {}, ", self.workers)?;
        match &self.halves {
            Some([server, client]) => write!(f, "servers on CPU {server} and wrk on CPU {client}"),
            None => f.write_str("not pinned, so Varnish may use more cores than the others"),
        }
    }
}

/// Where `program` is installed. Servers lie in `sbin`, which a user's path often lacks.
pub fn find(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(["/usr/sbin".into(), "/usr/local/sbin".into()]);
    folders.map(|it| it.join(program)).find(|it| it.is_file())
}

fn allowed_cores() -> Option<Vec<String>> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let (_, rest) = status.split_once("Cpus_allowed_list:")?;
    let mut cores = Vec::new();
    for range in rest.split_whitespace().next()?.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let range = first.parse::<usize>().ok()?..=last.parse().ok()?;
        cores.extend(range.map(|core| core.to_string()));
    }
    Some(cores)
}
