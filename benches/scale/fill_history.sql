-- Puts a month of history before the record's first view: 5 million entries, and 5 million ended pod counts.
PRAGMA synchronous = OFF;
PRAGMA cache_size = -1000000;
BEGIN;
CREATE TEMP TABLE placed AS SELECT subject, item, substr(subject, instr(subject, '/') + 1) AS rest FROM present WHERE part = 'pods';
CREATE TEMP VIEW churn AS
    WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < 4999999)
    SELECT n, (SELECT began FROM record) - (5000000 - n) * 500 AS time, subject, item,
        substr(rest, 1, instr(rest, '/') - 1) AS namespace
    FROM numbers CROSS JOIN placed ON placed.rowid = 1 + n * 7919 % (SELECT count(*) FROM placed);
INSERT INTO history
    SELECT time * 1000000, iif(n % 100 = 0, 'constraints-changed', 'placement-changed'), subject, namespace,
        subject || ' entered ' || item, NULL, 'observed', json_array('pool-' || (n % 20)),
        json_object('changes', json_array(json_object('field', 'pods on node ' || item, 'before', NULL, 'after', '1')))
    FROM churn;
-- Each count lasts until the next one for its workload and node.
INSERT INTO past
    SELECT (SELECT min(longest) FROM lengths WHERE longest >= until - time), time, subject, 'pods', item, until, '1'
    FROM (SELECT *, min(time + 500 * (SELECT count(*) FROM placed), (SELECT began FROM record)) AS until FROM churn);
UPDATE present SET since = since - 2500000000 WHERE part <> 'pods';
UPDATE record SET began = began - 2500000000;
COMMIT;
PRAGMA wal_checkpoint(TRUNCATE);
