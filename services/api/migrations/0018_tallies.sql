-- The numbers of suspended and of failed sandboxes, which nothing bounds, as the sums of these rows.
-- A change adds a row, so that none waits for another, and the janitor adds them up. No sandbox's
-- row is added or removed in either state.
CREATE TABLE state_tallies (
    state  text NOT NULL,
    change bigint NOT NULL
);

CREATE FUNCTION tally_sandbox() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO state_tallies SELECT * FROM (VALUES (OLD.state, -1), (NEW.state, 1)) t (state, change)
    WHERE state IN ('suspended', 'failed');
    RETURN NULL;
END $$;
CREATE TRIGGER tally AFTER UPDATE OF state ON sandboxes FOR EACH ROW
    WHEN (OLD.state <> NEW.state
          AND (OLD.state IN ('suspended', 'failed') OR NEW.state IN ('suspended', 'failed')))
    EXECUTE FUNCTION tally_sandbox();
INSERT INTO state_tallies
SELECT state, count(*) FROM sandboxes WHERE state IN ('suspended', 'failed') GROUP BY state;
