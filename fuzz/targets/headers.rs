//! Every HTTP field that the layer reads, in two exchanges for one URL.
//!
//! The input is three bytes (the mode, the seconds between the exchanges, a prohibition to add),
//! then the fields of a request, a response, a request and a response, between empty lines.

use axum::body::Body;
use bytes::Bytes;
use cache_core::Outcome;
use cache_tower::CacheLayer;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response};
use tests::secs;

use super::Target;
use crate::site::{Seen, block_on, clock, exchange};

pub const TARGET: Target = Target { check, seeds };

const BODIES: [&str; 2] = ["0123456789", "second"];
const PROHIBITIONS: [(&str, &str); 3] = [
    ("cache-control", "no-store"),
    ("cache-control", "no-cache"),
    ("vary", "*"),
];
const ANY_CASE: &str = "cache-control connection content-type date expires if-modified-since \
    last-modified pragma range vary";
const LISTS: &str = "accept-encoding accept-language age cache-control cdn-cache-control \
    connection content-language if-none-match pragma vary";

fn check(input: &[u8]) {
    let Some((&[mode, seconds, prohibition], text)) = input.split_first_chunk() else {
        return;
    };
    let mut messages = parse(text);
    let prohibition = PROHIBITIONS.get(usize::from(prohibition));
    if let Some(&(name, value)) = prohibition {
        messages[1].append(name, HeaderValue::from_static(value));
    }
    let play = |messages| block_on(play(mode, seconds, messages));
    let seen = play(messages.clone());

    let reused = matches!(seen[1].outcome, Outcome::Hit | Outcome::Stale);
    let overruled = messages[1].contains_key("cdn-cache-control")
        || mentions(&messages[1], "cache-control", "must-understand");
    if prohibition.is_some() && !(mode & 1 != 0 && overruled) {
        assert!(!reused, "{prohibition:?} is not obeyed");
    }
    if reused {
        check_reuse(&seen[1], &messages);
    }

    let summary = |seen: Seen| {
        let how = seen.headers.get_all("cache-status").into_iter().next_back();
        (seen.status, how.cloned(), seen.body)
    };
    let respelled = play(messages.each_ref().map(|fields| respell(fields, &messages)));
    assert_eq!(seen.map(summary), respelled.map(summary), "spelling counts");
}

fn parse(text: &[u8]) -> [HeaderMap; 4] {
    let (mut messages, mut at) = (<[HeaderMap; 4]>::default(), 0);
    for line in text.split(|&byte| byte == b'\n') {
        at = 3.min(at + usize::from(line.is_empty()));
        if let Some(colon) = line.iter().position(|&byte| byte == b':')
            && let Ok(name) = HeaderName::from_bytes(&line[..colon])
            && let Ok(value) = HeaderValue::from_bytes(line[colon + 1..].trim_ascii())
        {
            messages[at].append(name, value);
        }
    }
    messages
}

async fn play(mode: u8, seconds: u8, [a, b, c, d]: [HeaderMap; 4]) -> [Seen; 2] {
    let clock = clock();
    let mut cache = CacheLayer::builder().clock(clock.clone());
    if mode & 1 != 0 {
        cache = cache.rfc9111();
    }
    if mode & 2 != 0 {
        cache = cache.private();
    }
    if mode & 4 != 0 {
        cache = cache.default_ttl(secs(60)).stale_if_error(secs(60));
    }
    let layer = cache.build();
    // The fields `method` and `status` stand for the first line.
    let send = async |asked: HeaderMap, said: HeaderMap, body| {
        let (mut request, mut response) = (Request::default(), Response::new(Body::from(body)));
        let method = asked.get("method").map(|it| it.as_bytes().try_into());
        let status = said.get("status").map(|it| it.as_bytes().try_into());
        *request.method_mut() = method.and_then(Result::ok).unwrap_or_default();
        *response.status_mut() = status.and_then(Result::ok).unwrap_or_default();
        (*request.headers_mut(), *response.headers_mut()) = (asked, said);
        exchange(&layer, request, response).await
    };
    let first = send(a, b, BODIES[0]).await;
    clock.advance(secs(seconds.into()));
    [first, send(c, d, BODIES[1]).await]
}

