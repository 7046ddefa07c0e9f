//! Syntax that many fields share: lists, numbers and dates (RFC 9110 section 5.6).

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::header::{AsHeaderName, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue};

/// Greater numbers of seconds are read as this one (section 1.2.2).
const MAX_SECONDS: u64 = 1 << 31;

/// The first moment of the year 10000, which an HTTP date cannot express.
const END_OF_DATES: Duration = Duration::from_secs(253_402_300_800);

/// The non-empty members of a list, over every line of the field.
pub(crate) fn members(headers: &HeaderMap, name: impl AsHeaderName) -> impl Iterator<Item = &[u8]> {
    let lines = headers.get_all(name).into_iter();
    lines
        .flat_map(|line| split(line.as_bytes()))
        .filter(|member| !member.is_empty())
}

/// Splits at the commas outside quoted strings, and trims each piece.
pub(crate) fn split(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (mut quoted, mut escaped) = (false, false);
    line.split(move |&byte| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if quoted => escaped = true,
            b'"' => quoted = !quoted,
            _ => return byte == b',' && !quoted,
        }
        false
    })
    .map(<[u8]>::trim_ascii)
}

pub(crate) fn is_token(text: &[u8]) -> bool {
    let allowed = |byte: &u8| {
        byte.is_ascii_alphanumeric() || *byte == b'-' || b"!#$%&'*+.^_`|~".contains(byte)
    };
    !text.is_empty() && text.iter().all(allowed)
}

/// What is between the quotes, if `text` is exactly one quoted string.
pub(crate) fn unquote(text: &[u8]) -> Option<&[u8]> {
    let inner = text.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
    let mut bytes = inner.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()?),
            b'"' => return None,
            _ => {}
        }
    }
    Some(inner)
}

fn number(digits: &[u8]) -> Option<u64> {
    let append = |sum: u64, digit: &u8| {
        let digit = char::from(*digit).to_digit(10)?;
        Some(sum.saturating_mul(10).saturating_add(digit.into()))
    };
    digits.first()?;
    digits.iter().try_fold(0, append)
}

/// A number of seconds, quoted or not.
pub(crate) fn seconds(text: &[u8]) -> Option<Duration> {
    let seconds = number(unquote(text).unwrap_or(text))?;
    Some(Duration::from_secs(seconds.min(MAX_SECONDS)))
}

pub(crate) fn content_length(headers: &HeaderMap) -> Option<u64> {
    number(members(headers, CONTENT_LENGTH).next()?)
}

/// Whether the media type starts with `prefix`, in any letter case.
pub(crate) fn has_media_type(headers: &HeaderMap, prefix: &str) -> bool {
    let value = headers.get(CONTENT_TYPE);
    value.is_some_and(|value| starts_with(value.as_bytes().trim_ascii_start(), prefix))
}

/// Whether `text` starts with `prefix`, in any letter case.
#[inline]
pub(crate) fn starts_with(text: &[u8], prefix: &str) -> bool {
    let start = text.get(..prefix.len());
    start.is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
}

/// The date in a field, unless it is absent or invalid or its lines disagree.
pub(crate) fn date(headers: &HeaderMap, name: impl AsHeaderName) -> Option<SystemTime> {
    let mut dates = headers.get_all(name).into_iter().map(parse_date);
    let first = dates.next()??;
    dates.all(|other| other == Some(first)).then_some(first)
}

/// Reads any of the three date formats, in any letter case (section 4.2).
pub(crate) fn parse_date(value: &HeaderValue) -> Option<SystemTime> {
    let text = value.to_str().ok()?;
    httpdate::parse_http_date(text).ok().or_else(|| {
        let mut in_word = false;
        let capitalise = |letter: char| {
            if std::mem::replace(&mut in_word, letter.is_ascii_alphabetic()) {
                letter.to_ascii_lowercase()
            } else {
                letter.to_ascii_uppercase()
            }
        };
        let text: String = text.chars().map(capitalise).collect();
        httpdate::parse_http_date(&text.replace("Gmt", "GMT")).ok()
    })
}

/// `None` for a time that has no HTTP date, on which `httpdate` would panic.
pub(crate) fn format_date(time: SystemTime) -> Option<HeaderValue> {
    if time.duration_since(UNIX_EPOCH).ok()? >= END_OF_DATES {
        return None;
    }
    httpdate::fmt_http_date(time).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::headers;

    #[test]
    fn a_list_spans_lines_and_keeps_quoted_commas() {
        let headers = headers("x: a ,, b=\"1,\\\",2\"\nx: c");
        let found: Vec<_> = members(&headers, "x").collect();
        assert_eq!(found, [&b"a"[..], b"b=\"1,\\\",2\"", b"c"]);
    }

    #[test]
    fn seconds_are_digits_and_saturate() {
        assert_eq!(seconds(b"\"007\""), Some(Duration::from_secs(7)));
        assert_eq!(
            seconds(&[b'9'; 40]),
            Some(Duration::from_secs(2_147_483_648))
        );
        for bad in ["", "-1", "+1", "1.0", "'1'", "1a", "\"1"] {
            assert_eq!(seconds(bad.as_bytes()), None, "{bad}");
        }
    }

    #[test]
    fn the_three_date_formats_agree_in_any_case() {
        let expected = Some(UNIX_EPOCH + Duration::from_secs(1_000_000_000));
        for text in [
            "Sun, 09 Sep 2001 01:46:40 GMT",
            "Sunday, 09-Sep-01 01:46:40 GMT",
            "Sun Sep  9 01:46:40 2001",
        ] {
            for text in [text.into(), text.to_lowercase(), text.to_uppercase()] {
                assert_eq!(date(&headers(&format!("x: {text}")), "x"), expected);
            }
        }
    }

    #[test]
    fn times_without_a_date_do_not_panic() {
        assert_eq!(format_date(UNIX_EPOCH - Duration::from_secs(1)), None);
        assert_eq!(format_date(UNIX_EPOCH + END_OF_DATES), None);
        assert_eq!(
            date(&headers("x: Wed, 31 Dec 1969 23:59:59 GMT"), "x"),
            None
        );
    }

    #[test]
    fn a_backslash_escapes_only_inside_quotes() {
        assert_eq!(split(br"a\,b").count(), 2);
        assert_eq!(unquote(br#""a\"b""#), Some(&br#"a\"b"#[..]));
        assert_eq!((unquote(br#""a"b""#), unquote(br#""a\""#)), (None, None));
    }
}
