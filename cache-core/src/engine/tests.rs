//! Loads driven by hand, as the other crates drive them.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::{Claim, Engine, Load, Waiter, Woken};
use crate::flight::SharedError;
use crate::group::{Clearing, Reach};
use crate::interleavings::alone;
use crate::policy::Terms;
use crate::query::ByRef;
use crate::read::Sharing;
use crate::tags::{Effect, Selector, Tags};
use crate::{Cache, MockClock};

const SECOND: Duration = Duration::from_secs(1);

type Tested = Arc<Engine<u8, u8>>;

fn with_engine(test: fn(&Tested, &MockClock)) {
    alone(move || {
        let clock = MockClock::new();
        let builder = Cache::builder().takeover_after(10 * SECOND);
        test(&builder.clock(clock.clone()).build().engine, &clock);
    });
}

fn now<F: Future>(future: F) -> Poll<F::Output> {
    pin!(future).poll(&mut Context::from_waker(Waker::noop()))
}

fn terms(tags: &[&str]) -> Terms {
    Terms {
        ttl: 60 * SECOND,
        tags: Tags::new(tags),
        ..Terms::default()
    }
}

fn lead(engine: &Tested) -> Load<u8, u8> {
    match engine.claim(&ByRef(&0), |_, _| false) {
        Claim::Lead(load) => load,
        _ => panic!("another load leads"),
    }
}

fn wait(engine: &Tested) -> Waiter<u8, u8> {
    match engine.claim(&ByRef(&0), |_, _| false) {
        Claim::Wait(waiter) => waiter,
        _ => panic!("no load leads"),
    }
}

/// Its barrier stands until the result is dropped.
fn select(engine: &Tested, effect: Effect) -> Clearing {
    Reach::Cache(engine.clone()).clear(Selector::path("tag"), effect)
}

#[test]
fn the_fast_path_serves_a_value_for_exactly_its_ttl() {
    with_engine(|engine, clock| {
        let stale_if_error = SECOND;
        engine.begin(0).store(
            1,
            Terms {
                stale_if_error,
                ..terms(&[])
            },
        );
        clock.advance(59 * SECOND);
        assert_eq!(engine.hit(&ByRef(&0)).unwrap().age, 59 * SECOND);
        clock.advance(SECOND);
        assert!(engine.hit(&ByRef(&0)).is_none());
    });
}

#[test]
fn a_release_lets_every_waiter_go_and_the_load_is_still_stored() {
    with_engine(|engine, _| {
        let (load, waiter) = (lead(engine), wait(engine));
        load.release();
        assert!(matches!(now(waiter.wait()), Poll::Ready(Woken::Released)));
        assert!(load.store(1, terms(&[])));
    });
}

#[test]
fn a_delayed_release_lets_every_waiter_go_and_a_takeover_only_one() {
    with_engine(|engine, clock| {
        let (_hung, waiter) = (lead(engine), wait(engine));
        clock.advance(10 * SECOND);
        assert!(matches!(now(waiter.wait()), Poll::Ready(Woken::Retry)));

        let load = lead(engine);
        load.release_after(SECOND);
        let waiter = wait(engine);
        assert!(now(waiter.wait()).is_pending());
        clock.advance(SECOND);
        assert!(matches!(now(waiter.wait()), Poll::Ready(Woken::Released)));
    });
}

#[test]
fn a_begun_load_joins_its_keys_flight_and_knows_of_the_previous_value() {
    with_engine(|engine, _| {
        let loads = [engine.begin(0), engine.begin(0)];
        assert!(!loads[0].has_previous);
        engine.invalidate(&ByRef(&0));
        assert!(loads.iter().all(Load::is_invalidated));
        engine.begin(0).store(1, terms(&["tag"]));
        assert!(engine.begin(0).has_previous);
        assert!(Selector::path("tag").covers(&engine.tags_of(&0, &1)));
    });
}

#[test]
fn a_load_that_is_tagged_after_a_selection_has_passed_is_not_stored() {
    with_engine(|engine, _| {
        let mut load = lead(engine);
        let clearing = select(engine, Effect::Invalidate);
        load.tag(Tags::new(["tag"]));
        drop(clearing);
        assert!(!load.store(1, terms(&[])));
    });
}

#[test]
fn a_fork_of_a_load_that_began_under_a_barrier_is_not_stored() {
    with_engine(|engine, _| {
        let clearing = select(engine, Effect::Invalidate);
        let mut load = lead(engine);
        load.tag(Tags::new(["tag"]));
        drop(clearing);
        assert!(!load.fork(1).store(1, terms(&[])));
    });
}

#[test]
fn an_absence_answers_only_the_waiters_from_before_a_selection() {
    with_engine(|engine, _| {
        let mut load = lead(engine);
        load.tag(Tags::new(["tag"]));
        let early = wait(engine);
        drop(select(engine, Effect::MarkStale));
        let late = wait(engine);
        assert!(now(load.find_nothing()).is_ready());
        assert!(matches!(now(early.wait()), Poll::Ready(Woken::Absent)));
        assert!(matches!(now(late.wait()), Poll::Ready(Woken::Retry)));
    });
}

#[test]
fn failures_of_loads_that_lead_nobody_do_not_widen_the_wave() {
    with_engine(|engine, _| {
        let (_leader, waiter) = (lead(engine), wait(engine));
        for _ in 0..2 {
            engine.begin(0).fail(true);
        }
        assert!(now(waiter.wait()).is_pending());
    });
}

#[test]
fn debug_output_names_each_type() {
    with_engine(|engine, _| {
        engine.begin(0).store(1, terms(&[]));
        let held = engine.peek(&ByRef(&0)).unwrap();
        assert!(format!("{held:?}").contains("phase: Fresh"));
        let (load, waiter) = (lead(engine), wait(engine));
        let (error, sharing) = (SharedError::new(&7), Sharing::<u8>::BY_CLONE);
        assert_eq!(
            format!("{:?}", (load, waiter, error, sharing, Tags::new(["a"]))),
            "(Load { .. }, Waiter { .. }, SharedError, Sharing, Tags(1))"
        );
    });
}
