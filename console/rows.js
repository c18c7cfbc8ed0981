import { call } from "./api.js";
import { h } from "./dom.js";
import { mapButton } from "./map-dialog.js";
import { card, empty, facts, field, fill, linkTo, notice, prose, submitting } from "./parts.js";
import { pathsOf, TONES } from "./paths.js";

/** @typedef {import("./parts.js").Overview} Overview */
/** @typedef {import("../src/operations/explanation.js").Explanation} Explanation */

/**
 * @param {URLSearchParams} query
 * @param {Overview} overview
 * @returns {import("./parts.js").View}
 */
export function rowsView(query, overview) {
  const [table, key] = [query.get("table"), query.get("key")];
  const columnsOf = (/** @type {string | null} */ name) => overview.tables.find((one) => one.name === name)?.key ?? [];
  const options = overview.tables.map(({ name }) => h("option", { value: name, selected: name === table }, name));
  const inputs = h("div.fields");
  const askForKey = (/** @type {string[]} */ values) =>
    inputs.replaceChildren(
      ...columnsOf(select.value).map((column, at) =>
        field(column, h("input", { value: values[at], required: at === 0, autocomplete: "off", spellcheck: "false" })),
      ),
    );
  const select = h("select", { onchange: () => askForKey([]) }, options);
  askForKey(key === null ? [] : partsOf(key, columnsOf(table).length));

  const results = h("div.stack");
  let latest = overview;
  const look = async () => {
    /** @type {Explanation[]} */
    const found = await call("explain", { table, key: partsOf(key ?? "", columnsOf(table).length) });
    if (found.length > 0) return found.map((row) => rowCard(row, latest));
    const hint = "No readable event of it has arrived. One that could not be read is among the held events.";
    return h("div.card", {}, empty("No such row", hint));
  };
  const search = () => {
    const values = [...inputs.querySelectorAll("input")].map(({ value }) => value);
    const wanted = { table: select.value, key: values.length === 1 ? values[0] : JSON.stringify(values) };
    if (wanted.table === table && wanted.key === key) fill(results, look());
    else location.hash = linkTo("rows", wanted);
  };
  if (table !== null && key !== null) fill(results, look());
  else
    results.append(empty("Where is this row?", "Give its table and key, to see each path to its stores and tenants."));

  const form = h(
    "form.fields",
    { onsubmit: submitting(search) },
    field("Table", select),
    inputs,
    h("button.primary", {}, "Find"),
  );
  let mapping = false;
  /** @param {Overview} next */
  const refresh = (next) => {
    latest = next;
    // The row may have just been mapped from this page.
    const open = document.querySelector("dialog") !== null;
    if (mapping && !open) fill(results, look());
    mapping = open;
  };
  return { element: h("div.stack", {}, card("Find a row", false, form), results), refresh };
}

/**
 * A key of several columns is written as a JSON array.
 * @param {string} key
 * @param {number} columns
 * @returns {string[]}
 */
function partsOf(key, columns) {
  try {
    const parts = columns > 1 ? JSON.parse(key) : [key];
    return Array.isArray(parts) ? parts.map(String) : [key];
  } catch {
    return [key];
  }
}

/**
 * @param {Explanation} row
 * @param {Overview} overview
 */
function rowCard(row, overview) {
  const { source, source_account_id: account, root_cause, held_events } = row;
  const group = overview.held.find(({ cause }) => cause === root_cause?.cause);
  const eventLinks = held_events.map(({ id }) => h("a", { href: linkTo("held", { event: id }) }, id));
  return card(
    account === null ? `Source ${source}` : `Source ${source}, account ${account}`,
    group?.lacks_mapping && mapButton(group, overview),
    pathsOf(row),
    notice(
      row.load_error === null && row.unplaced === null ? (TONES[row.outcome] ?? "plain") : "warn",
      prose(row.summary),
    ),
    facts({
      Company: row.company_id,
      Database: row.tenant_database,
      "Mapping revision": row.mapping_revision,
      "Held events": eventLinks.length > 0 && h("span.links", {}, eventLinks),
    }),
  );
}
