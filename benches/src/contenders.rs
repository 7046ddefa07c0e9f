//! One async function, cached in each of the ways that are compared.
//!
//! All are bounded, load a key once however many callers want it, and take the key as the caller
//! has it. All have a TTL but quick_cache, which offers none. cached has three settings that meet
//! this description, and which is fastest depends on the workload, so all three run.

/// Gives each contender a cache of its own, and calls `$workload(name, function)` for each.
///
/// `$lookup` is the borrowed key that quick_cache and moka look up, `$own` the key that cached
/// builds. `$ty` is a run of tokens because cached cannot read a type that a macro has parsed.
macro_rules! contenders {
    (
        $workload:expr,
        capacity: $capacity:tt,
        argument: ($key:ident: $($ty:tt)+),
        stored: $stored:ty = $stored_name:tt,
        sorted: $sorted_name:tt,
        lookup: $lookup:expr,
        own: $own:tt,
    ) => {{
        use std::convert::Infallible;
        use std::sync::LazyLock;
        use std::time::Duration;

        use cached::TtlSortedCache;
        use $crate::driver::origin;

        const TTL: Duration = Duration::from_secs(600);

        #[cache_core::cached(ttl = TTL, capacity = $capacity)]
        async fn ours($key: $($ty)+) -> u64 {
            origin($key).await
        }

        async fn quick($key: $($ty)+) -> u64 {
            static CACHE: LazyLock<quick_cache::sync::Cache<$stored, u64>> =
                LazyLock::new(|| quick_cache::sync::Cache::new($capacity));
            let load = async { Ok::<_, Infallible>(origin($key).await) };
            let Ok(value) = CACHE.get_or_insert_async($lookup, load).await;
            value
        }

        #[cached::cached(
            max_size = $capacity, ttl_secs = 600, sync_writes = true,
            key = $stored_name, convert = $own
        )]
        async fn one_lock($key: $($ty)+) -> u64 {
            origin($key).await
        }

        #[cached::cached(
            max_size = $capacity, ttl_secs = 600, sync_writes = "by_key",
            key = $stored_name, convert = $own
        )]
        async fn by_key($key: $($ty)+) -> u64 {
            origin($key).await
        }

        #[cached::cached(
            ty = $sorted_name,
            create = { TtlSortedCache::builder().ttl(TTL).max_size($capacity).build().unwrap() },
            sync_writes = true, unsync_reads = true,
            key = $stored_name, convert = $own
        )]
        async fn shared_reads($key: $($ty)+) -> u64 {
            origin($key).await
        }

        async fn moka($key: $($ty)+) -> u64 {
            static CACHE: LazyLock<moka::future::Cache<$stored, u64>> = LazyLock::new(|| {
                let builder = moka::future::Cache::builder();
                builder.max_capacity($capacity).time_to_live(TTL).build()
            });
            CACHE.get_with_by_ref($lookup, origin($key)).await
        }

        vec![
            $workload("#[cached]", ours),
            $workload("quick_cache (no TTL)", quick),
            $workload("cached, sync_writes", one_lock),
            $workload("cached, sync_writes by_key", by_key),
            $workload("cached, sync_writes + unsync_reads", shared_reads),
            $workload("moka", moka),
        ]
    }};
}

macro_rules! with_u64_keys {
    ($workload:expr, capacity: $capacity:tt) => {
        $crate::contenders::contenders! {
            $workload,
            capacity: $capacity,
            argument: (key: u64),
            stored: u64 = "u64",
            sorted: "TtlSortedCache<u64, u64>",
            lookup: &key,
            own: { key },
        }
    };
}

macro_rules! with_str_keys {
    ($workload:expr, capacity: $capacity:tt) => {
        $crate::contenders::contenders! {
            $workload,
            capacity: $capacity,
            argument: (key: &str),
            stored: String = "String",
            sorted: "TtlSortedCache<String, u64>",
            lookup: key,
            own: { key.to_owned() },
        }
    };
}

pub(crate) use {contenders, with_str_keys, with_u64_keys};
