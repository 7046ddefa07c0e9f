use std::time::UNIX_EPOCH;

use super::*;
use crate::rules::Audience::{Anonymous, Credentialed, Owner};
use crate::rules::headers;

const ARRIVAL: Arrival = Arrival {
    at: UNIX_EPOCH,
    delay: Duration::ZERO,
    lead: Duration::ZERO,
};

fn configured() -> Policy {
    Policy {
        default_ttl: Some(Duration::from_secs(300)),
        negative_ttl: Some(Duration::from_secs(30)),
        stale_if_error: Duration::from_secs(600),
        ..unconfigured()
    }
}

fn unconfigured() -> Policy {
    Policy {
        keep_for_revalidation: Duration::from_secs(3600),
        ..Policy::default()
    }
}

fn verdict(policy: &Policy, who: Audience, status: u16, lines: &str) -> Result<Verdict, Reason> {
    judge(
        policy,
        who,
        status.try_into().unwrap(),
        &headers(lines),
        || ARRIVAL,
    )
}

#[test]
fn lifetimes_and_refusals() {
    for (who, status, lines, expected) in [
        (Anonymous, 200, "", Ok(300)),
        (Anonymous, 410, "", Ok(30)),
        (Anonymous, 302, "", Err(Reason::Status)),
        (Anonymous, 500, "cache-control: max-age=5", Ok(5)),
        (
            Anonymous,
            429,
            "cache-control: max-age=5",
            Err(Reason::Status),
        ),
        (
            Anonymous,
            206,
            "cache-control: max-age=5",
            Err(Reason::Partial),
        ),
        (
            Anonymous,
            200,
            "cache-control: max-age=5, s-maxage=9",
            Ok(9),
        ),
        (
            Anonymous,
            200,
            "cache-control: max-age=x",
            Err(Reason::Expired),
        ),
        (
            Anonymous,
            200,
            "cache-control: max-age=5\nage: x\netag: \"a\"",
            Ok(0),
        ),
        (
            Anonymous,
            200,
            "cache-control: no-cache, max-age=5\netag: \"a\"",
            Ok(0),
        ),
        (
            Anonymous,
            200,
            "cache-control: Private=\"x\"",
            Err(Reason::Private),
        ),
        (
            Anonymous,
            200,
            "cache-control: no-store, must-understand",
            Err(Reason::NoStore),
        ),
        (Anonymous, 200, "expires: never", Err(Reason::Expired)),
        (Anonymous, 200, "vary: a, *", Err(Reason::VaryStar)),
        (
            Credentialed,
            200,
            "cache-control: max-age=5",
            Err(Reason::Credentials),
        ),
        (
            Credentialed,
            200,
            "cache-control: public",
            Err(Reason::NoFreshness),
        ),
        (Credentialed, 200, "cache-control: s-maxage=5", Ok(5)),
        (
            Owner,
            200,
            "cache-control: private, max-age=5, s-maxage=9",
            Ok(5),
        ),
        (Owner, 200, "set-cookie: a=b", Err(Reason::SetCookie)),
    ] {
        let lifetime = verdict(&configured(), who, status, lines).map(|v| v.lifetime.as_secs());
        assert_eq!(lifetime, expected, "{who:?} {status} {lines}");
    }
}

#[test]
fn a_silent_response_is_kept_only_for_its_owner() {
    let silent = |who| verdict(&unconfigured(), who, 200, "etag: \"a\"");
    assert_eq!(silent(Anonymous), Err(Reason::NoFreshness));
    assert_eq!(silent(Owner).unwrap().lifetime, Duration::ZERO);
}

#[test]
fn a_configured_ttl_never_answers_credentials() {
    let verdict = verdict(&configured(), Anonymous, 200, "cache-control: public");
    assert!(!verdict.unwrap().reuse.public);
}

#[test]
fn stale_windows_yield_to_the_directives_that_forbid_them() {
    let window = |status, value: &str| {
        let verdict = verdict(
            &configured(),
            Anonymous,
            status,
            &format!("cache-control: {value}"),
        );
        verdict.unwrap().reuse.stale_if_error.as_secs()
    };
    assert_eq!(window(200, "max-age=5"), 600);
    assert_eq!(window(200, "max-age=5, stale-if-error=7"), 7);
    assert_eq!(window(404, ""), 0);
    for forbids in ["must-revalidate", "proxy-revalidate", "s-maxage=5"] {
        assert_eq!(
            window(200, &format!("max-age=5, stale-if-error=7, {forbids}")),
            0
        );
    }
}

#[test]
fn junk_beside_a_lifetime_never_lengthens_it() {
    let pieces = [
        "max-age", "s-max", "=", "\"", ",", " ", ";", "\\", "9999", "-", "public", "é", "0", "GMT",
    ];
    let mut random = fastrand::Rng::with_seed(9111);
    let mut stored = 0;
    for _ in 0..20_000 {
        let junk: String = (0..random.usize(..7))
            .map(|_| random.choice(pieces).unwrap())
            .collect();
        let name = random
            .choice(["cache-control", "age", "expires", "date", "vary"])
            .unwrap();
        let lines = format!("{name}: {junk}\ncache-control: max-age=60");
        if let Ok(verdict) = verdict(&configured(), Anonymous, 200, &lines) {
            assert!(verdict.lifetime.as_secs() <= 60, "{lines}");
            stored += 1;
        }
    }
    assert!(stored > 1000);
}
