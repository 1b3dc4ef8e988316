-- A row called "NAME:TAG" is a tag, so a version may have several.
ALTER TABLE templates DROP CONSTRAINT templates_version_key;
CREATE INDEX ON templates (version);
