//! `Encrypted` around a real store.

use cache_core::store::{Encrypted, EncryptedBuilder, Secret, contract};
use cache_core::{Outcome, Store, tagged};

use crate::support::{Disk, read, users};

fn secret(byte: u8) -> Secret {
    Secret::from_bytes([byte; 32])
}

fn encrypted(disk: &Disk, key: u8) -> EncryptedBuilder {
    Encrypted::builder(disk.builder().lazy(), secret(key)).digest_secret(secret(0))
}

#[tokio::test]
async fn the_wrapper_keeps_the_contract() {
    let disk = Disk::new();
    let [one, other] =
        [(1, 2), (2, 1)].map(|(key, also)| encrypted(&disk, key).also_accept(secret(also)));
    contract::check(one.build(), other.build()).await;
}

#[tokio::test]
async fn values_are_hidden_and_survive_a_rotation() {
    let disk = Disk::new();
    let before = users(encrypted(&disk, 1).build()).build();
    read(&before, 1, "Ada Lovelace").await;
    read(&before, 2, "Mary Somerville").await;
    assert!(!disk.holds("Lovelace"));

    let during = users(encrypted(&disk, 2).also_accept(secret(1)).build()).build();
    assert_eq!(during.get(&1).await.unwrap(), "Ada Lovelace");
    during.insert(1, "Ada King".into()).await.unwrap();

    let after = users(encrypted(&disk, 2).build()).build();
    assert_eq!(after.get(&1).await.unwrap(), "Ada King");
    assert_eq!(
        (after.get(&2).await, after.stats().decode_errors()),
        (None, 1)
    );
}

#[tokio::test]
async fn a_tampered_or_swapped_entry_is_a_counted_miss_and_is_replaced() {
    let flip = |mut rows: Vec<Row>| {
        rows[0].bytes[90] ^= 1;
        rows.swap_remove(0)
    };
    let swap = |mut rows: Vec<Row>| Row {
        key: rows[0].key.clone(),
        ..rows.remove(1)
    };
    for tamper in [flip, swap] {
        let disk = Disk::new();
        let open = || users(encrypted(&disk, 1).build()).build();
        read(&open(), 1, "Ada Lovelace").await;
        read(&open(), 2, "Mary Somerville").await;
        tamper(Row::all(&disk)).write(&disk);

        let cache = open();
        assert_eq!(read(&cache, 1, "new").await, ("new".into(), Outcome::Miss));
        assert_eq!(
            (cache.stats().decode_errors(), cache.stats().store_errors()),
            (1, 0)
        );
        assert_eq!(
            read(&open(), 1, "").await,
            ("new".into(), Outcome::StoreHit)
        );
    }
}

#[tokio::test]
async fn tagged_reaches_hidden_tags_before_any_cache_is_built() {
    let disk = Disk::new();
    read(&users(encrypted(&disk, 1).build()).build(), 42, "Ada").await;

    let plain = disk.open().await;
    tagged("user/42").erase().await.unwrap();
    assert_eq!(
        disk.count("entries"),
        1,
        "the tag was found without the secret"
    );

    let store = encrypted(&disk, 2).build();
    tagged("user/42").erase().await.unwrap();
    assert_eq!(disk.count("entries"), 0);
    assert_eq!(format!("{store:?}"), "Encrypted { .. }");
    assert_eq!(
        plain.digest(b"x"),
        Encrypted::new(plain, secret(1)).digest(b"x")
    );
}

struct Row {
    key: Vec<u8>,
    id: i64,
    tags: Vec<u8>,
    bytes: Vec<u8>,
}

impl Row {
    fn all(disk: &Disk) -> Vec<Self> {
        let db = disk.sql();
        let sql =
            "SELECT key, id, tags, bytes FROM entries JOIN payloads USING (slot) ORDER BY slot";
        let mut statement = db.prepare(sql).unwrap();
        let rows = statement.query_map([], |row| row.try_into()).unwrap();
        let rows = rows.map(Result::unwrap);
        rows.map(|(key, id, tags, bytes)| Self {
            key,
            id,
            tags,
            bytes,
        })
        .collect()
    }

    /// With a right checksum, so that only the cipher can object.
    fn write(self, disk: &Disk) {
        let Self {
            key,
            id,
            tags,
            bytes,
        } = self;
        let sum = crc32fast::hash(&[&key[..], &id.to_be_bytes(), &tags, &bytes].concat());
        let db = disk.sql();
        let sql = "UPDATE entries SET id = ?, tags = ?, checksum = ? WHERE key = ? RETURNING slot";
        let slot: i64 = db
            .query_row(sql, (id, tags, sum, key), |row| row.get(0))
            .unwrap();
        db.execute(
            "UPDATE payloads SET bytes = ? WHERE slot = ?",
            (bytes, slot),
        )
        .unwrap();
    }
}
