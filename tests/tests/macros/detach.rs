//! Bodies that run in a task of their own.

use std::borrow::Cow;
use std::sync::Arc;

use cache_core::cached;
use futures_util::FutureExt;

use crate::support::{Gate, Origin, assert_send, sandbox, secs, settle};

#[tokio::test]
async fn a_detached_load_is_stored_though_its_caller_has_gone() {
    #[cached(ttl = 60, detach, key = name)]
    async fn load(gate: &Gate, name: &str) -> String {
        format!("{name}{}", gate.call().await)
    }
    let (_sandbox, gate) = (sandbox(), Gate::new());
    assert_eq!(load(&gate, &String::from("a")).now_or_never(), None);
    gate.open(1);
    settle().await;
    assert_eq!(load(&gate, "a").now_or_never().unwrap(), "a1");
}

#[tokio::test]
async fn stale_while_revalidate_answers_at_once_and_refreshes_once() {
    #[cached(ttl = 30, stale_while_revalidate = 90, skip(gate))]
    async fn load(gate: &Gate) -> Result<u32, String> {
        Ok(gate.call().await)
    }
    let ((clock, _sandbox), gate) = (sandbox(), Gate::new());
    gate.open(1);
    assert_eq!(load(&gate).await, Ok(1));

    clock.advance(secs(40));
    for _ in 0..3 {
        assert_eq!(load(&gate).now_or_never(), Some(Ok(1)));
        settle().await;
    }
    gate.open(1);
    settle().await;
    assert_eq!(load(&gate).now_or_never(), Some(Ok(2)));
    assert_eq!(gate.calls(), 2);
}

#[tokio::test]
async fn the_body_sees_copies_with_the_declared_types() {
    struct NotClone(char);

    #[cached(ttl = 60, detach, key = a)]
    async fn load(
        mut a: &str,
        b: Option<&str>,
        c: &[&str],
        d: Cow<'_, str>,
        (e, &f): (NotClone, &'static char),
        g: &'static NotClone,
        h: &(impl ToString + Clone + Send + Sync + 'static),
        _unused: &NotClone,
    ) -> String {
        a = a.trim();
        let b: &str = b.unwrap();
        format!("{a}{b}{}{d}{}{f}{}{}", c.concat(), e.0, g.0, h.to_string())
    }
    let _sandbox = sandbox();
    let [a, b, c, d] = [" a ", "b", "c", "d"].map(String::from);
    let (c, e, unused) = ([c.as_str()], (NotClone('e'), &'f'), NotClone('x'));
    let found = load(
        &a,
        Some(&b),
        &c,
        Cow::Borrowed(&d),
        e,
        &NotClone('g'),
        &'h',
        &unused,
    );
    assert_eq!(assert_send(found).await, "abcdefgh");
}

#[tokio::test]
async fn a_detached_method_takes_a_clone_of_self() {
    #[derive(Clone)]
    struct Client(Origin);

    impl Client {
        #[cached(ttl = 60, detach, across_instances)]
        async fn load(&self, id: u32) -> String {
            use std::fmt::{self, Display};

            struct Nested(u32);

            impl Display for Nested {
                fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                    self.0.fmt(f)
                }
            }
            format!("{}/{}", Nested(id), self.0.call())
        }
    }
    let (_sandbox, client) = (sandbox(), Client(Origin::default()));
    assert_eq!([client.load(7).await, client.load(7).await], ["7/1"; 2]);
}

#[tokio::test]
async fn an_arc_receiver_needs_no_clone() {
    struct Client(Origin);

    impl Client {
        #[cached(ttl = 60, detach, across_instances)]
        async fn owned(self: Arc<Self>) -> u32 {
            self.0.call()
        }

        #[cached(ttl = 60, detach, across_instances)]
        async fn borrowed(self: &Arc<Self>) -> u32 {
            Arc::clone(self).owned().await + self.0.call()
        }
    }
    let (_sandbox, client) = (sandbox(), Arc::new(Client(Origin::default())));
    assert_eq!([client.borrowed().await, client.borrowed().await], [3, 3]);
    assert_eq!(client.owned().await, 1);
}

#[tokio::test]
async fn an_argument_that_the_body_never_names_lives_as_long_as_the_body() {
    #[cached(ttl = 60, detach, key = ())]
    async fn load(gate: &Gate, _guard: Arc<()>) -> u32 {
        gate.call().await
    }
    let (_sandbox, gate, guard) = (sandbox(), Gate::new(), Arc::new(()));
    assert_eq!(load(&gate, Arc::clone(&guard)).now_or_never(), None);
    settle().await;
    assert_eq!(Arc::strong_count(&guard), 2);
    gate.open(1);
    settle().await;
    assert_eq!(Arc::strong_count(&guard), 1);
}
