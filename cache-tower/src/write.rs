//! Unsafe requests, and what they invalidate (RFC 9111 section 4.4, RFC 9875 section 3).

use std::sync::Arc;

use http::header::{CONTENT_LOCATION, HOST, LOCATION};
use http::request::Parts;
use http::{HeaderMap, HeaderName, Method, Request, StatusCode};
use http_body::Body;
use tower::ServiceExt;

use crate::ask::{Ask, Kind};
use crate::body::ResponseBody;
use crate::exchange::Exchange;
use crate::future::Answer;
use crate::layer::Shared;
use crate::reason::Reason;
use crate::rules::storable;
use crate::rules::structured::{self, CACHE_GROUP_INVALIDATION};
use crate::rules::url::{self, QueryRules, Target};
use crate::service::Origin;
use crate::status::Status;
use crate::{key, tags};

/// Sends the request on. Its response is held back until what it changed has been dropped, so a
/// client always reads its own write.
pub(crate) async fn run<S: Origin<B, R>, B, R: Body>(
    shared: Arc<Shared>,
    inner: S,
    head: Parts,
    body: B,
) -> Answer<R, S::Error> {
    let uri = key::whole_uri(&head).clone();
    let host = head.headers.get(HOST).cloned();
    let target = key::target(&uri, host.as_ref());
    // The load is only there to notice other invalidations while the request is out.
    let post = (shared.config.policy.rfc9111 && head.method == Method::POST)
        .then(|| Ask::admit(&shared.config, &head, Kind::Post).ok())
        .flatten()
        .map(|(ask, key)| Exchange::new(Arc::clone(&shared), ask, &key, &head.headers))
        .map(|exchange| (exchange.begin(), shared.shelf.clock().now(), exchange));

    let response = inner.oneshot(Request::from_parts(head, body)).await?;
    let status = Status::bypass(Reason::Method);
    let post = post.filter(|(witness, ..)| {
        is_own_representation(target, response.status(), response.headers())
            && !witness.is_invalidated()
    });
    if response.status().is_success() || response.status().is_redirection() {
        for tag in changed(&shared.config.query, target, response.headers()) {
            if let Err(error) = shared.shelf.cache().tagged(tag).invalidate().await {
                tracing::warn!(cache = shared.config.name, %error, "a write did not reach the store");
            }
        }
    }
    let (response, status) = match post {
        Some((_, sent, exchange)) => {
            let status = Status {
                stored: None,
                ..status
            };
            exchange.accept(
                None,
                response,
                exchange.begin(),
                exchange.arrival(sent),
                status,
            )
        }
        None => (response.map(ResponseBody::passing), status),
    };
    Ok(status.stamp(&shared, response))
}

/// The tags of everything that a successful write to `target` has changed.
fn changed(rules: &QueryRules, target: Target<'_>, response: &HeaderMap) -> Vec<String> {
    let host = url::host(target.scheme, target.authority);
    let tag =
        |path: &str, query: Option<&str>| tags::url(&host, path, rules.canonical(query).as_deref());
    let mut changed = vec![tag(target.path, target.query)];
    for name in [LOCATION, CONTENT_LOCATION] {
        let located = locate(target, response, name);
        changed.extend(located.map(|(path, query)| tag(&path, query.as_deref())));
    }
    match structured::groups(response, CACHE_GROUP_INVALIDATION) {
        Some(groups) => changed.extend(groups.iter().map(|group| tags::group(&host, group))),
        // Some groups have changed, and there is no telling which.
        None => changed.push(tags::groups(&host)),
    }
    changed.dedup();
    changed
}

fn locate(
    target: Target<'_>,
    response: &HeaderMap,
    name: HeaderName,
) -> Option<(String, Option<String>)> {
    target.resolve(response.get(name)?.to_str().ok()?)
}

/// Whether the response to a POST is what a GET would now return (RFC 9110 section 9.3.3).
fn is_own_representation(target: Target<'_>, status: StatusCode, response: &HeaderMap) -> bool {
    let is_target = |(path, query): (String, Option<String>)| {
        path == target.path && query.as_deref() == target.query
    };
    status == StatusCode::OK
        && locate(target, response, CONTENT_LOCATION).is_some_and(is_target)
        && storable::states_lifetime(response)
}
