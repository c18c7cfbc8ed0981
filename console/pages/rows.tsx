import type { VNode } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { linkTo, type Query } from "../address.js";
import type { Explanation } from "../api.js";
import { refresh, useLive, useSession } from "../live.js";
import { Action, Card, Empty, Facts, Loaded, Notice, Prose, SelectField, submitting, TextField } from "../parts.js";
import { storeOf } from "./causes.js";
import { OUTCOME_TONES, Paths } from "./paths.js";

/** A key of several columns is written as a JSON array. */
function partsOf(key: string, columns: number): string[] {
  try {
    const parts: unknown = columns > 1 ? JSON.parse(key) : [key];
    return Array.isArray(parts) ? parts.map(String) : [key];
  } catch {
    return [key];
  }
}

export function RowsPage({ query: { table, key } }: { readonly query: Query }): VNode {
  const { tables } = useSession().setup;
  const columnsOf = (name: string | undefined): readonly string[] => tables.find((one) => one.name === name)?.key ?? [];
  const asked = {
    table: table ?? tables[0]?.name ?? "",
    values: key === undefined ? [] : partsOf(key, columnsOf(table).length),
  };
  const [form, setForm] = useState(asked);
  useLayoutEffect(() => setForm(asked), [table, key]);
  const columns = columnsOf(form.table);
  const values = columns.map((_column, at) => form.values[at] ?? "");
  const find = (): void => {
    const wanted = { table: form.table, key: values.length === 1 ? values[0] : JSON.stringify(values) };
    if (wanted.table === table && wanted.key === key) refresh();
    else location.hash = linkTo("rows", wanted);
  };
  return (
    <div class="stack">
      <Card title="Find a row">
        <form class="fields" onSubmit={submitting(find)}>
          <SelectField
            label="Table"
            value={form.table}
            options={tables.map(({ name }) => name)}
            onChange={(name) => setForm({ table: name, values: [] })}
          />
          <div class="fields">
            {columns.map((column, at) => (
              <TextField
                key={column}
                label={column}
                value={values[at] ?? ""}
                optional={at > 0}
                onChange={(value) => setForm({ ...form, values: values.with(at, value) })}
              />
            ))}
          </div>
          <button type="submit" class="primary">
            Find
          </button>
        </form>
      </Card>
      {table === undefined || key === undefined ? (
        <Empty title="Where is this row?" hint="Give its table and key, to see each path to its stores and tenants." />
      ) : (
        <Found key={`${table} ${key}`} table={table} values={asked.values} />
      )}
    </div>
  );
}

function Found({ table, values }: { readonly table: string; readonly values: string[] }): VNode {
  const found = useLive("POST /explain", { table, key: values });
  const hint = "No readable event of it has arrived. One that could not be read is among the held events.";
  return (
    <Loaded live={found}>
      {({ items }) => (
        <div class="stack">
          {items.length === 0 && (
            <div class="card">
              <Empty title="No such row" hint={hint} />
            </div>
          )}
          {items.map((row) => (
            <RowCard key={`${row.source} ${row.source_account_id}`} row={row} />
          ))}
        </div>
      )}
    </Loaded>
  );
}

function RowCard({ row }: { readonly row: Explanation }): VNode {
  const { source, source_account_id: account, root_cause, held_events } = row;
  const map = root_cause?.lacks_mapping && (
    <Action primary opens={{ kind: "map", store: storeOf(root_cause) }}>
      Map store
    </Action>
  );
  const events = held_events.map(({ id }) => (
    <a key={id} href={linkTo("held", { event: id })}>
      {id}
    </a>
  ));
  return (
    <Card title={account === null ? `Source ${source}` : `Source ${source}, account ${account}`} aside={map}>
      <Paths row={row} />
      <Notice
        tone={row.load_error === null && row.unplaced === null ? (OUTCOME_TONES[row.outcome] ?? "plain") : "warn"}
      >
        <Prose text={row.summary} />
      </Notice>
      <Facts
        of={{
          Company: row.company_id,
          Database: row.tenant_database,
          "Mapping revision": row.mapping_revision,
          "Held events": events.length > 0 && <span class="links">{events}</span>,
        }}
      />
    </Card>
  );
}
