-- Builds, indexes, sorts and shrinks a table in memory.
PRAGMA threads = 2;
CREATE TABLE item (id INTEGER PRIMARY KEY, kind INTEGER, name TEXT);
WITH RECURSIVE number(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM number WHERE n < 40000)
INSERT INTO item SELECT n, n * 7919 % 13, printf('%.*c%d', n % 90, 'x', n * 31 % 9973) FROM number;
CREATE INDEX by_name ON item (name);
SELECT kind, count(DISTINCT name), length(group_concat(name)) FROM item GROUP BY kind;
DELETE FROM item WHERE id % 3 = 0;
VACUUM;
SELECT count(*), min(name) FROM item;
PRAGMA integrity_check;
