-- Times are milliseconds since 1970, UTC. docs/history.md describes the JSON.
-- A released migration never changes, not even in a comment: its checksum is in every database.

PRAGMA application_id = 1113684304; -- "BayP"
PRAGMA user_version = 1;

-- One row.
CREATE TABLE record (
    cluster      TEXT,    -- the uid of kube-system
    began        INTEGER,
    latest       INTEGER, -- the last view
    alive        INTEGER, -- the record is complete up to here
    interruption TEXT,    -- why it is not complete after that, if known
    pruned       INTEGER  -- nothing that ended before this is kept
) STRICT;
INSERT INTO record DEFAULT VALUES;

-- What holds now.
CREATE TABLE present (
    subject TEXT NOT NULL,
    part    TEXT NOT NULL,
    item    TEXT NOT NULL,
    since   INTEGER NOT NULL,
    value   TEXT NOT NULL,
    PRIMARY KEY (subject, part, item)
) STRICT, WITHOUT ROWID;
CREATE INDEX present_breaches ON present (item) WHERE part = 'verdict' AND value IN ('"outside"', '"intruder"');

-- Powers of two.
CREATE TABLE lengths (longest INTEGER PRIMARY KEY) STRICT;
WITH RECURSIVE powers (longest) AS (SELECT 1024 UNION ALL SELECT longest * 2 FROM powers WHERE longest < 1 << 50)
INSERT INTO lengths SELECT longest FROM powers;

-- What held from `since` until just before `until`. `longest` is the least of `lengths` that the interval fits in.
-- A row that holds at t began after t - longest, so one short range for each length finds them all.
CREATE TABLE past (
    longest INTEGER NOT NULL,
    since   INTEGER NOT NULL,
    subject TEXT NOT NULL,
    part    TEXT NOT NULL,
    item    TEXT NOT NULL,
    until   INTEGER NOT NULL,
    value   TEXT NOT NULL,
    PRIMARY KEY (longest, since, subject, part, item)
) STRICT, WITHOUT ROWID;
CREATE INDEX past_installs ON past (subject) WHERE part IN ('operand', 'stage');
CREATE INDEX past_breaches ON past (item, since) WHERE part = 'verdict' AND value IN ('"outside"', '"intruder"');
CREATE INDEX past_profiles ON past (value) WHERE part = 'profile';

-- Each distinct set of constraints once, by a hash of its JSON.
CREATE TABLE profiles (id TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT, WITHOUT ROWID;

-- Open findings, for each minute in which their number changed: the most at once, and the number at its end.
CREATE TABLE tallies (
    minute        INTEGER PRIMARY KEY,
    most_errors   INTEGER NOT NULL,
    most_warnings INTEGER NOT NULL,
    most_infos    INTEGER NOT NULL,
    errors        INTEGER NOT NULL,
    warnings      INTEGER NOT NULL,
    infos         INTEGER NOT NULL
) STRICT;

-- `id` is the time times a million, plus the entry's place within that millisecond.
CREATE TABLE history (
    id        INTEGER PRIMARY KEY,
    type      TEXT NOT NULL,
    subject   TEXT NOT NULL,
    namespace TEXT NOT NULL,
    summary   TEXT NOT NULL,
    manager   TEXT,
    dating    TEXT NOT NULL,
    pools     TEXT NOT NULL,
    detail    TEXT NOT NULL
) STRICT;
-- Every index has the type before the id, so that any filter is one short range for each type.
CREATE INDEX history_by_type ON history (type);
CREATE INDEX history_by_subject ON history (subject, type);
CREATE INDEX history_by_namespace ON history (namespace, type);

-- An index on the elements of history.pools.
CREATE TABLE history_by_pool (
    pool      TEXT NOT NULL,
    type      TEXT NOT NULL,
    id        INTEGER NOT NULL,
    namespace TEXT NOT NULL,
    PRIMARY KEY (pool, type, id)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER history_added AFTER INSERT ON history WHEN new.pools <> '[]' BEGIN
    INSERT INTO history_by_pool SELECT pool.value, new.type, new.id, new.namespace FROM json_each(new.pools) AS pool;
END;
CREATE TRIGGER history_pruned AFTER DELETE ON history WHEN old.pools <> '[]' BEGIN
    DELETE FROM history_by_pool
    WHERE pool IN (SELECT value FROM json_each(old.pools)) AND type = old.type AND id = old.id;
END;
