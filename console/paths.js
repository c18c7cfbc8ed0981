import { h } from "./dom.js";
import { number, plural } from "./format.js";
import { badge, code, linkTo } from "./parts.js";

/** @typedef {import("../src/operations/explanation.js").ChainLink} ChainLink */
/** @typedef {import("../src/operations/explanation.js").Explanation} Explanation */
/** @typedef {import("../src/operations/explanation.js").Owner} Owner */
/** @typedef {import("./dom.js").Child} Child */

/** @type {Record<string, import("./parts.js").Tone>} */
export const TONES = { routed: "good", parked: "warn", quarantined: "warn", unmapped: "warn", not_received: "bad" };

const MAPPINGS = {
  active: "mapped",
  inactive: "inactive",
  ignored: "ignored",
  missing: "not mapped",
  ambiguous: "ambiguous",
};

/**
 * Draws a row and its parents. One store goes on in the same line, and each of several owners gets a line of its own.
 * @param {Explanation} row
 */
export function pathsOf(row) {
  const steps = [row, ...row.parents].map((link) => rowStep(link.table, link));
  const isJoint = row.store_guid === null && row.owners.length > 0;
  const [only] = isJoint ? [] : row.owners;
  // A held row's store and tenant are those of its earlier version, which this chain does not lead to.
  if (row.root_cause !== null) {
    if (row.root_cause.store_guid !== null) steps.push(storeStep(row.root_cause.store_guid, "missing"));
  } else if (only !== undefined && (row.unplaced === null || row.unplaced.reason === "missing_mapping")) {
    steps.push(...endOf(only));
  }
  return [
    h("ol.chain", { "aria-label": isJoint ? "The row and its parents" : "From the row to its tenant" }, steps),
    isJoint && h("div.owners", {}, row.owners.map(ownerPath)),
    row.more_owners > 0 && h("p.faint", {}, `And ${plural(row.more_owners, "more owner")}.`),
  ];
}

/** @param {Owner} owner */
function ownerPath(owner) {
  const { store_guid, shared, claims, through } = owner;
  const steps = through.map((link) =>
    rowStep(`${link.relation === "claim" ? "claimed by" : "parent"} ${link.table}`, link),
  );
  const counts = claims && [
    plural(claims.open, "open claim"),
    claims.suspended > 0 && `${number(claims.suspended)} suspended`,
  ];
  const notes = [...(counts ?? []), shared && "shared with the account"].filter(Boolean);
  return h(
    "section",
    {},
    h("h3.kind", {}, `Store ${store_guid}${notes.length > 0 ? `: ${notes.join(", ")}` : ""}`),
    h("ol.chain", { "aria-label": `To store ${store_guid}` }, steps, endOf(owner)),
  );
}

/**
 * @param {string} kind
 * @param {Child} name
 * @param {Child} state
 */
const step = (kind, name, state) => h("li", {}, h("span.kind", {}, kind), name, state);

/**
 * @param {string} kind
 * @param {ChainLink} link
 */
function rowStep(kind, { table, key, outcome, filtered, earlier_life }) {
  // A link would lead to the row that has the key now.
  if (earlier_life) return step(kind, code(key), badge("plain", "deleted, key used again"));
  const state = filtered && outcome === "ignored" ? "filtered" : outcome.replace("_", " ");
  return step(
    kind,
    h("a", { href: linkTo("rows", { table, key }) }, code(key)),
    badge(TONES[outcome] ?? "plain", state),
  );
}

/**
 * @param {string} store
 * @param {Owner["mapping"]} mapping
 */
function storeStep(store, mapping) {
  const state = badge(mapping === "active" ? "good" : "warn", MAPPINGS[mapping]);
  return step("store", h("a", { href: linkTo("mappings", { search: store }) }, code(store)), state);
}

/**
 * An owner's store and tenant.
 * @param {Owner} owner
 */
function endOf({ store_guid, mapping, tenant_id, loaded, version }) {
  const store = storeStep(store_guid, mapping);
  if (tenant_id === null) return [store];
  const state = !loaded
    ? badge("warn", loaded === null ? "backlog" : "not loaded")
    : version === "earlier"
      ? badge("warn", "earlier values")
      : badge("good", "loaded");
  return [store, step("tenant", h("a", { href: linkTo("tenants", { id: tenant_id }) }, code(tenant_id)), state)];
}
