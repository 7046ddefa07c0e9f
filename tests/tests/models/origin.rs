//! An HTTP origin that answers at random, and knows from its record what a cache may repeat.

use axum::extract::Request;
use axum::response::Response;
use cache_core::{Clock, MockClock};
use cache_tower::Tags;
use fastrand::Rng;
use http::Method;

use crate::fleet::TICK;
use crate::wire::{ok, response, streamed};

/// The size of a `no-store` body. It is more than all the others together, so that a cache's
/// weight shows whether it holds one.
pub const HEAVY: usize = 128 << 10;

#[derive(Clone, Copy, Debug)]
pub struct Asked {
    pub step: usize,
    pub path: usize,
    pub user: Option<u8>,
    pub theme: u8,
    pub no_store: bool,
}

/// One response. Its body is its place in the record.
#[derive(Clone, Debug)]
pub struct Said {
    pub to: Asked,
    scope: &'static str,
    varies: bool,
    /// For how many seconds it may be used without asking again, and in place of an error.
    usable_for: u64,
    covers_for: u64,
    /// The time and the step at which it was last sent or confirmed.
    confirmed: (u64, usize),
    headers: String,
}

pub struct Origin {
    random: Rng,
    clock: MockClock,
    pub said: Vec<Said>,
    /// The step of the last error.
    pub failed: usize,
}

impl Origin {
    pub fn new(random: Rng, clock: MockClock) -> Self {
        Self {
            random,
            clock,
            said: Vec::new(),
            failed: 0,
        }
    }

    pub fn answer(&mut self, request: Request) -> Response {
        if request.method() == Method::PUT {
            return response(204, "", "");
        }
        let to = *request.extensions().get::<Asked>().unwrap();
        let confirmed = (self.clock.now().as_secs(), to.step);
        if self.random.u8(..12) == 0 {
            self.failed = to.step;
            return response(503, "", "");
        }
        if let Some(etag) = request.headers().get("if-none-match") {
            let id: usize = etag.to_str().unwrap().trim_matches('"').parse().unwrap();
            let said = &mut self.said[id];
            assert!(said.scope != "no-store", "{to:?} revalidates {said:?}");
            if self.random.bool() {
                said.confirmed = confirmed;
                return response(304, &said.headers, "");
            }
        }

        let (id, said) = (self.said.len(), self.invent(to, confirmed));
        let heavy = said.scope == "no-store" || to.no_store;
        let text = format!("{id}{}", " ".repeat(if heavy { HEAVY } else { 0 }));
        let mut response = match self.random.bool() {
            true => ok(&said.headers, streamed(text)),
            false => ok(&said.headers, text),
        };
        let tags = Tags::new([format!("page/{}", to.path)]);
        response.extensions_mut().insert(tags);
        self.said.push(said);
        response
    }

    fn invent(&mut self, to: Asked, confirmed: (u64, usize)) -> Said {
        let random = &mut self.random;
        let scopes = [
            "x",
            "x",
            "public",
            "public",
            "private",
            "no-store",
            "no-cache",
            "must-revalidate",
        ];
        let (scope, varies) = (random.choice(scopes).unwrap(), random.bool());
        let [max_age, age] = [8, 3].map(|limit| random.u64(..limit) * TICK);
        let [revalidating, erring] = [3, 5].map(|ticks| random.u64(..2) * ticks * TICK);
        let mut headers = format!(
            "cache-control: {scope}, max-age={max_age}, stale-while-revalidate={revalidating}, \
            stale-if-error={erring}\nage: {age}"
        );
        headers += if varies { "\nvary: x-theme" } else { "" };
        if random.bool() {
            headers += &format!("\netag: \"{}\"", self.said.len());
        }
        let life = |window: u64| match scope {
            "no-cache" => 0,
            "must-revalidate" => max_age.saturating_sub(age),
            _ => (max_age + window).saturating_sub(age),
        };
        Said {
            to,
            scope,
            varies,
            usable_for: life(revalidating),
            covers_for: life(erring),
            confirmed,
            headers,
        }
    }

    /// What is wrong with giving a response that was made for another request to this one.
    pub fn objection(
        &self,
        said: &Said,
        asked: Asked,
        partitioned: bool,
        written_at: usize,
    ) -> Option<&'static str> {
        let entitled = match (said.to.user, asked.user) {
            (None, None) => said.scope != "private",
            (owner, user) if partitioned => owner == user,
            _ => said.scope == "public",
        };
        let (at, step) = said.confirmed;
        let age = self.clock.now().as_secs() - at;
        let covers = self.failed > step && age < said.covers_for;
        let rules = [
            (entitled, "crosses users"),
            (
                step == asked.step || age < said.usable_for || covers,
                "is older than its headers allow",
            ),
            (said.scope != "no-store", "is marked no-store"),
            (!said.to.no_store, "was asked for with no-store"),
            (said.to.path == asked.path, "is for another URL"),
            (said.to.step > written_at, "has survived a write"),
            (
                !said.varies || said.to.theme == asked.theme,
                "is another variant",
            ),
        ];
        rules.iter().find(|(kept, _)| !kept).map(|rule| rule.1)
    }
}
