//! The `#[cached]` attribute. Use it through `cache_core::cached`.
