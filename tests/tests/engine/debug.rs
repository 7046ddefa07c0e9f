//! What types say of themselves. That they say no more is in the `privacy` suite.

use std::any::type_name_of_val;
use std::error::Error;
use std::fmt::Debug;
use std::io;

use cache_core::store::{self, Digest, Encrypted, Lease, Record, Secret, Subscribers};
use cache_core::{Cache, Eviction, Key, Loaded, MockClock, Outcome, Sandbox, StoreError};
use tests::{MemoryStore, Rig, secs};

#[track_caller]
fn assert_named(shown: &impl Debug) {
    let path = type_name_of_val(shown).split('<').next().unwrap();
    let name = path.rsplit("::").next().unwrap();
    assert!(format!("{shown:?}").starts_with(name), "{name}: {shown:?}");
}

#[tokio::test]
async fn debug_output_starts_with_the_name_of_the_type() {
    let Rig { cache, clock, .. } = Rig::new(|b| b.ttl(secs(1)).keep_for_revalidation(secs(9)));
    assert_named(&Sandbox::enter(MockClock::new()));
    assert_named(&Cache::<u8, u8>::builder());
    assert_named(&cache);
    assert_named(&clock);
    assert_named(&cache.stats());
    assert_named(&cache.all());
    assert_named(&cache.entry::<_, ()>("k"));
    assert_named(&cache.entries::<()>(["k".to_owned()]));
    assert_named(&cache.entry("k").or_insert_with(async || 1).await);
    clock.advance(secs(1));
    let revalidated = cache.entry("k").or_revalidate(async |previous| {
        assert_named(&previous.unwrap());
        Ok::<_, ()>(Loaded::new(2)).inspect(assert_named)
    });
    assert_eq!(revalidated.await.unwrap().value, 2);
    let watch = cache.watch("k".into(), async || Err(()));
    assert_named(&watch);
    assert_named(&watch.start());
    assert_named(&Key::builder("k"));
    assert_named(&Key::builder("k").build());

    assert_named(&Digest::from_bytes([0; 32]));
    assert_named(&Record::new(0, vec![], vec![]));
    assert_named(&Lease::new(()));
    assert_named(&Subscribers::new());
    assert_named(&store::register(MemoryStore::default()));
    let secret = Secret::from_bytes([0; 32]);
    assert_named(&Encrypted::builder(MemoryStore::default(), secret));
}

#[test]
fn outcomes_and_causes_are_shown_by_their_names() {
    let shown = format!("{} {}", Outcome::StoreHit, Eviction::Capacity);
    assert_eq!(shown, "store_hit capacity");
}

#[test]
fn a_store_error_shows_its_cause_and_leads_to_the_causes_source() {
    #[derive(Debug)]
    struct Cause(io::Error);
    impl std::fmt::Display for Cause {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("no disk")
        }
    }
    impl Error for Cause {
        fn source(&self) -> Option<&(dyn Error + 'static)> {
            Some(&self.0)
        }
    }
    let error = StoreError::new(Cause(io::ErrorKind::NotFound.into()));
    assert!(error.to_string().ends_with("no disk"));
    assert!(error.source().unwrap().is::<io::Error>());
}
