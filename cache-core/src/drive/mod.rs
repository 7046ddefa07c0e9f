//! Carries out the steps of the [protocol](crate::protocol) on a cache's memory and store.
//!
//! [`driver`] does that for one read, as far as the call to the origin. A [`Load`] does the rest.
//! Bulk reads, blocking reads, watches and the other crates are built from those two.

mod blocking;
mod bulk;
mod driver;
mod engine;
mod errors;
mod load;
mod optional;
mod reader;
mod revalidate;
#[cfg(test)]
mod tests;
pub(crate) mod watch;

pub(crate) use self::bulk::read_many;
pub(crate) use self::engine::Config;
pub use self::engine::Engine;
pub use self::errors::{ErrorRules, Sharing};
pub use self::load::Load;
pub(crate) use self::load::{Revalidating, joined};
pub(crate) use self::optional::OptionalSteps;
pub use self::reader::{Cached, Reader, Turn};
pub use self::revalidate::{Loaded, Previous};

type Boxed<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;
