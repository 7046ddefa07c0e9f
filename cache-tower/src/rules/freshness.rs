//! How long a response is fresh, how old it is, and whether it may answer a request
//! (sections 4.2 and 5.2.1).

use std::time::{Duration, SystemTime};

use http::header::{AGE, DATE, EXPIRES, LAST_MODIFIED};
use http::{HeaderMap, StatusCode};

use super::directives::Directives;
use super::fields;

const MAX_HEURISTIC: Duration = Duration::from_secs(24 * 60 * 60);
const JUST_NOW: Duration = Duration::from_secs(3);

/// When a response arrived, and how long after its request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Arrival {
    pub at: SystemTime,
    pub delay: Duration,
    /// How far `at` is ahead of the system's time, as a mock clock soon is.
    pub lead: Duration,
}

/// Which side of the end of its freshness an entry is on, and by how much.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Freshness {
    Fresh(Duration),
    Stale(Duration),
}

fn date(headers: &HeaderMap, arrival: Arrival) -> SystemTime {
    fields::date(headers, DATE).unwrap_or(arrival.at)
}

/// The lifetime that `Expires` gives. An invalid date is in the past.
pub(crate) fn expires(headers: &HeaderMap, arrival: Arrival) -> Option<Duration> {
    headers.contains_key(EXPIRES).then(|| {
        fields::date(headers, EXPIRES)
            .and_then(|expires| expires.duration_since(date(headers, arrival)).ok())
            .unwrap_or_default()
    })
}

/// A tenth of the time for which the response had not changed (section 4.2.2).
pub(crate) fn heuristic(headers: &HeaderMap, arrival: Arrival) -> Option<Duration> {
    let modified = fields::date(headers, LAST_MODIFIED)?;
    let unchanged = date(headers, arrival).duration_since(modified).ok()?;
    Some((unchanged / 10).min(MAX_HEURISTIC))
}

/// The statuses that may be stored without being told so (RFC 9110 section 15.1).
pub(crate) fn is_cacheable_by_default(status: StatusCode) -> bool {
    matches!(
        status.as_u16(),
        200 | 203 | 204 | 300 | 301 | 308 | 404 | 405 | 410 | 414 | 451 | 501
    )
}

/// The age that upstream caches report. `None` if the field is there but is not a number.
pub(crate) fn reported_age(headers: &HeaderMap) -> Option<Duration> {
    let first = fields::members(headers, AGE).next();
    first.map_or(Some(Duration::ZERO), fields::seconds)
}

/// The age of a response as it arrives (section 4.2.3).
pub(crate) fn initial_age(headers: &HeaderMap, arrival: Arrival) -> Duration {
    // A date drops its fraction of a second, which is not age.
    let apparent = arrival
        .at
        .duration_since(date(headers, arrival))
        .unwrap_or_default();
    // A server beside a mock clock stamps the real time, and that response is not old either.
    let by_system = apparent.checked_sub(arrival.lead);
    let apparent = by_system.filter(|&age| age < JUST_NOW).unwrap_or(apparent);
    let apparent = Duration::from_secs(apparent.as_secs());
    let reported = reported_age(headers).unwrap_or_default();
    apparent.max(reported.saturating_add(arrival.delay))
}

/// Whether the request's own directives accept an entry of this age and freshness. Only
/// `max-stale` makes them ask for a stale one, but `window` may offer it.
pub(crate) fn satisfies(
    request: &Directives,
    age: Duration,
    freshness: Freshness,
    window: Duration,
) -> bool {
    if request.no_cache || request.max_age.is_some_and(|limit| age >= limit) {
        return false;
    }
    match (freshness, request.max_stale) {
        (Freshness::Fresh(left), _) => request.min_fresh.is_none_or(|least| left >= least),
        _ if request.min_fresh.is_some() => false,
        (Freshness::Stale(by), Some(limit)) => by <= limit,
        (Freshness::Stale(by), None) => request.max_age.is_none() && by < window,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::headers;

    const fn secs(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    /// 01:46:40 on 9 September 2001, two seconds after the request.
    fn arrival() -> Arrival {
        let at = SystemTime::UNIX_EPOCH + secs(1_000_000_000);
        Arrival {
            at,
            delay: secs(2),
            lead: secs(0),
        }
    }

    #[test]
    fn age_is_the_greater_of_what_is_reported_and_what_is_apparent() {
        let age = |lines| initial_age(&headers(lines), arrival());
        assert_eq!(age("age: 10, 99"), secs(12));
        assert_eq!(
            age("age: 10\ndate: Sun, 09 Sep 2001 01:46:00 GMT"),
            secs(40)
        );
        assert_eq!(age("date: Sun, 09 Sep 2001 09:00:00 GMT"), secs(2));
    }

    #[test]
    fn a_clock_that_is_ahead_excuses_only_a_date_of_the_systems_present() {
        let lead = secs(100);
        let age = |lines| initial_age(&headers(lines), Arrival { lead, ..arrival() });
        assert_eq!(age("date: Sun, 09 Sep 2001 01:45:00 GMT"), secs(2));
        assert_eq!(age("date: Sun, 09 Sep 2001 01:44:57 GMT"), secs(103));
        assert_eq!(age("date: Sun, 09 Sep 2001 01:46:00 GMT"), secs(40));
    }

    #[test]
    fn expires_counts_from_the_origins_date() {
        let life = |lines| expires(&headers(lines), arrival());
        let dated = "expires: Sun, 09 Sep 2001 01:47:00 GMT\ndate: Sun, 09 Sep 2001 01:46:00 GMT";
        assert_eq!(life(dated), Some(secs(60)));
        assert_eq!(
            life("expires: Sun, 09 Sep 2001 01:47:00 GMT"),
            Some(secs(20))
        );
        assert_eq!(life("expires: 0"), Some(secs(0)));
        assert_eq!(life(""), None);
    }

    #[test]
    fn a_guessed_life_is_a_tenth_of_the_time_unchanged_and_at_most_a_day() {
        let life = |date| heuristic(&headers(&format!("last-modified: {date} GMT")), arrival());
        assert_eq!(life("Sun, 09 Sep 2001 01:45:00"), Some(secs(10)));
        assert_eq!(life("Thu, 01 Jan 1970 00:00:00"), Some(secs(86_400)));
    }

    #[test]
    fn a_request_narrows_or_widens_what_is_acceptable() {
        let accepts = |value, freshness, window| {
            let request = Directives::parse(&headers(&format!("cache-control: {value}")));
            satisfies(&request, secs(30), freshness, secs(window))
        };
        let (fresh, stale) = (Freshness::Fresh(secs(10)), Freshness::Stale(secs(10)));
        assert!(accepts("max-age=31, min-fresh=10", fresh, 0));
        assert!(!accepts("max-age=29", fresh, 0));
        assert!(!accepts("min-fresh=11", fresh, 0));
        assert!(!accepts("no-cache", fresh, 0));
        assert!(accepts("", stale, 11) && !accepts("", stale, 10));
        assert!(!accepts("max-age=99", stale, 11) && !accepts("min-fresh=0", stale, 11));
        assert!(accepts("max-stale", stale, 0) && !accepts("max-stale=9", stale, 11));
    }
}
