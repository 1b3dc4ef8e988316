-- Set while a sandbox's voucher or identity has yet to be delivered. It is apart from `stale` and
-- `retry_at`, since a guest can cause it, and must not put off its other timers by that.
ALTER TABLE sandboxes
    ADD COLUMN refresh_at timestamptz, -- when to try again
    ADD COLUMN refresh_failures integer NOT NULL DEFAULT 0;
