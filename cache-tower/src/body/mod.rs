//! The response body: stored bytes, or the inner service's stream as it comes.

mod ahead;
mod recorder;

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

pub(crate) use self::ahead::ReadAhead;
pub(crate) use self::recorder::{Budget, Recorder};

pin_project! {
    /// The body of a response from a [`CacheService`](crate::CacheService).
    pub struct ResponseBody<B: Body> {
        #[pin]
        source: Source<B>,
    }
}

pin_project! {
    #[project = SourceProjection]
    enum Source<B: Body> {
        Whole { data: Bytes, trailers: Option<Box<HeaderMap>> },
        Passing { #[pin] body: B },
        Recording { body: Box<ReadAhead<B>>, recorder: Box<Recorder> },
    }
}

impl<B: Body> ResponseBody<B> {
    pub(crate) fn whole(data: Bytes, trailers: Option<HeaderMap>) -> Self {
        let trailers = trailers.map(Box::new);
        Self {
            source: Source::Whole { data, trailers },
        }
    }

    pub(crate) fn passing(body: B) -> Self {
        Self {
            source: Source::Passing { body },
        }
    }

    pub(crate) fn recording(body: Box<ReadAhead<B>>, recorder: Recorder) -> Self {
        let recorder = Box::new(recorder);
        Self {
            source: Source::Recording { body, recorder },
        }
    }

    /// Whether reading on may still store the response.
    pub(crate) fn is_recording(&self) -> bool {
        matches!(&self.source, Source::Recording { recorder, .. } if recorder.is_active())
    }
}

impl<B: Body> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        match self.project().source.project() {
            SourceProjection::Whole { data, trailers } => Poll::Ready(if data.is_empty() {
                trailers
                    .take()
                    .map(|trailers| Ok(Frame::trailers(*trailers)))
            } else {
                Some(Ok(Frame::data(std::mem::take(data))))
            }),
            SourceProjection::Passing { body } => body.poll_frame(cx).map_ok(into_bytes),
            SourceProjection::Recording { body, recorder } => {
                let frame = ready!(Pin::new(&mut **body).poll_frame(cx));
                match &frame {
                    // A server does not poll a body that says it has ended.
                    Some(Ok(frame)) => recorder.record(frame, body.is_end_stream()),
                    Some(Err(_)) => recorder.fail(),
                    None => recorder.finish(None),
                }
                Poll::Ready(frame)
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.source {
            Source::Whole { data, trailers } => data.is_empty() && trailers.is_none(),
            Source::Passing { body } => body.is_end_stream(),
            Source::Recording { body, .. } => body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.source {
            Source::Whole {
                data,
                trailers: None,
            } => SizeHint::with_exact(data.len() as u64),
            // Given a length, an HTTP/1.1 server would have no way to send the trailers.
            Source::Whole { .. } => SizeHint::new(),
            Source::Passing { body } => body.size_hint(),
            Source::Recording { body, .. } => body.size_hint(),
        }
    }
}

/// An empty body.
impl<B: Body> Default for ResponseBody<B> {
    fn default() -> Self {
        Self::whole(Bytes::new(), None)
    }
}

impl<B: Body> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}

/// Copies nothing when the data is `Bytes` already.
fn into_bytes(frame: Frame<impl Buf>) -> Frame<Bytes> {
    frame.map_data(|mut data| data.copy_to_bytes(data.remaining()))
}
