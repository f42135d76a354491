-- The counterpart of ../0003_format_3.sql: an older release cannot read its words, nor the new marks of the seal.
-- Readers do not migrate, so they must also work without what is added here.

-- The key of session cookies is a file now: whoever could read this table could read a token out of a copied cookie.
DROP TABLE cookie_secret;

-- The SHA-256 of each session cookie that was signed out, until the cookie would have expired anyway.
CREATE TABLE signed_out (cookie_hash word PRIMARY KEY CHECK (length(cookie_hash) = 64), expires TIMESTAMPTZ NOT NULL);
-- Only roles that may use the schema get this far. A hub's role has no other right to write.
GRANT SELECT ON signed_out TO PUBLIC;
CREATE PROCEDURE sign_out(hash TEXT) LANGUAGE sql SECURITY DEFINER SET search_path = bayplan, pg_temp AS $$
    DELETE FROM signed_out WHERE expires < now();
    INSERT INTO signed_out VALUES (hash, now() + INTERVAL '13 hours') ON CONFLICT DO NOTHING;
$$;
