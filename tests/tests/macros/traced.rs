//! Beside `#[instrument]`: below `#[cached]` it sees every call, above it only loads.

use async_trait::async_trait;
use cache_core::cached;
use tracing::span::{Attributes, Id};
use tracing::{Subscriber, instrument};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::support::{Origin, sandbox};

struct CountSpans(Origin);

impl<S: Subscriber> Layer<S> for CountSpans {
    fn on_new_span(&self, span: &Attributes<'_>, _: &Id, _: Context<'_, S>) {
        if span.metadata().target() == module_path!() {
            self.0.call();
        }
    }
}

#[cached(ttl = 60)]
#[instrument(err)]
async fn every_call(text: &str) -> Result<u8, std::num::ParseIntError> {
    Ok(text.parse::<u8>()? + 1)
}

#[instrument(err)]
#[cached(ttl = 60, detach)]
async fn only_loads(text: &str) -> Result<u8, std::num::ParseIntError> {
    Ok(text.parse::<u8>()? + 1)
}

#[async_trait]
trait Boxed {
    async fn every_call(&self, id: u8) -> u8;
    async fn only_loads(&self, pair: (u8, u8)) -> u8;
}

#[async_trait]
impl Boxed for u8 {
    #[cached(ttl = 60, key = (self, id))]
    #[instrument]
    async fn every_call(&self, id: u8) -> u8 {
        self + id
    }

    #[instrument(skip_all, fields(this = self))]
    #[cached(ttl = 60, key = (self, a, b), detach)]
    async fn only_loads(&self, (a, b): (u8, u8)) -> u8 {
        self + a + b
    }
}

#[tokio::test]
async fn the_order_of_the_attributes_chooses_what_is_traced() {
    let (_sandbox, spans) = (sandbox(), Origin::default());
    let subscriber = tracing_subscriber::registry().with(CountSpans(spans.clone()));
    let _default = tracing::subscriber::set_default(subscriber);

    assert_eq!(
        [every_call("1").await, every_call("1").await],
        [Ok(2), Ok(2)]
    );
    assert_eq!(spans.calls(), 2);
    assert_eq!(
        [only_loads("1").await, only_loads("1").await],
        [Ok(2), Ok(2)]
    );
    assert_eq!(spans.calls(), 3);
    assert_eq!([1.every_call(2).await, 1.every_call(2).await], [3, 3]);
    assert_eq!(spans.calls(), 5);
    assert_eq!(
        [1.only_loads((2, 3)).await, 1.only_loads((2, 3)).await],
        [6, 6]
    );
    assert_eq!(spans.calls(), 6);
}
