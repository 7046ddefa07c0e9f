//! Each misuse is a compile error on the user's own token that names the fix.
//!
//! `TRYBUILD=overwrite cargo test -p cache-macros` renews the snapshots.

#[test]
fn misuse_is_refused_with_the_fix() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
