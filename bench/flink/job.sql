-- The joins are append-only, Flink's cheapest kind: every event goes to its tenant's files, and nothing is merged.
-- Statements are separated by a blank line.
CREATE TABLE events (
  `after` ROW<order_guid STRING, store_guid STRING, item_guid STRING, bump_guid STRING, status STRING, total STRING,
    name STRING, quantity INT, station STRING, prep_seconds INT>,
  `source` ROW<`table` STRING, lsn BIGINT>,
  op STRING
) WITH ('connector' = 'filesystem', 'path' = '{events}', 'format' = 'json');

CREATE VIEW routed_orders AS
SELECT e.`after`.order_guid, e.`after`.store_guid, e.`after`.status, e.`after`.total, e.`source`.lsn,
  tenant_of(e.`after`.store_guid) AS tenant
FROM events e WHERE e.`source`.`table` = 'orders';

CREATE VIEW routed_items AS
SELECT i.*, o.tenant
FROM (
  SELECT e.`after`.item_guid, e.`after`.order_guid, e.`after`.name, e.`after`.quantity, e.`after`.status,
    e.`source`.lsn, e.op
  FROM events e WHERE e.`source`.`table` = 'items'
) i JOIN routed_orders o ON i.order_guid = o.order_guid;

CREATE VIEW routed_bumps AS
SELECT b.*, i.tenant
FROM (
  SELECT e.`after`.bump_guid, e.`after`.item_guid, e.`after`.station, e.`after`.prep_seconds, e.`source`.lsn
  FROM events e WHERE e.`source`.`table` = 'item_bumps'
) b JOIN routed_items i ON b.item_guid = i.item_guid AND i.op = 'c';

CREATE TABLE orders (order_guid STRING, store_guid STRING, status STRING, total STRING, lsn BIGINT, tenant STRING)
PARTITIONED BY (tenant) WITH ('connector' = 'filesystem', 'path' = '{out}/orders', 'format' = 'json');

CREATE TABLE items (
  item_guid STRING, order_guid STRING, name STRING, quantity INT, status STRING, lsn BIGINT, op STRING, tenant STRING
) PARTITIONED BY (tenant) WITH ('connector' = 'filesystem', 'path' = '{out}/items', 'format' = 'json');

CREATE TABLE item_bumps (bump_guid STRING, item_guid STRING, station STRING, prep_seconds INT, lsn BIGINT, tenant STRING)
PARTITIONED BY (tenant) WITH ('connector' = 'filesystem', 'path' = '{out}/item_bumps', 'format' = 'json');

EXECUTE STATEMENT SET BEGIN
  INSERT INTO orders SELECT * FROM routed_orders;
  INSERT INTO items SELECT * FROM routed_items;
  INSERT INTO item_bumps SELECT * FROM routed_bumps;
END;
