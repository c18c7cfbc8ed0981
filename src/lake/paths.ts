import { hash } from "node:crypto";
import { MappedTenant } from "../model/mapped-tenant.js";

declare const inTenant: unique symbol;
/** A key or prefix inside one tenant's part of the lake, or among a state's marks, or the probe. Only this file makes one, and a listing gives them back. */
export type LakePath = string & { readonly [inTenant]: true };

export const AREAS = ["raw", "load", "curated", "failed"] as const;
export type Area = (typeof AREAS)[number];

/** Ends in a slash, so that tenant 1 does not match tenant 10. */
export function areaPrefix(tenant: MappedTenant, area: Area): LakePath {
  MappedTenant.assert(tenant);
  return `${area}/company_id=${tenant.companyId}/tenant_id=${tenant.tenantId}/` as LakePath;
}

/** An object's name starts with its UTC date, as YYYYMMDD. */
export function rawPath(tenant: MappedTenant, name: string): LakePath {
  const date = `${name.slice(0, 4)}-${name.slice(4, 6)}-${name.slice(6, 8)}`;
  return pathIn(tenant, "raw", `date=${segment(date)}/${segment(name)}.jsonl.gz`);
}

/** Written and removed again, to tell one tenant's fault from the whole lake's. Query engines skip such a name. */
export const PROBE_PATH = "raw/_probe" as LakePath;

export function loadPath(tenant: MappedTenant, loadId: string, file: string): LakePath {
  return pathIn(tenant, "load", `${segment(loadId)}/${segment(file)}`);
}

export function curatedPath(tenant: MappedTenant, table: string, file: string): LakePath {
  return pathIn(tenant, "curated", `entity=${segment(table)}/${segment(file)}`);
}

export function failedPath(tenant: MappedTenant, batchId: string, file: string): LakePath {
  return pathIn(tenant, "failed", `${segment(batchId)}/${segment(file)}`);
}

/** Outside every tenant's paths. */
export function markPrefix(stateId: string): LakePath {
  return `control/state_id=${segment(stateId)}/` as LakePath;
}

export function markPath(stateId: string, digest: string): LakePath {
  return `${markPrefix(stateId)}${segment(digest)}.json` as LakePath;
}

/** Where an object under a tenant's former company belongs now. */
export function relocatedPath(path: LakePath, former: MappedTenant, tenant: MappedTenant): LakePath {
  const area = AREAS.find((one) => path.startsWith(areaPrefix(former, one)));
  if (area === undefined || former.tenantId !== tenant.tenantId) throw new TypeError(`${path} is another tenant's`);
  return pathIn(tenant, area, path.slice(areaPrefix(former, area).length));
}

function pathIn(tenant: MappedTenant, area: Area, rest: string): LakePath {
  return `${areaPrefix(tenant, area)}${rest}` as LakePath;
}

/** File systems take 255 bytes, and 29 Chinese characters already become more. */
const MAX_SEGMENT = 240;

/** Users' text stays one path segment. */
function segment(text: string): string {
  const percent = (character: string): string => Buffer.from(character).toString("hex").replace(/../g, "%$&");
  const encoded = text.replace(/^\.|[^A-Za-z0-9_.-]/gu, percent);
  if (encoded.length <= MAX_SEGMENT) return encoded;
  // Cut between characters, so that the start still decodes.
  const start = [...text].slice(0, 16).join("");
  return `${segment(start)}~${hash("sha256", text).slice(0, 32)}`;
}

/** When the first line of a raw object or a failed package was made, as text that sorts by time. */
export function timeIn(path: LakePath): string {
  return /\/(\d{8}T\d{9}Z)[^/]*(?:\/[^/]*)?$/.exec(path)?.[1] ?? "";
}

export function timeAsInNames(time: number): string {
  return new Date(Math.min(Math.max(time, 0), Date.UTC(9999, 0))).toISOString().replace(/[-:.]/g, "");
}
