export { curatedPath, failedPath, type LakePath, loadPath, rawPath } from "./lake/paths.js";
export type { MappedTenant } from "./model/mapped-tenant.js";
export {
  type AmbiguousMapping,
  findStore,
  findWarehouse,
  type ClaimedRelation,
  findOwners,
  type Owners,
  resolveAll,
  type Ignored,
  type Mapped,
  type MissingMapping,
  type MissingStore,
  mapStore,
  type Relation,
  type Resolution,
  type Resolved,
  type RowRef,
  resolve,
  type StoreFound,
  type Unresolved,
  type UnusableWarehouse,
} from "./ownership/resolve.js";
export { Directory, type Mapping, type MappingStatus, type Registration } from "./registry/directory.js";
export { canonical } from "./values/key.js";
