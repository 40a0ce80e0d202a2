-- Servers that start together take turns.
SELECT pg_advisory_xact_lock(hashtext('tfleet'));
SET LOCAL client_min_messages = warning;

-- Keys are bytea, so that they sort by bytes under any collation.
CREATE TABLE IF NOT EXISTS tfleet_items (
    part bytea,
    sort bytea,
    version bytea NOT NULL,
    body text NOT NULL,
    PRIMARY KEY (part, sort)
);
CREATE TABLE IF NOT EXISTS tfleet_secrets (name text PRIMARY KEY, sealed bytea NOT NULL);
CREATE TABLE IF NOT EXISTS tfleet_commits (id bytea PRIMARY KEY, at timestamptz NOT NULL DEFAULT now());

-- Makes all of the writes, or returns false. `expected` is null for an absent item, and empty for no condition.
CREATE OR REPLACE FUNCTION tfleet_commit(commit_id bytea, parts bytea[], sorts bytea[], expected bytea[], bodies text[])
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO tfleet_commits VALUES (commit_id) ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RETURN true;
    END IF;
    FOR i IN 1..cardinality(parts) LOOP
        IF expected[i] IS NULL THEN
            -- An item that must stay absent is inserted too, which holds off a rival until the commit.
            INSERT INTO tfleet_items VALUES (parts[i], sorts[i], commit_id, coalesce(bodies[i], '')) ON CONFLICT DO NOTHING;
            IF FOUND AND bodies[i] IS NULL THEN
                DELETE FROM tfleet_items WHERE part = parts[i] AND sort = sorts[i];
            END IF;
        ELSIF bodies[i] IS NULL THEN
            DELETE FROM tfleet_items WHERE part = parts[i] AND sort = sorts[i] AND expected[i] IN ('', version);
            CONTINUE WHEN expected[i] = '';
        ELSIF expected[i] = '' THEN
            INSERT INTO tfleet_items VALUES (parts[i], sorts[i], commit_id, bodies[i])
            ON CONFLICT (part, sort) DO UPDATE SET version = excluded.version, body = excluded.body;
        ELSE
            UPDATE tfleet_items SET version = commit_id, body = bodies[i]
            WHERE part = parts[i] AND sort = sorts[i] AND version = expected[i];
        END IF;
        IF NOT FOUND THEN
            RAISE no_data_found;
        END IF;
    END LOOP;
    RETURN true;
EXCEPTION WHEN no_data_found THEN
    RETURN false;
END $$;
