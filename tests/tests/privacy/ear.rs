//! Everything that the process says, in one text.

use std::fmt::Debug;
use std::io::{self, Write};
use std::sync::{Mutex, Once};

use metrics_exporter_prometheus::PrometheusBuilder;
use tracing_subscriber::fmt::format::FmtSpan;

/// Every key, tag, value and password of these tests.
pub const SECRET: &str = "555-0199";

static HEARD: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct Ear;

impl Write for Ear {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        HEARD.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Hears the logs, at the most verbose level.
pub fn listen() {
    static START: Once = Once::new();
    START.call_once(|| {
        let logs = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
        let logs = logs.with_span_events(FmtSpan::FULL);
        logs.with_writer(|| Ear).init();
    });
}

pub fn hear(item: &impl Debug) {
    let text = format!("{item:?} {item:#?}\n");
    Ear.write_all(text.as_bytes()).unwrap();
}

/// Hears the metrics and stats too. `expected` shows that there was something to hear.
pub fn assert_discreet(expected: &[&str], also_secret: &[&str]) {
    let recorder = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, cache_core::publish_metrics);
    hear(&recorder.handle().render());
    for stats in cache_core::stats() {
        hear(&(stats.to_string(), stats));
    }

    let heard = String::from_utf8_lossy(&HEARD.lock().unwrap()).into_owned();
    for text in expected.iter().chain(&["cache_reads_total"]) {
        assert!(heard.contains(text), "{text} is not in {heard}");
    }
    let as_bytes = format!("{:?}", SECRET.as_bytes());
    let secrets = [SECRET, as_bytes.trim_matches(['[', ']'])];
    for text in secrets.iter().chain(also_secret) {
        assert!(!heard.contains(text), "{text} is in {heard}");
    }
}
