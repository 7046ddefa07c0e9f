//! Single byte ranges of a whole response (RFC 9110 sections 13.1.5 and 14).

use std::ops::Range;

use http::HeaderMap;
use http::header::{DATE, ETAG, IF_RANGE, LAST_MODIFIED, RANGE};
use http_range_header::{RangeUnsatisfiableError, parse_range_header};

use super::fields;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Whole,
    Bytes(Range<usize>),
    Unsatisfiable,
}

/// The part of a stored 200 that a GET asks for. A `Range` may always be ignored, and is when
/// it is invalid or has several ranges.
pub(crate) fn select(request: &HeaderMap, stored: &HeaderMap, length: usize) -> Part {
    let mut lines = request.get_all(RANGE).into_iter();
    let ranges = (lines.next().filter(|_| lines.next().is_none()))
        .and_then(|line| parse_range_header(line.to_str().ok()?.trim()).ok())
        .filter(|ranges| ranges.len() == 1 && is_same_representation(request, stored));
    match ranges.map(|ranges| ranges.validate(length as u64)) {
        Some(Ok(ranges)) => ranges.first().map_or(Part::Whole, |range| {
            Part::Bytes(*range.start() as usize..*range.end() as usize + 1)
        }),
        Some(Err(RangeUnsatisfiableError::Unsatisfiable)) => Part::Unsatisfiable,
        _ => Part::Whole,
    }
}

/// `If-Range` needs a strong validator: the client will splice the bytes.
fn is_same_representation(request: &HeaderMap, stored: &HeaderMap) -> bool {
    let Some(condition) = request.get(IF_RANGE) else {
        return true;
    };
    let tag = condition.as_bytes().trim_ascii();
    if tag.starts_with(b"\"") {
        return stored
            .get(ETAG)
            .is_some_and(|etag| etag.as_bytes().trim_ascii() == tag);
    }
    // A date is strong once its second had passed when the response was made.
    let modified = fields::date(stored, LAST_MODIFIED);
    modified.is_some()
        && modified == fields::parse_date(condition)
        && modified < fields::date(stored, DATE)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::headers;

    #[test]
    fn one_valid_range_is_served() {
        let part = |range| select(&headers(&format!("range: {range}")), &headers(""), 10);
        assert_eq!(part("bytes=2-4"), Part::Bytes(2..5));
        assert_eq!(part("Bytes=8-99"), Part::Bytes(8..10));
        assert_eq!(part("bytes=-99"), Part::Bytes(0..10));
        assert_eq!(part("bytes=10-"), Part::Unsatisfiable);
        for ignored in ["bytes=0-1,4-5", "bytes=4-2", "lines=1-2", "bytes="] {
            assert_eq!(part(ignored), Part::Whole, "{ignored}");
        }
    }

    #[test]
    fn if_range_needs_a_strong_match() {
        let ranged = |condition: &str, stored: &str| {
            let request = headers(&format!("range: bytes=0-0\nif-range: {condition}"));
            select(&request, &headers(stored), 10) != Part::Whole
        };
        assert!(ranged("\"a\"", "etag: \"a\""));
        assert!(!ranged("\"a\"", "etag: \"b\"") && !ranged("W/\"a\"", "etag: W/\"a\""));
        let (early, late) = (
            "Thu, 01 Jan 1970 00:01:00 GMT",
            "Thu, 01 Jan 1970 00:02:00 GMT",
        );
        assert!(ranged(
            early,
            &format!("last-modified: {early}\ndate: {late}")
        ));
        assert!(!ranged(
            early,
            &format!("last-modified: {early}\ndate: {early}")
        ));
        assert!(!ranged(
            late,
            &format!("last-modified: {early}\ndate: {late}")
        ));
    }
}
