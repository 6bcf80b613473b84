-- +goose Up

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
