//! Key encodings are injective. Each test cuts one short text into fields in many ways, so that the
//! inputs differ only in where their fields end, and numbers the inputs with a plain map.

use std::collections::HashMap;
use std::convert::Infallible;
use std::fmt::Debug;
use std::hash::Hash;

use cache_core::{Cache, Key, MockClock};
use cache_tower::CacheLayer;
use fastrand::Rng;
use http::Request;
use serde::Serialize;
use tests::{MemoryStore, secs};
use tower::{Layer, ServiceExt};

use crate::wire::{Got, ok};

/// Fields that are often empty, and together are up to three of `pieces`.
fn fields<const N: usize>(random: &mut Rng, pieces: &[&str]) -> [String; N] {
    let mut fields = [const { String::new() }; N];
    for _ in 0..random.u8(..4) {
        fields[random.usize(..N)] += random.choice(pieces).unwrap();
    }
    fields
}

/// Any of the items, in their order.
fn some<T>(random: &mut Rng, items: impl IntoIterator<Item = T>) -> Vec<T> {
    items.into_iter().filter(|_| random.u8(..3) == 0).collect()
}

/// Gives equal inputs one number.
struct Numbers<T>(HashMap<T, usize>);

impl<T: Hash + Eq + Clone + Debug> Numbers<T> {
    fn of(&mut self, input: &T) -> usize {
        let next = self.0.len();
        *self.0.entry(input.clone()).or_insert(next)
    }

    fn check(&mut self, input: &T, found: usize) {
        if found != self.of(input) {
            let other = self.0.iter().find(|(_, number)| **number == found);
            panic!("{input:?} has the key of {other:?}");
        }
    }
}

#[test]
fn keys_of_many_fields_are_equal_only_if_their_fields_are() {
    let (mut random, mut numbers) = (Rng::with_seed(1), Numbers(HashMap::new()));
    let mut digests = HashMap::new();
    for _ in 0..30_000 {
        let pieces = ["1", "=", "=0:", "Q0:", "Q:=:", "H0:=0:", "U0:", "V1:1", "é"];
        let [path, user, a, b, c, d] = fields(&mut random, &pieces);
        let params = some(&mut random, [("", a), ("1", b)]);
        let headers = some(&mut random, [("", c), ("", d)]);
        let (user, version) = (some(&mut random, [user]), some(&mut random, [1]));

        let key = Key::builder(&path);
        let key = params.iter().fold(key, |key, (n, v)| key.param(*n, v));
        let key = headers.iter().fold(key, |key, (n, v)| key.header(n, v));
        let key = user.iter().fold(key, |key, user| key.user(user));
        let key = version.iter().fold(key, |key, &it| key.version(it)).build();
        let input = (path, params, headers, user, version);
        let found = *digests.entry(key.digest()).or_insert(numbers.of(&input));
        numbers.check(&input, found);
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
enum Part {
    Unit(()),
    Byte(u8),
    Signed(i8),
    Wide(u16),
    Truth(bool),
    Letter(char),
    Text(String),
    List(Vec<Part>),
}

fn parts(random: &mut Rng, depth: u8) -> Vec<Part> {
    let texts: [_; 3] = fields(random, &["T", "TT", ".", "[", "U", "\0"]);
    let part = |text| match random.u8(..if depth < 2 { 12 } else { 9 }) {
        0 => Part::Unit(()),
        1 => Part::Byte(random.u8(..2)),
        2 => Part::Signed(random.i8(0..2)),
        3 => Part::Wide(random.u16(..2)),
        4 => Part::Truth(random.bool()),
        5 => Part::Letter('T'),
        6..9 => Part::Text(text),
        _ => Part::List(parts(random, depth + 1)),
    };
    let parts = texts.map(part);
    some(random, parts)
}

#[tokio::test]
async fn a_store_tells_apart_names_versions_and_keys() {
    let (mut random, mut numbers) = (Rng::with_seed(2), Numbers(HashMap::new()));
    let (store, clock) = (MemoryStore::default(), MockClock::new());
    let caches = [("n", 0), ("n", 1), ("n1", 0), ("n", 10), ("n0", 0)].map(|(name, version)| {
        let cache = Cache::builder().name(name).version(version).ttl(secs(60));
        let cache = cache.capacity(0).clock(clock.clone());
        cache.store(store.clone()).build()
    });
    for _ in 0..10_000 {
        let input = (random.usize(..caches.len()), parts(&mut random, 0));
        let number = numbers.of(&input);
        let read = caches[input.0].get_or_insert_with(&input.1, || async { number });
        numbers.check(&input, read.await);
    }
    assert!(numbers.0.len() > 1_000 && store.records().len() == numbers.0.len());
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Asked {
    scheme: &'static str,
    host: String,
    path: String,
    query: Vec<String>,
    partition: Vec<String>,
    /// The lines of two key headers, and of two that the response varies on.
    lines: [Vec<String>; 4],
}

#[tokio::test]
async fn requests_share_a_response_only_if_all_of_their_key_is_equal() {
    const NAMES: [&str; 4] = ["x-a", "x-b", "x-c", "x-d"];
    let (mut random, mut numbers) = (Rng::with_seed(3), Numbers(HashMap::new()));
    let layer = CacheLayer::builder()
        .clock(MockClock::new())
        .key_headers(&NAMES[..2])
        .max_variants(1_000)
        .partition(|head| head.extensions.get::<Asked>()?.partition.first().cloned())
        .build();
    let mut repeats = 0;
    for _ in 0..10_000 {
        let [host, path, query, partition, a, b, c, d, e, f] =
            fields(&mut random, &["a", "a", "http", "x-d"]);
        let asked = Asked {
            scheme: random.choice(["", "", "", "http", "https"]).unwrap(),
            host: format!("h{host}"),
            path: format!("/{path}"),
            query: some(&mut random, [query]),
            partition: some(&mut random, [partition]),
            lines: [vec![a, b], vec![c], vec![d, e], vec![f]].map(|it| some(&mut random, it)),
        };

        let query = String::from_iter(asked.query.iter().map(|query| format!("?{query}")));
        let mut request = match asked.scheme {
            "" => Request::get(format!("{}{query}", asked.path)).header("host", &asked.host),
            scheme => Request::get(format!("{scheme}://{}{}{query}", asked.host, asked.path)),
        };
        for (name, lines) in NAMES.iter().zip(&asked.lines) {
            request = lines
                .iter()
                .fold(request, |it, line| it.header(*name, line));
        }
        let request = request.extension(asked.clone()).body(String::new());
        repeats += u64::from(numbers.0.contains_key(&asked));
        let number = numbers.of(&asked);
        let handler = tower::service_fn(move |_| async move {
            let said = "cache-control: max-age=60\nvary: x-c, x-d";
            Ok::<_, Infallible>(ok(said, number.to_string()))
        });
        let response = layer.layer(handler).oneshot(request.unwrap()).await;
        let got = Got::read(response.unwrap()).await;
        numbers.check(&asked, got.body.parse().unwrap());
    }
    assert!(repeats > 1_000 && numbers.0.len() > 1_000);
    assert_eq!(layer.stats().count(cache_core::Outcome::Hit), repeats);
}
