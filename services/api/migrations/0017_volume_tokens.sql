-- As a sandbox's.
ALTER TABLE volumes ADD COLUMN token_round bigint NOT NULL DEFAULT 0;
