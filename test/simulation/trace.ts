import { type Table, writtenRules } from "./graph.js";
import { type Entry, isUpsert } from "./log.js";
import { TRAITS, type Traits } from "./traits.js";
import type { Delivery } from "./transport.js";

export type Trace = (step: string) => void;

/** Drops what most lines would repeat: the usual account, and the start of a GUID. */
export const shorten = (step: string) => step.replaceAll("acme/", "").replace(/0a000000-0000-4000-8000-0*/g, "g");

export function describeSeed(has: Traits, tables: readonly Table[]) {
  const rules = writtenRules(tables);
  const lineOf = ({ name, keyType }: Table) => {
    const text = JSON.stringify({ ...rules[name], key: undefined }).slice(1, -1);
    return `table ${name} (${keyType} key) ${text.replaceAll('"', "").replace(/[:,]/g, "$& ")}`;
  };
  return [`traits: ${TRAITS.filter((trait) => has[trait]).join(" ")}`, ...tables.map(lineOf)];
}

/** The message's number, then the event's place in the source's order, after a `#`. A `~` marks a value that is left out. */
export function describeDelivery({ kind, entry }: Delivery, number: number, log: readonly Entry[]) {
  const start = `send ${String(number).padStart(2)}`;
  if (entry === undefined) return `${start} ${kind}`;
  const { order, op, account, table, row, omitted, isInvalid, transaction } = entry;
  const words = [start, `#${order}`, op, row?.id ?? `${account}/${table.name}`];
  if (kind === "again") return [...words, "again"].join(" ");
  if (isUpsert(entry)) {
    const { id, mark, note, ...rest } = row.values;
    const cell = ([column, value]) => `${column}=${omitted?.columns.includes(column) ? "~" : ""}${value}`;
    words.push(`${mark}`, ...Object.entries(table.keyType === "caseless" ? { id, ...rest } : rest).map(cell));
    if (omitted?.columns.includes("note")) words.push("~note");
    if (row.links.isFiltered) words.push("(filtered)");
  }
  if (entry.followsFailover) words.push("(after failover)");
  if (isInvalid) words.push("INVALID");
  const together = log.filter((other) => other !== entry && other.transaction === transaction);
  for (const other of together)
    words.push(other.op === "cascade" ? `(cascades ${other.row.id})` : `(with #${other.order})`);
  return words.join(" ");
}
