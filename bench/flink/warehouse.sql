-- What the sinks of upserts.sql write to.
create table orders (
  order_guid text, store_guid text, status text, total decimal(12, 2), tenant text, primary key (order_guid, tenant)
) partition by list (tenant);
create table items (
  item_guid text, order_guid text, name text, quantity int, status text, tenant text, primary key (item_guid, tenant)
) partition by list (tenant);
create table item_bumps (
  bump_guid text, item_guid text, station text, prep_seconds int, tenant text, primary key (bump_guid, tenant)
) partition by list (tenant);
