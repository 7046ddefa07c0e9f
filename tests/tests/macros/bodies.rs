//! The body behaves as it would without the attribute.

use std::error::Error;
use std::fmt::Display;
use std::rc::Rc;
use std::sync::Arc;

use cache_core::cached;

use crate::support::{Origin, assert_send, sandbox};

#[tokio::test]
async fn question_mark_and_return_leave_the_body_and_not_the_cache() {
    #[cached(ttl = 60, key = text)]
    async fn parse(origin: &Origin, text: &str) -> Result<u8, Box<dyn Error>> {
        origin.call();
        if text.is_empty() {
            return Ok(0);
        }
        Ok(text.parse()?)
    }
    let (_sandbox, origin) = (sandbox(), Origin::default());
    for _ in 0..2 {
        assert_eq!(assert_send(parse(&origin, "")).await.unwrap(), 0);
        assert_eq!(parse(&origin, "7").await.unwrap(), 7);
    }
    assert_eq!(origin.calls(), 2);

    assert!(parse(&origin, "x").await.is_err());
    assert!(parse(&origin, "x").await.is_err());
    assert_eq!(origin.calls(), 4, "an error is not stored");
}

#[tokio::test]
async fn aliases_of_result_and_option_are_seen_through() {
    type Maybe = Option<u32>;
    type Answer = std::io::Result<Maybe>;

    #[cached(ttl = 60, skip(origin))]
    async fn load(origin: &Origin) -> Answer {
        match origin.call() {
            1 => Err(std::io::Error::other("down")),
            2 => Ok(None),
            call => Ok(Some(call)),
        }
    }
    let (_sandbox, origin) = (sandbox(), Origin::default());
    assert!(load(&origin).await.is_err());
    assert_eq!(load(&origin).await.unwrap(), None);
    assert_eq!(load(&origin).await.unwrap(), Some(3));
    assert_eq!(load(&origin).await.unwrap(), Some(3));
}

#[tokio::test]
async fn a_type_that_is_only_called_result_is_a_value() {
    #[derive(Clone, PartialEq, Debug)]
    struct Result<T>(T);

    #[cached(ttl = 60, skip(origin))]
    async fn load(origin: &Origin) -> Result<u32> {
        Result(origin.call())
    }
    let (_sandbox, origin) = (sandbox(), Origin::default());
    assert_eq!(load(&origin).await, load(&origin).await);
}

#[tokio::test]
async fn returns_are_coerced_and_trait_objects_stay_send() {
    type Failure = Box<dyn Error + Send + Sync>;

    #[cached(ttl = 60)]
    async fn load(id: u8, unit: &'static str) -> Result<Arc<dyn Display + Send + Sync>, Failure> {
        if id == 0 {
            return Ok(Arc::new(unit));
        }
        Ok(Arc::new(id))
    }

    #[cached(ttl = 60)]
    async fn word(id: u8) -> &'static str {
        ["zero", "one"][usize::from(id)]
    }
    let _sandbox = sandbox();
    let found = tokio::spawn(async { load(0, word(1).await).await });
    assert_eq!(found.await.unwrap().unwrap().to_string(), "one");
}

#[tokio::test]
async fn an_error_may_borrow_and_a_body_need_not_be_send() {
    #[cached(ttl = 60, key = text)]
    async fn load(text: &str, local: Rc<usize>) -> Result<usize, &str> {
        tokio::task::yield_now().await;
        text.parse().map(|n: usize| n + *local).map_err(|_| text)
    }
    let (_sandbox, text) = (sandbox(), String::from("x"));
    assert_eq!(load(&text, Rc::new(1)).await, Err("x"));
    assert_eq!(load("1", Rc::new(1)).await, Ok(2));
    assert_eq!(load("1", Rc::new(5)).await, Ok(2));
}

#[tokio::test]
async fn arguments_may_be_patterns_or_mutable() {
    struct State<T>(T);

    #[cached(ttl = 60, skip(origin))]
    async fn load(
        State(origin): State<&Origin>,
        (a, mut b): (u32, u32),
        mut text: String,
        &c: &u32,
        _: f32,
    ) -> (String, u32) {
        b += a + c;
        text.push('!');
        (format!("{text}{b}"), origin.call())
    }
    let (_sandbox, origin) = (sandbox(), Origin::default());
    for _ in 0..2 {
        let call = |pair, c| load(State(&origin), pair, "n".into(), c, 0.0);
        assert_eq!(call((1, 2), &3).await, ("n!6".into(), 1));
        assert_eq!(call((2, 1), &3).await, ("n!6".into(), 2));
        assert_eq!(call((1, 2), &4).await, ("n!7".into(), 3));
    }
}

#[tokio::test]
async fn a_skipped_argument_may_be_borrowed_exclusively() {
    #[cached(ttl = 60, skip(log))]
    async fn load(log: &mut Vec<u8>, id: u8) {
        log.push(id);
    }
    let (_sandbox, mut log) = (sandbox(), Vec::new());
    for id in [1, 2, 1] {
        load(&mut log, id).await;
    }
    assert_eq!(log, [1, 2]);
}

#[tokio::test]
async fn a_function_may_call_itself() {
    #[cached(ttl = 60, key = n)]
    async fn fibonacci(origin: &Origin, n: u64) -> u64 {
        origin.call();
        if n < 2 {
            return n;
        }
        Box::pin(fibonacci(origin, n - 1)).await + Box::pin(fibonacci(origin, n - 2)).await
    }
    let (_sandbox, origin) = (sandbox(), Origin::default());
    assert_eq!(assert_send(fibonacci(&origin, 50)).await, 12_586_269_025);
    assert_eq!(origin.calls(), 51);
}
