-- The product's job: changelog joins, and current tables for each tenant. Statements are separated by a blank line.
CREATE TABLE source_orders (
  order_guid STRING, store_guid STRING, status STRING, total DECIMAL(12, 2), PRIMARY KEY (order_guid) NOT ENFORCED
) WITH ('connector' = 'filesystem', 'path' = '{events}/orders', 'format' = 'debezium-json');

CREATE TABLE source_items (
  item_guid STRING, order_guid STRING, name STRING, quantity INT, status STRING, PRIMARY KEY (item_guid) NOT ENFORCED
) WITH ('connector' = 'filesystem', 'path' = '{events}/items', 'format' = 'debezium-json');

CREATE TABLE source_item_bumps (
  bump_guid STRING, item_guid STRING, station STRING, prep_seconds INT, PRIMARY KEY (bump_guid) NOT ENFORCED
) WITH ('connector' = 'filesystem', 'path' = '{events}/item_bumps', 'format' = 'debezium-json');

CREATE VIEW routed_orders AS SELECT *, tenant_of(store_guid) AS tenant FROM source_orders;

CREATE VIEW routed_items AS
SELECT i.*, o.tenant FROM source_items i JOIN routed_orders o ON i.order_guid = o.order_guid;

CREATE VIEW routed_bumps AS
SELECT b.*, i.tenant FROM source_item_bumps b JOIN routed_items i ON b.item_guid = i.item_guid;

CREATE TABLE orders (
  order_guid STRING, store_guid STRING, status STRING, total DECIMAL(12, 2), tenant STRING,
  PRIMARY KEY (order_guid, tenant) NOT ENFORCED
) WITH ('connector' = 'jdbc', 'url' = '{url}', 'table-name' = 'orders', 'sink.buffer-flush.max-rows' = '10000');

CREATE TABLE items (
  item_guid STRING, order_guid STRING, name STRING, quantity INT, status STRING, tenant STRING,
  PRIMARY KEY (item_guid, tenant) NOT ENFORCED
) WITH ('connector' = 'jdbc', 'url' = '{url}', 'table-name' = 'items', 'sink.buffer-flush.max-rows' = '10000');

CREATE TABLE item_bumps (
  bump_guid STRING, item_guid STRING, station STRING, prep_seconds INT, tenant STRING,
  PRIMARY KEY (bump_guid, tenant) NOT ENFORCED
) WITH ('connector' = 'jdbc', 'url' = '{url}', 'table-name' = 'item_bumps', 'sink.buffer-flush.max-rows' = '10000');

EXECUTE STATEMENT SET BEGIN
  INSERT INTO orders SELECT * FROM routed_orders;
  INSERT INTO items SELECT * FROM routed_items;
  INSERT INTO item_bumps SELECT * FROM routed_bumps;
END;
