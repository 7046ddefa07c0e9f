//! `CacheLayer` under wrk, beside a bare axum handler, nginx and Varnish.

mod host;
mod server;
mod wrk;

use std::iter;

use benches::Report;
use benches::race::{Contender, Score, race_for_figures};
use benches::report::Target;
use benches_full::site::{LARGE, SMALL};

use self::host::Host;
use self::server::Server;
use self::wrk::{CONNECTIONS, Load, Wrk};

const ROUNDS: usize = 17;

/// A server, and the one whose handler shows what it passed on.
struct Route<'a> {
    front: &'a Server,
    origin: &'a Server,
    caches: bool,
}

pub fn under_wrk(report: &mut Report) {
    let host = Host::new();
    let Some(wrk) = Wrk::find(&host) else {
        return report.left_out("Requests over loopback", "wrk is not installed");
    };
    report.note(&format!(
        "Over loopback: {host}, {CONNECTIONS} connections."
    ));
    let layer = Server::axum(&host, "CacheLayer", "layer");
    let bare = Server::axum(&host, "bare axum", "bare");
    // What axum spends on any layer.
    let empty = Server::axum(&host, "axum with an empty layer", "empty");
    let mut proxies = Vec::new();
    for (name, proxy) in [
        ("nginx", Server::nginx(&host, &bare)),
        ("Varnish", Server::varnish(&host, &bare)),
    ] {
        let work = format!("Hit over loopback beside {name}");
        match proxy {
            Some(proxy) => proxies.push(proxy),
            None => report.left_out(&work, &format!("{name} is not installed")),
        }
    }

    let route = |front, origin, caches| Route {
        front,
        origin,
        caches,
    };
    for (path, size) in [("/small", SMALL), ("/large", LARGE)] {
        let work = format!("Hit over loopback, {} KiB", size / 1024);
        let mut routes = vec![route(&layer, &layer, true), route(&bare, &bare, false)];
        routes.extend(proxies.iter().map(|proxy| route(proxy, &bare, true)));
        let method = "GET";
        let [rates, tails] = measure(report, &work, &wrk, Load { method, path, size }, &routes);
        let title = format!("{work}: requests per second, higher is better");
        report.chart("loopback", title, &rates);

        compare(report, &work, "requests", &rates, 1, Target::AtLeast(0.95));
        for proxy in 2..routes.len() {
            compare(report, &work, "requests", &rates, proxy, Target::Above(1.0));
            compare(report, &work, "p99", &tails, proxy, Target::Below(1.0));
        }
    }
    for (method, path) in [("GET", "/no-store"), ("POST", "/write")] {
        let work = format!("Uncacheable {method} over loopback, 1 KiB");
        let routes = [&layer, &bare, &empty].map(|server| route(server, server, false));
        let size = SMALL;
        let [rates, _] = measure(report, &work, &wrk, Load { method, path, size }, &routes);
        compare(report, &work, "requests", &rates, 1, Target::AtLeast(0.95));
    }
}

/// Prints and returns the requests per second and the 99th percentiles.
fn measure(
    report: &Report,
    work: &str,
    wrk: &Wrk,
    load: Load,
    routes: &[Route],
) -> [Vec<Score>; 2] {
    let contenders = routes.iter().map(|route| contender(wrk, load, route));
    let [rates, tails] = race_for_figures(ROUNDS, contenders.collect());
    let rows = iter::zip(&rates, &tails)
        .enumerate()
        .map(|(index, (rate, tail))| {
            let mut cells = vec![rate.name.clone()];
            for (it, ours) in [(rate, &rates[0]), (tail, &tails[0])] {
                let ratio = (index > 0).then(|| ours.samples.over(&it.samples).to_string());
                cells.extend([it.samples.to_string(), ratio.unwrap_or_default()]);
            }
            cells
        });
    let ratio = "CacheLayer ÷ this";
    report.table(
        work,
        &["", "Requests per second", ratio, "p99, µs", ratio],
        rows,
    );
    [rates, tails]
}

fn contender<'a>(wrk: &'a Wrk, load: Load, route: &'a Route) -> Contender<'a, [f64; 2]> {
    let name = route.front.name;
    if route.caches {
        assert_eq!(route.front.get(load.path).len(), load.size, "{name}'s body");
    }
    let mut is_warm = false;
    Contender::new(name, move || {
        let before = route.origin.calls();
        let round = wrk.run(route.front, load);
        let calls = route.origin.calls() - before;
        if !route.caches {
            assert!(
                calls >= round.requests,
                "{name} answered without its handler"
            );
        } else if is_warm {
            assert_eq!(calls, 0, "{name} missed");
        }
        is_warm = true;
        [round.per_second, round.p99_micros]
    })
}

fn compare(report: &mut Report, work: &str, of: &str, all: &[Score], peer: usize, target: Target) {
    let figure = format!("{of} ÷ {}'s", all[peer].name);
    let ratio = all[0].samples.over(&all[peer].samples);
    report.target(work, &figure, &ratio, target);
}
