CREATE TABLE entries (
    slot       INTEGER PRIMARY KEY,
    key        BLOB NOT NULL UNIQUE,
    id         INTEGER NOT NULL,
    tags       BLOB NOT NULL,
    checksum   INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    stale_at   INTEGER,
    used       INTEGER NOT NULL
);
CREATE INDEX entries_by_expiry ON entries (expires_at);
CREATE INDEX entries_by_use ON entries (used);

CREATE TABLE payloads (
    slot  INTEGER PRIMARY KEY,
    head  BLOB NOT NULL,
    bytes BLOB NOT NULL,
    tail  BLOB NOT NULL
);

CREATE TABLE tags (
    tag  BLOB NOT NULL,
    slot INTEGER NOT NULL,
    PRIMARY KEY (tag, slot)
) WITHOUT ROWID;

CREATE TABLE leases (
    key        BLOB NOT NULL,
    token      INTEGER NOT NULL,
    holder     INTEGER NOT NULL,
    tags       BLOB NOT NULL,
    held_until INTEGER NOT NULL,
    renewed_at INTEGER NOT NULL,
    timeout    INTEGER NOT NULL,
    PRIMARY KEY (key, token)
) WITHOUT ROWID;

CREATE TABLE changes (
    seq    INTEGER PRIMARY KEY,
    kind   INTEGER NOT NULL,
    digest BLOB NOT NULL,
    time   INTEGER
);
CREATE INDEX changes_by_tag ON changes (digest) WHERE kind > 0;

CREATE TABLE horizon (seq INTEGER NOT NULL);
