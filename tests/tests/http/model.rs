//! Random requests, users, headers and clock steps, judged by a record of all that the origin said.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::extract::Request;
use axum::response::Response;
use cache_core::{Clock, MockClock};
use cache_tower::{CacheLayer, Outcome, Tags};
use fastrand::Rng;
use http::Method;
use tests::MemoryStore;
use tower::{Layer, ServiceExt};

use crate::rig::*;

#[derive(Clone, Copy, Debug, Default)]
struct Asked {
    step: usize,
    path: usize,
    user: Option<u8>,
    theme: u8,
}

/// One response of the origin. Its body is its place in the record.
#[derive(Clone, Debug)]
struct Said {
    to: Asked,
    scope: &'static str,
    varies: bool,
    /// For how many seconds it may be used without asking again.
    usable_for: u64,
    confirmed_at: u64,
    headers: String,
}

struct Origin {
    random: Rng,
    clock: MockClock,
    said: Vec<Said>,
    /// The step at which each response was last sent or confirmed.
    steps: Vec<usize>,
}

impl Origin {
    fn answer(&mut self, request: Request) -> Response {
        if request.method() == Method::PUT {
            return response(204, "", "");
        }
        let (to, now) = (
            *request.extensions().get::<Asked>().unwrap(),
            self.clock.now().as_secs(),
        );
        let random = &mut self.random;
        if let Some(etag) = request
            .headers()
            .get("if-none-match")
            .filter(|_| random.bool())
        {
            let id: usize = etag.to_str().unwrap().trim_matches('"').parse().unwrap();
            (self.said[id].confirmed_at, self.steps[id]) = (now, to.step);
            return response(304, &self.said[id].headers, "");
        }
        let scopes = [
            "x", "x", "public", "public", "private", "no-store", "no-cache",
        ];
        let scope = random.choice(scopes).unwrap();
        let (id, varies) = (self.said.len(), random.bool());
        let (max_age, window, age) = (random.u64(..8), random.u64(..2) * 3, random.u64(..3));
        let mut headers = format!(
            "cache-control: {scope}, max-age={max_age}, stale-while-revalidate={window}\nage: {age}"
        );
        headers += if varies { "\nvary: x-theme" } else { "" };
        if random.bool() {
            headers += &format!("\netag: \"{id}\"");
        }
        let text = format!("<<{id}>>");
        let mut response = ok(
            &headers,
            if random.bool() {
                streamed(text)
            } else {
                text.into()
            },
        );
        let tags = Tags::new([format!("page/{}", to.path)]);
        response.extensions_mut().insert(tags);
        self.steps.push(to.step);
        self.said.push(Said {
            to,
            scope,
            varies,
            usable_for: (max_age + window).saturating_sub(age) * u64::from(scope != "no-cache"),
            confirmed_at: now,
            headers,
        });
        response
    }

    /// Whether a response that was made for another request may answer this one.
    fn allows(&self, id: usize, asked: Asked, partitioned: bool, written_at: usize) -> bool {
        let said = &self.said[id];
        let entitled = match (said.to.user, asked.user) {
            (None, None) => said.scope != "private",
            (owner, user) if partitioned => owner == user,
            _ => said.scope == "public",
        };
        let age = self.clock.now().as_secs() - said.confirmed_at;
        entitled
            && said.scope != "no-store"
            && said.to.path == asked.path
            && said.to.step > written_at
            && (!said.varies || said.to.theme == asked.theme)
            && (self.steps[id] == asked.step || age < said.usable_for)
    }
}

/// Gives the number of answers that came from memory, and from the store.
async fn run(seed: u64, store: Option<MemoryStore>) -> [u64; 2] {
    let (mut random, clock, partitioned) = (Rng::with_seed(seed), MockClock::new(), seed % 2 == 1);
    let origin = Arc::new(Mutex::new(Origin {
        random: random.fork(),
        clock: clock.clone(),
        said: Vec::new(),
        steps: Vec::new(),
    }));
    let layers = Vec::from_iter((0..=usize::from(store.is_some())).map(|_| {
        let mut cache = CacheLayer::builder().name("model").clock(clock.clone());
        if partitioned {
            cache = cache.partition(|head| Some(head.extensions.get::<Asked>()?.user?.to_string()));
        }
        if let Some(store) = &store {
            cache = cache.store(store.another_process());
        }
        cache.build()
    }));
    let shared = Arc::clone(&origin);
    let handler = tower::service_fn(move |request| {
        std::future::ready(Ok::<_, Infallible>(shared.lock().unwrap().answer(request)))
    });

    let mut written_at = [0; 2];
    for step in 1..=400 {
        let layer = &layers[random.usize(..layers.len())];
        let (path, theme) = (random.usize(..2), random.u8(..2));
        let user = random.choice([None, None, Some(1), Some(2)]).unwrap();
        let asked = Asked {
            step,
            path,
            user,
            theme,
        };
        let send = async |method| {
            let cookie = user.map_or(String::new(), |user| format!("cookie: {user}"));
            let text = format!("{method} /{path}\nx-theme: {theme}\n{cookie}");
            let mut request = request(([127, 0, 0, 1], 80).into(), &text);
            request.extensions_mut().insert(asked);
            let response = layer.layer(handler.clone()).oneshot(request);
            Got::read(eventually("a response", response).await.unwrap()).await
        };
        match random.u8(..40) {
            0..6 => clock.advance(secs(1)),
            6 => {
                send("PUT").await;
                written_at[path] = step;
            }
            7 => {
                layer
                    .tagged(format!("page/{path}"))
                    .invalidate()
                    .await
                    .unwrap();
                written_at[path] = step;
            }
            _ => {
                let id: usize = send("GET")
                    .await
                    .body
                    .trim_matches(['<', '>'])
                    .parse()
                    .unwrap();
                let origin = origin.lock().unwrap();
                let said = &origin.said[id];
                assert!(
                    said.to.step == step || origin.allows(id, asked, partitioned, written_at[path]),
                    "seed {seed}: {asked:?} got {said:?}"
                );
            }
        }
        // A refresh in the background ends within its step.
        for _ in 0..10 {
            tokio::task::yield_now().await;
        }
        for record in store.iter().flat_map(|store| store.records().into_values()) {
            let text = String::from_utf8_lossy(record.bytes());
            assert!(
                !text.contains("no-store,") && !text.contains("private,"),
                "seed {seed}"
            );
        }
    }
    let count = |outcome| {
        layers
            .iter()
            .map(|layer| layer.stats().count(outcome))
            .sum()
    };
    [count(Outcome::Hit), count(Outcome::StoreHit)]
}

#[tokio::test]
async fn no_answer_crosses_users_outlives_its_headers_or_survives_a_write() {
    for seed in 0..8 {
        let [hits, _] = run(seed, None).await;
        assert!(hits > 20, "{hits}");
    }
}

#[tokio::test]
async fn nor_does_one_in_two_processes_on_a_store() {
    for seed in 0..8 {
        let [hits, store_hits] = run(seed, Some(MemoryStore::default())).await;
        assert!(hits > 10 && store_hits > 3, "{hits} {store_hits}");
    }
}
