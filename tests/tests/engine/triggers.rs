//! Watches refetch on focus, on reconnect and at an interval.

use cache_core::Triggers;
use tests::{secs, settle};

use crate::watch::{rig, start};

#[tokio::test]
async fn focus_and_reconnect_refetch_only_a_stale_value_and_can_be_turned_off() {
    for (set, on) in [Triggers::set_visible, Triggers::set_online]
        .into_iter()
        .flat_map(|s| [(s, true), (s, false)])
    {
        let (rig, triggers) = (rig(), Triggers::new());
        rig.put("k", 0).await;
        let _watch = start(&rig, |b| {
            b.triggers(&triggers)
                .refetch_on_focus(on)
                .refetch_on_reconnect(on)
        })
        .await;
        for (seconds, calls) in [(59, 0), (1, usize::from(on))] {
            rig.advance(seconds).await;
            set(&triggers, false);
            set(&triggers, true);
            settle().await;
            assert_eq!(rig.origin.calls(), calls);
        }
    }
}

#[tokio::test]
async fn the_interval_refetches_a_fresh_value_pauses_and_stops_with_the_watch() {
    let (rig, triggers) = (rig(), Triggers::new());
    rig.put("k", 0).await;
    let watches = [(); 2].map(|()| start(&rig, |b| b.triggers(&triggers).every(secs(10))));
    let watches = futures_util::future::join_all(watches).await;
    let calls_after = async |seconds| {
        rig.advance(seconds).await;
        rig.origin.answer_all(Ok(1)).await
    };
    assert_eq!(
        (
            calls_after(9).await,
            calls_after(1).await,
            calls_after(10).await
        ),
        (0, 1, 1)
    );
    for set in [Triggers::set_visible, Triggers::set_online] {
        set(&triggers, false);
        assert_eq!(calls_after(10).await, 0);
        set(&triggers, true);
        assert_eq!(calls_after(10).await, 1);
    }
    drop(watches);
    assert_eq!(calls_after(10).await, 0);
    assert_eq!(
        tokio::runtime::Handle::current()
            .metrics()
            .num_alive_tasks(),
        0
    );
}

#[tokio::test]
async fn saying_again_that_all_is_well_refetches_nothing() {
    let (rig, triggers) = (rig(), Triggers::new());
    rig.put("k", 0).await;
    let _watch = start(&rig, |b| b.triggers(&triggers)).await;
    rig.advance(60).await;
    triggers.set_visible(true);
    triggers.set_online(true);
    settle().await;
    assert_eq!(rig.origin.calls(), 0);
}
