//! Real processes: a test runs itself again, and finds that it is the child.

use std::env;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use super::DEADLINE;

const FILE: &str = "CACHE_SQLITE_TEST_FILE";
const MARK: &str = "child says: ";

/// In a child, the file to use.
pub fn file() -> Option<PathBuf> {
    env::var_os(FILE).map(PathBuf::from)
}

pub fn say(text: impl std::fmt::Display) {
    println!("{MARK}{text}");
}

/// Blocks until the parent's [`Child::go`].
pub fn wait_for_go() {
    assert_ne!(io::stdin().read_line(&mut String::new()).unwrap(), 0);
}

/// Dropping it sends SIGKILL.
pub struct Child {
    process: process::Child,
    said: Receiver<String>,
}

impl Child {
    pub fn spawn(test: &str, file: &Path) -> Self {
        // With SIGXFSZ ignored, a write past the file size limit fails as on a full disk.
        let mut process = Command::new("sh")
            .args(["-c", r#"trap '' XFSZ; exec "$0" "$@""#])
            .arg(env::current_exe().unwrap())
            .args([test, "--exact", "--nocapture"])
            .env(FILE, file)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(process.stdout.take().unwrap());
        let (say, said) = mpsc::channel();
        thread::spawn(move || {
            for line in output.lines().map_while(Result::ok) {
                if let Some((_, text)) = line.split_once(MARK) {
                    let _ = say.send(text.to_owned());
                }
            }
        });
        Self { process, said }
    }

    pub fn hear(&self) -> String {
        self.said
            .recv_timeout(DEADLINE)
            .expect("the child said nothing")
    }

    pub fn go(&mut self) {
        writeln!(self.process.stdin.as_mut().unwrap()).unwrap();
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
