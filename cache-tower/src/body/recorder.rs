//! Copying a body as it streams past, within the limits.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use http::HeaderMap;
use http_body::Frame;

use crate::exchange::Candidate;
use crate::reason::Reason;

/// The bytes that all unfinished copies may still allocate.
pub(crate) struct Budget(AtomicUsize);

impl Budget {
    pub fn new(bytes: usize) -> Self {
        Self(AtomicUsize::new(bytes))
    }

    pub fn has(&self, bytes: u64) -> bool {
        self.0.load(Relaxed) as u64 >= bytes
    }

    fn take(&self, bytes: usize) -> bool {
        self.0
            .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes))
            .is_ok()
    }

    fn give_back(&self, bytes: usize) {
        self.0.fetch_add(bytes, Relaxed);
    }
}

pub(crate) struct Recorder {
    /// `None` once the response has been stored or given up.
    candidate: Option<Candidate>,
    data: Vec<u8>,
    /// Taken from the budget as the data comes, so that a client that stalls holds little.
    reserved: usize,
}

impl Recorder {
    pub fn new(candidate: Option<Candidate>) -> Self {
        Self {
            candidate,
            data: Vec::new(),
            reserved: 0,
        }
    }

    pub fn is_active(&self) -> bool {
        self.candidate.is_some()
    }

    pub fn record(&mut self, frame: &Frame<Bytes>, is_last: bool) {
        match frame.data_ref().map(|data| self.append(data)) {
            Some(Err(reason)) => self.end(|candidate, _| Err(candidate.refuse(reason))),
            Some(Ok(())) if !is_last => {}
            _ => self.finish(frame.trailers_ref()),
        }
    }

    pub fn finish(&mut self, trailers: Option<&HeaderMap>) {
        self.end(|candidate, data| candidate.store(data, trailers).1);
    }

    pub fn fail(&mut self) {
        self.end(|candidate, _| {
            candidate.fail();
            Err(Reason::Incomplete)
        });
    }

    fn append(&mut self, data: &[u8]) -> Result<(), Reason> {
        let Some(candidate) = &self.candidate else {
            return Ok(());
        };
        let (needed, limit) = (self.data.len() + data.len(), candidate.max_body());
        if needed > limit {
            return Err(Reason::TooLarge);
        }
        if needed > self.reserved {
            let budget = &candidate.shared().budget;
            let doubled = self.reserved.saturating_mul(2).clamp(needed, limit);
            let mut sizes = [doubled, needed].into_iter();
            let granted = sizes.find(|size| budget.take(size - self.reserved));
            self.reserved = granted.ok_or(Reason::BufferFull)?;
            self.data.reserve_exact(self.reserved - self.data.len());
        }
        self.data.extend_from_slice(data);
        Ok(())
    }

    fn end(&mut self, how: impl FnOnce(Candidate, Vec<u8>) -> Result<(), Reason>) {
        let Some(candidate) = self.candidate.take() else {
            return;
        };
        let shared = candidate.shared().clone();
        shared.budget.give_back(self.reserved);
        // The headers have gone, so the log is the only place for the reason.
        if let Err(reason) = how(candidate, std::mem::take(&mut self.data)) {
            reason.log(&shared.config.name);
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        // An HTTP/1.1 server drops a body as soon as it has sent `Content-Length` bytes of it.
        match &self.candidate {
            Some(candidate) if candidate.ends_after(self.data.len()) => self.finish(None),
            // The client has gone. Dropping the load lets a waiter take over.
            _ => self.end(|_, _| Err(Reason::Incomplete)),
        }
    }
}
