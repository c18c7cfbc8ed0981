export { curatedPath, failedPath, type LakePath, loadPath, rawPath } from "./lake/paths.js";
export type { RowRef } from "./model/link.js";
export type { MappedTenant } from "./model/mapped-tenant.js";
export {
  type AmbiguousMapping,
  type ClaimedRelation,
  findOwners,
  findStore,
  findWarehouse,
  type MissingMapping,
  type MissingStore,
  mapStore,
  type OwnersFound,
  type Resolution,
  type Resolved,
  resolve,
  resolveAll,
  type StoreFound,
  type Unresolved,
  type UnusableWarehouse,
} from "./ownership/resolve.js";
export type { Relation } from "./ownership/trace.js";
export { Directory, type Mapping, type MappingStatus, type Registration } from "./registry/directory.js";
export type { Ignored, Mapped } from "./registry/look-up.js";
export { canonical } from "./values/key.js";
