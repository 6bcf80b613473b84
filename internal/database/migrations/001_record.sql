-- Version 1 of the record. It never changes: a later version is another file.

-- +goose Up

-- One row. Each change that instances follow takes the next revision, and holds the row until it commits.
CREATE TABLE weir_revision (
    revision BIGINT NOT NULL
);
INSERT INTO weir_revision (revision) VALUES (0);

-- Which instance does a job that the fleet needs done once.
CREATE TABLE weir_leases (
    job    TEXT PRIMARY KEY,
    holder TEXT NOT NULL,
    ends   BIGINT NOT NULL
);

-- A removed override leaves no row. The name is bytes, since a subject may have a NUL.
CREATE TABLE weir_overrides (
    name     BYTEA PRIMARY KEY,
    override TEXT NOT NULL,   -- JSON
    expires  BIGINT NOT NULL, -- 0 for never
    revision BIGINT NOT NULL
);
CREATE INDEX weir_overrides_by_revision ON weir_overrides (revision);

-- The latest records of each kind. Those that were imported have serials and numbers that end at 0.
CREATE TABLE weir_audit (
    serial BIGINT PRIMARY KEY,
    kind   TEXT NOT NULL DEFAULT '',
    number BIGINT NOT NULL DEFAULT 0, -- within its kind, with no gaps
    record TEXT NOT NULL -- JSON
);
CREATE INDEX weir_audit_by_kind ON weir_audit (kind, number);

-- One row, written with what the first start imports. Only a data directory fills in the columns after id.
CREATE TABLE weir_origin (
    id       BIGINT PRIMARY KEY CHECK (id = 1),
    secret   TEXT,  -- signs receipts
    seed     BYTEA, -- hashes the keys of counts
    imported TEXT   -- the SHA-256 of the weir.db that was imported
);

-- The journal of the quotas and lockouts that are counted in memory. For one key, the last entry holds.
CREATE TABLE weir_counts (
    serial BIGINT PRIMARY KEY,
    counts BYTEA NOT NULL
);

-- A deleted tenant stays as a tombstone, so that other instances learn of it.
CREATE TABLE weir_tenants (
    name       TEXT PRIMARY KEY,
    plan       TEXT NOT NULL,
    attributes TEXT NOT NULL,   -- a JSON object of strings, with billing_day and timezone
    created    BIGINT NOT NULL,
    spend      BIGINT NOT NULL, -- in millionths
    deleted    BIGINT NOT NULL,
    revision   BIGINT NOT NULL
);
CREATE INDEX weir_tenants_revision ON weir_tenants (revision);

-- A revoked key stays, so that importing its file again does not bring it back.
CREATE TABLE weir_keys (
    id          TEXT PRIMARY KEY, -- the first 16 digits of sha256
    sha256      TEXT NOT NULL,
    tenant      TEXT NOT NULL,    -- an imported key may have none
    user_name   TEXT NOT NULL,
    name        TEXT NOT NULL,
    plan        TEXT NOT NULL,    -- with attributes, what a key file said of this key and not of its whole tenant
    attributes  TEXT NOT NULL,
    created     BIGINT NOT NULL,
    expires     BIGINT NOT NULL,
    disabled    BIGINT NOT NULL,  -- 0 or 1
    imported    BIGINT NOT NULL,  -- 0 or 1
    revoked     BIGINT NOT NULL,
    replaced_by TEXT NOT NULL,    -- the id of the key that a rotation made
    request_id  TEXT NOT NULL,
    revision    BIGINT NOT NULL
);
CREATE INDEX weir_keys_tenant ON weir_keys (tenant, id);
CREATE INDEX weir_keys_revision ON weir_keys (revision);

-- Each payment that has been added to a tenant's spend, so that none is added twice.
CREATE TABLE weir_payments (
    tenant TEXT NOT NULL,
    id     TEXT NOT NULL,
    amount BIGINT NOT NULL, -- in millionths
    added  BIGINT NOT NULL,
    PRIMARY KEY (tenant, id)
);

