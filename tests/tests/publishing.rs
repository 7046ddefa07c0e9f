//! Metrics that nobody asks for. This is a program of its own, to install the global recorder.

use std::time::{Duration, Instant};

use cache_core::Cache;
use metrics_exporter_prometheus::PrometheusBuilder;

#[tokio::test]
async fn stats_reach_the_recorder_again_and_again_unasked() {
    let recorder = PrometheusBuilder::new().install_recorder().unwrap();
    let cache = Cache::builder().name("squares").build();
    for n in 1..=2 {
        cache.get_or_insert_with(&n, || async { n * n }).await;
        let (line, start) = (
            format!("cache_entries{{cache=\"squares\"}} {n}"),
            Instant::now(),
        );
        // The publisher's timer is the system's, whatever clocks the caches have.
        while !recorder.render().contains(&line) {
            assert!(start.elapsed().as_secs() < 30, "{}", recorder.render());
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}