/// What comes from memory is the first body, or the part of it that it claims to be.
fn check_reuse(seen: &Seen, [_, _, request, _]: &[HeaderMap; 4]) {
    let body = Bytes::from(BODIES[0]);
    match seen.status {
        206 => {
            let range = seen.headers["content-range"].to_str().unwrap();
            let range = range.strip_prefix("bytes ").unwrap().strip_suffix("/10");
            let (first, last) = range.unwrap().split_once('-').unwrap();
            let range = first.parse::<usize>().unwrap()..=last.parse().unwrap();
            assert!(request.contains_key("range") && seen.body == body[range]);
        }
        304 => {
            let conditions = ["if-none-match", "if-modified-since"];
            assert!(conditions.iter().any(|name| request.contains_key(*name)));
        }
        416 => assert!(request.contains_key("range")),
        _ if request.get("method").is_some_and(|it| it == "HEAD") => assert_eq!(seen.body, ""),
        _ => assert_eq!(seen.body, body),
    }
}

fn mentions(fields: &HeaderMap, name: &str, word: &str) -> bool {
    let mut lines = fields.get_all(name).into_iter();
    lines.any(|line| (String::from_utf8_lossy(line.as_bytes()).to_lowercase()).contains(word))
}

/// The same fields in capitals, with each member of a list on a padded line of its own.
fn respell(fields: &HeaderMap, messages: &[HeaderMap; 4]) -> HeaderMap {
    let mut respelled = HeaderMap::new();
    for (name, value) in fields {
        let among = |names: &str| names.split(' ').any(|it| it == name);
        let mut value = value.as_bytes().to_vec();
        // Capitals could make two variants into one.
        if among(ANY_CASE)
            && !messages
                .iter()
                .any(|it| mentions(it, "vary", name.as_str()))
        {
            value.make_ascii_uppercase();
        }
        let quotes = fields
            .get_all(name)
            .iter()
            .any(|it| it.as_bytes().contains(&b'"'));
        if among(LISTS) && !quotes {
            for member in value.split(|&byte| byte == b',') {
                respelled.append(name, [b" ", member, b" "].concat().try_into().unwrap());
            }
        } else {
            respelled.append(name, value.try_into().unwrap());
        }
    }
    respelled
}

fn seeds() -> Vec<Vec<u8>> {
    const EARLY: &str = "Sunday, 09-Sep-01 00:46:40 GMT";
    const NOW: &str = "Sun, 09 Sep 2001 01:46:40 GMT";
    let texts = [
        "\ncache-control: public, max-age=60, a=\"b\\\",c\"\nage: 3, 4\n\nrange: bytes=2-4".into(),
        "\ncache-control: max-age=9\netag: \"a\"\n\nrange: bytes=-3\nif-range: \"a\"".into(),
        "\ncache-control: max-age=9\netag: W/\"a\"\n\nif-none-match: \"b\", \"a\", *".into(),
        "\ncache-control: max-age=9\n\nif-none-match: W/\"ct-sha256-0\", b\npragma: no-cache".into(),
        "\ncache-control: max-age=1, stale-while-revalidate=9\n\nmethod: HEAD".into(),
        "\ncache-control: max-age=1, stale-if-error=9, private\n\n\nstatus: 503".into(),
        "\ncache-control: max-age=2\n\ncache-control: max-stale=9, min-fresh=1, only-if-cached".into(),
        "cookie: a\n\ncache-control: s-maxage=9, proxy-revalidate\n\nauthorization: b".into(),
        "\nstatus: 404\ncache-control: must-understand, must-revalidate, max-age=9\nset-cookie: a".into(),
        "\ncdn-cache-control: max-age=9, public;a=?0\ncache-groups: \"a\", \"b\"\n\nmethod: PUT\n\n\
        cache-group-invalidation: \"a\"\nlocation: /a".into(),
        "method: POST\n\ncontent-location: /\ncache-control: max-age=9\ncontent-length: 10".into(),
        "accept-language: nl, en;q=0.5\naccept-encoding: gzip, br\n\ncache-control: max-age=9\n\
        vary: accept-language, accept-encoding\ncontent-language: nl\n\n\
        accept-language: de;q=0.1, nl\naccept-encoding: gzip,br".into(),
        "accept: text/html\nif-match: a\nupgrade: b\n\ncontent-type: text/event-stream".into(),
        format!("\nexpires: Sun Sep  9 01:47:40 2001\ndate: {NOW}\n\nif-modified-since: {NOW}"),
        format!("\nlast-modified: {EARLY}\ndate: {NOW}\n\nrange: bytes=9-\nif-range: {EARLY}"),
        format!(
            "\ncache-control: no-cache\netag: \"a\"\nlast-modified: {EARLY}\nconnection: a, b\n\n\n\
            status: 304\netag: \"a\"\nvary: a\ncache-control: max-age=9"
        ),
    ];
    let controls = [[0, 5, 9], [1, 5, 9], [6, 5, 9], [0, 5, 0], [1, 0, 1]];
    let seed = |text: &String| controls.map(|control| [&control, text.as_bytes()].concat());
    texts.iter().flat_map(seed).collect()
}