-- Credits added to a balance, and top-ups on a quota. A row never changes.
CREATE TABLE weir_grants (
    id         TEXT PRIMARY KEY,
    limit_name TEXT   NOT NULL,
    subject    TEXT   NOT NULL,
    credits    BIGINT NOT NULL, -- 1 for a balance, 0 for a top-up
    currency   TEXT   NOT NULL, -- USD if amounts are billionths of a dollar, or empty
    amount     BIGINT NOT NULL,
    created    BIGINT NOT NULL,
    expires    BIGINT NOT NULL, -- 0 for never
    count_then BIGINT NOT NULL, -- a balance's settled count when the grant was made
    author     TEXT   NOT NULL,
    reason     TEXT   NOT NULL,
    revision   BIGINT NOT NULL
);
CREATE INDEX weir_grants_holder ON weir_grants (limit_name, subject, revision);
CREATE INDEX weir_grants_revision ON weir_grants (revision);

-- docs/guides/usage.md describes the next two tables, which people query.
CREATE TABLE weir_usage_periods (
    tenant      TEXT   NOT NULL,
    subject     TEXT   NOT NULL,
    limit_name  TEXT   NOT NULL,
    counter     TEXT   NOT NULL,
    starts      BIGINT NOT NULL,
    count_floor BIGINT NOT NULL,
    ends        BIGINT NOT NULL,
    credits     BIGINT NOT NULL,
    period      TEXT   NOT NULL,
    zone        TEXT   NOT NULL,
    start_day   BIGINT NOT NULL,
    used        BIGINT NOT NULL,
    uncounted   BIGINT NOT NULL,
    included    BIGINT NOT NULL,
    top_ups     BIGINT NOT NULL,
    size        BIGINT NOT NULL,
    refused     BIGINT NOT NULL,
    last_used   BIGINT NOT NULL,
    closed      BIGINT NOT NULL,
    late        BIGINT NOT NULL,
    settles_by  BIGINT NOT NULL DEFAULT 0, -- when the last of its receipts expires
    currency    TEXT   NOT NULL DEFAULT '', -- USD if amounts are billionths of a dollar
    PRIMARY KEY (tenant, subject, limit_name, counter, starts, count_floor)
);
CREATE INDEX weir_usage_periods_open ON weir_usage_periods (ends) WHERE closed = 0 AND credits = 0;
CREATE INDEX weir_usage_periods_topped_up ON weir_usage_periods (ends) WHERE top_ups > 0;

CREATE TABLE weir_usage_hours (
    tenant     TEXT   NOT NULL,
    subject    TEXT   NOT NULL,
    limit_name TEXT   NOT NULL,
    hour       BIGINT NOT NULL,
    key_id     TEXT   NOT NULL,
    route      TEXT   NOT NULL,
    model      TEXT   NOT NULL DEFAULT '',
    currency   TEXT   NOT NULL DEFAULT '',
    region     TEXT   NOT NULL DEFAULT '',
    used       BIGINT NOT NULL,
    input_tokens  BIGINT NOT NULL DEFAULT 0,
    output_tokens BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (tenant, subject, limit_name, hour, key_id, route, model, currency, region)
);
CREATE INDEX weir_usage_hours_age ON weir_usage_hours (hour);

-- How far each process has come. It writes in order, so all before this position in this batch is a repeat.
CREATE TABLE weir_usage_writers (
    writer  TEXT PRIMARY KEY,
    batch   BIGINT NOT NULL,
    resume  TEXT   NOT NULL,
    written BIGINT NOT NULL
);

-- One row, which a transaction holds while it reads and changes periods.
CREATE TABLE weir_usage_lock (
    held BIGINT NOT NULL
);
INSERT INTO weir_usage_lock (held) VALUES (0);

