import { UsageError } from "../base/errors.js";
import { Digits, type Json } from "../values/json.js";
import type { Target } from "./warehouse.js";

/** A number as the warehouse printed it. NaN and the infinities are not JSON, so they stay text. */
export function jsonNumber(text: string): Json {
  if (!/^-?\d/.test(text)) return text;
  const value = Number(text);
  return String(value) === text && Math.abs(value) <= Number.MAX_SAFE_INTEGER ? value : new Digits(text);
}

export function nothingLoaded({ tenant }: Target): UsageError {
  return new UsageError(`nothing has been loaded for tenant ${tenant.tenantId} yet. See status for what is waiting`);
}

export const ONE_SELECT: string = "query takes exactly one SELECT statement";
