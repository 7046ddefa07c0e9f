//! The reader's end of a watch.

use std::fmt;
use std::future::{Future, poll_fn};
use std::mem;
use std::panic::resume_unwind;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use futures_core::Stream;
use parking_lot::Mutex;
use tokio::task::{JoinError, JoinHandle};

use super::watchers::Inbox;
use crate::outcome::Lookup;

/// An item, and the watch's count of invalidations from before it was read.
type Stamped<V, E> = (Result<Lookup<V>, E>, u64);

/// What the reader has yet to take.
pub(super) struct Outbox<V, E> {
    /// What was cached at the start. A quick first load does not overwrite it.
    cached: Option<Stamped<V, E>>,
    latest: Option<Stamped<V, E>>,
    reader: Option<Waker>,
}

impl<V, E> Outbox<V, E> {
    pub(super) fn new(cached: Option<Stamped<V, E>>) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self {
            cached,
            latest: None,
            reader: None,
        }))
    }

    pub(super) fn post(outbox: &Mutex<Self>, item: Stamped<V, E>) {
        let mut outbox = outbox.lock();
        let (unread, reader) = (outbox.latest.replace(item), outbox.reader.take());
        // A reader that is two values behind is slow, and gets only the latest.
        let _cached = outbox.cached.take_if(|_| unread.is_some());
        drop(outbox);
        reader.into_iter().for_each(Waker::wake);
    }

    /// An invalidated value is not yielded, and an erased one may not linger here.
    pub(super) fn purge(outbox: &Mutex<Self>, invalidations: u64) {
        let outdated = |(_, stamp): &mut Stamped<V, E>| *stamp < invalidations;
        let mut outbox = outbox.lock();
        let _purged = (
            outbox.cached.take_if(outdated),
            outbox.latest.take_if(outdated),
        );
        drop(outbox);
    }
}

/// A stream of a key's values, from [`Cache::watch`](crate::Cache::watch).
///
/// It yields what is cached, even if stale, and then each new value or failed load. A slow reader
/// gets the latest, and never one that has been invalidated. Dropping it stops its task and its
/// timers. It ends only with its runtime, or after passing on a panic of its loader.
#[must_use = "a watch stops when it is dropped"]
pub struct Watch<V, E> {
    pub(super) inbox: Arc<Inbox>,
    pub(super) outbox: Arc<Mutex<Outbox<V, E>>>,
    pub(super) task: Option<JoinHandle<()>>,
}

impl<V, E> Watch<V, E> {
    /// The next item, as `StreamExt::next` gives it. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Option<Result<Lookup<V>, E>> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }
}

impl<V, E> Stream for Watch<V, E> {
    type Item = Result<Lookup<V>, E>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        Outbox::purge(&self.outbox, self.inbox.invalidations());
        let mut outbox = self.outbox.lock();
        if let Some((item, _)) = outbox.cached.take().or_else(|| outbox.latest.take()) {
            return Poll::Ready(Some(item));
        }
        outbox.reader = Some(cx.waker().clone());
        drop(outbox);
        if let Some(task) = &mut self.task {
            let ended = ready!(Pin::new(task).poll(cx));
            self.task = None;
            if let Err(Ok(panic)) = ended.map_err(JoinError::try_into_panic) {
                resume_unwind(panic);
            }
        }
        Poll::Ready(None)
    }
}

impl<V, E> Drop for Watch<V, E> {
    fn drop(&mut self) {
        mem::take(&mut self.task).inspect(JoinHandle::abort);
    }
}

impl<V, E> fmt::Debug for Watch<V, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").finish_non_exhaustive()
    }
}
