import { looseName } from "../config/policies.js";
import type { Table } from "../config/tables.js";
import { columnEncoding } from "../values/column-encoding.js";
import { Digits, type Json } from "../values/json.js";
import type { FieldSchema } from "../values/shape.js";
import { canHoldSecret, isNamedLikeCredential } from "./credentials.js";

/** What a tenant gets of a column. Of the two that it does not get, the file names the `excluded` one. */
export type Treatment = "plain" | "hashed" | "excluded" | "withheld";

export type PolicyTable = Pick<Table, "key" | "policy" | "columns">;

export function isDelivered(treatment: Treatment): boolean {
  return treatment === "plain" || treatment === "hashed";
}

/** The whole of the column policy. `holdsText` says whether the column's type can hold a secret. */
export function treatmentOf({ key, policy }: PolicyTable, column: string, holdsText: boolean): Treatment {
  const isIn = (list: readonly string[] = []): boolean => list.some((one) => looseName(one) === looseName(column));
  if (key.includes(column)) return "plain";
  if (isIn(policy.exclude)) return "excluded";
  if (isIn(policy.hash)) return "hashed";
  if (policy.include !== undefined) return policy.include.includes(column) ? "plain" : "withheld";
  return holdsText && isNamedLikeCredential(column) && !policy.allow?.includes(column) ? "withheld" : "plain";
}

/** By the column's type. Undefined if neither the schema wrapper nor the file gives one. */
export function typeHoldsText(table: PolicyTable, column: string, field: FieldSchema | undefined): boolean | undefined {
  const encoding = columnEncoding(field, table.columns.get(column));
  return encoding.kind === "untyped" ? undefined : canHoldSecret(encoding);
}

/** By a value of a column with no type. A null may be of any. */
export function valueHoldsText(value: Json): boolean {
  return typeof value !== "number" && typeof value !== "boolean" && !(value instanceof Digits);
}
