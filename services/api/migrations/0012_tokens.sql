-- How often its tokens have been revoked. It goes into their MAC.
ALTER TABLE sandboxes ADD COLUMN token_round bigint NOT NULL DEFAULT 0;
