//! Sends many requests in one round trip.

use std::sync::Arc;

use futures_util::future::join_all;
use redis::RedisResult;

use super::node::Node;
use super::queue::{Deadline, fits};
use super::request::{Values, redirection};
use super::router::Router;
use super::{Reply, Request, closed};

/// The replies to requests that were sent together.
pub(crate) struct Batch {
    /// One for each request.
    pub replies: Vec<RedisResult<Reply>>,
    /// Whether the requests went to one node in one piece, and none had to be sent again by itself.
    pub in_one_piece: bool,
}

/// Requests for one node, as many as may be in flight at once.
struct Piece<'a> {
    node: Arc<Node>,
    requests: Vec<&'a Request>,
    /// The place of each in the batch.
    places: Vec<usize>,
    bytes: usize,
}

impl Router {
    pub async fn send_all(self: &Arc<Self>, requests: &[&Request]) -> Batch {
        let mut replies = Vec::from_iter(requests.iter().map(|_| None));
        let mut in_one_piece = false;
        match self.begin().await {
            Err(error) => replies.fill_with(|| Some(Err(error.clone()))),
            Ok(deadline) => {
                let pieces = self.divide(requests, &mut replies);
                let sent = join_all(pieces.iter().map(|it| self.send_piece(it, deadline))).await;
                in_one_piece = pieces.len() == 1;
                for (piece, sent) in pieces.iter().zip(sent) {
                    (piece.places.iter().zip(sent)).for_each(|(&at, reply)| replies[at] = reply);
                }
            }
        }
        // A request that was redirected has not run.
        let redirected = (replies.iter_mut().zip(requests)).filter(|(reply, _)| reply.is_none());
        let again = Vec::from_iter(redirected.map(|(reply, request)| async move {
            *reply = Some(self.send(request, |_| {}).await);
        }));
        in_one_piece &= again.is_empty();
        join_all(again).await;
        let replies = replies.into_iter();
        Batch {
            replies: (replies.map(|reply| reply.unwrap_or_else(|| Err(closed())))).collect(),
            in_one_piece,
        }
    }

    /// Gives a request that no node serves its error.
    fn divide<'a>(
        &self,
        requests: &[&'a Request],
        replies: &mut [Option<RedisResult<Reply>>],
    ) -> Vec<Piece<'a>> {
        let mut pieces = Vec::<Piece>::new();
        for (place, &request) in requests.iter().enumerate() {
            let node = self.owner(request.slot);
            let Ok(node) = node.map_err(|error| replies[place] = Some(Err(error))) else {
                continue;
            };
            let bytes = request.bytes;
            let latest = pieces.iter_mut().rfind(|piece| piece.node.id == node.id);
            match latest.filter(|piece| fits(piece.requests.len() + 1, piece.bytes + bytes)) {
                Some(piece) => {
                    piece.requests.push(request);
                    piece.places.push(place);
                    piece.bytes += bytes;
                }
                None => pieces.push(Piece {
                    node,
                    requests: vec![request],
                    places: vec![place],
                    bytes,
                }),
            }
        }
        pieces
    }

    /// `None` stands for a redirection.
    async fn send_piece(
        &self,
        Piece { node, requests, .. }: &Piece<'_>,
        mut deadline: Deadline,
    ) -> Vec<Option<RedisResult<Reply>>> {
        let (values, session) = match node.send(requests, None, &mut deadline, |_| {}).await {
            Ok(sent) => sent,
            Err(error) => {
                self.refresh_now.notify_one();
                return requests.iter().map(|_| Some(Err(error.clone()))).collect();
            }
        };
        let reply = |(values, request): (Values, &&Request)| {
            redirection(&values).is_none().then(|| {
                Ok(Reply {
                    values,
                    tracked: self.owns(node, request.slot),
                    server: session.server,
                })
            })
        };
        values.into_iter().zip(requests).map(reply).collect()
    }
}
