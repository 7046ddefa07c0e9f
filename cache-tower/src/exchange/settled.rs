//! A response that is ready to go, once the store has caught up with it.

use http::Response;
use http_body::Body;

use crate::body::ResponseBody;
use crate::filing::Filing;
use crate::layer::Shared;
use crate::status::Status;

/// A response, what its `Cache-Status` will say, and what it has to wait for.
pub(crate) struct Settled<R: Body> {
    pub(super) response: Response<ResponseBody<R>>,
    status: Status,
    pub(super) filing: Option<Filing>,
}

impl<R: Body> Settled<R> {
    pub fn new(response: Response<ResponseBody<R>>, status: Status) -> Self {
        Self {
            response,
            status,
            filing: None,
        }
    }

    pub fn after(mut self, filing: Filing) -> Self {
        self.filing = Some(filing);
        self
    }

    /// Waits for the store, so that a program may exit as soon as it has the response.
    pub async fn deliver(mut self, shared: &Shared) -> Response<ResponseBody<R>> {
        if let Some(filing) = self.filing {
            self.status.stored = Some(filing.wait().await);
        }
        self.status.stamp(shared, self.response)
    }
}
