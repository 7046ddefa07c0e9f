//! Keeping a key current for a screen, a config reader or an event feed.

mod builder;
mod fetch;
mod stream;
mod task;
mod triggers;

pub use self::builder::WatchBuilder;
pub use self::stream::Watch;
pub use self::triggers::Triggers;