-- Usage that happened elsewhere. Until the store has been charged, due is the end of the period that it belongs to.
CREATE TABLE weir_charges (
    id         TEXT PRIMARY KEY,
    limit_name TEXT   NOT NULL,
    subject    TEXT   NOT NULL,
    amount     BIGINT NOT NULL,
    happened   BIGINT NOT NULL,
    received   BIGINT NOT NULL,
    due        BIGINT NOT NULL
);
CREATE INDEX weir_charges_age ON weir_charges (received);

-- What has happened. The id is derived from that, so a second instance that notices it adds nothing.
CREATE TABLE weir_events (
    id         TEXT PRIMARY KEY,
    type       TEXT NOT NULL,
    limit_name TEXT NOT NULL,
    subject    TEXT NOT NULL,
    body       TEXT NOT NULL, -- the JSON that is sent, the same at each attempt
    created    BIGINT NOT NULL,
    expires    BIGINT NOT NULL -- by when it cannot be noticed again, and the row can go
);
CREATE INDEX weir_events_created ON weir_events (created, id);
CREATE INDEX weir_events_subject ON weir_events (subject, created);
CREATE INDEX weir_events_expires ON weir_events (expires);

-- One event on its way to one receiver.
CREATE TABLE weir_deliveries (
    event     TEXT NOT NULL,
    receiver  TEXT NOT NULL, -- a hash of the whole URL, which may hold a password or a token
    url       TEXT NOT NULL, -- without those
    state     TEXT NOT NULL, -- pending, delivered or failed
    attempts  BIGINT NOT NULL,
    due       BIGINT NOT NULL, -- the next attempt, or the end of an instance's claim, or when the state became final
    claim     TEXT NOT NULL, -- set during an attempt
    attempted BIGINT NOT NULL,
    error     TEXT NOT NULL, -- of the latest attempt
    PRIMARY KEY (event, receiver)
);
CREATE INDEX weir_deliveries_due ON weir_deliveries (state, receiver, due);

-- A sample of the refusals. verified is 0 for a caller who is known only by address.
CREATE TABLE weir_refusals (
    id         BIGINT PRIMARY KEY,
    micros     BIGINT NOT NULL, -- since the Unix epoch
    verified   BIGINT NOT NULL,
    request_id TEXT NOT NULL,
    tenant     TEXT NOT NULL,
    user_name  TEXT NOT NULL,
    key_id     TEXT NOT NULL,
    ip         TEXT NOT NULL,
    refusal    TEXT NOT NULL -- JSON, as the admin API gives it
);
CREATE INDEX weir_refusals_by_request ON weir_refusals (request_id);
CREATE INDEX weir_refusals_by_tenant ON weir_refusals (tenant, micros);
CREATE INDEX weir_refusals_by_time ON weir_refusals (micros, verified);

-- Every refusal, counted by minute. Each row has one writer, so a minute's figure is a sum of rows.
-- The subject is '' for callers who were too many to count apart.
CREATE TABLE weir_refusal_counts (
    id         BIGINT PRIMARY KEY,
    micros     BIGINT NOT NULL, -- the start of the minute
    verified   BIGINT NOT NULL,
    subject    TEXT NOT NULL,
    tag        BIGINT NOT NULL, -- stands for the subject in a request id
    limit_name TEXT NOT NULL,
    code       TEXT NOT NULL,
    refused    BIGINT NOT NULL,
    sampled    BIGINT NOT NULL
);
CREATE INDEX weir_refusal_counts_by_subject ON weir_refusal_counts (subject, micros);
CREATE INDEX weir_refusal_counts_by_time ON weir_refusal_counts (micros, verified);

-- How many boosts each subject has started this month, so that Redis can be rebuilt.
CREATE TABLE weir_boosts (
    limit_name TEXT   NOT NULL,
    counter    TEXT   NOT NULL,
    subject    TEXT   NOT NULL,
    ends       BIGINT NOT NULL,
    used       BIGINT NOT NULL,
    size       BIGINT NOT NULL,
    last_used  BIGINT NOT NULL,
    PRIMARY KEY (ends, limit_name, counter, subject)
);
