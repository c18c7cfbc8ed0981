import { UsageError } from "../base/errors.js";

/** Company, tenant and database ids. They become paths and database names, so nothing else gets in. */
export const ID: RegExp = /^[A-Za-z0-9_-]{1,63}$/;

/**
 * A tenant that a mapping names. Lake paths, batches and failed packages take nothing else, and the private field
 * keeps a look-alike object from passing, for the compiler and at run time.
 */
export class MappedTenant {
  readonly #mapped: true = true;

  private constructor(
    readonly companyId: string,
    readonly tenantId: string,
  ) {}

  /** For the registry, and for records that the state made from it. */
  static fromMapping(mapping: { readonly company_id: string; readonly tenant_id: string }): MappedTenant {
    for (const id of [mapping.company_id, mapping.tenant_id]) {
      if (typeof id !== "string" || !ID.test(id)) throw new UsageError(`"${id}" is not 1 to 63 of A-Z a-z 0-9 _ -`);
    }
    return new MappedTenant(mapping.company_id, mapping.tenant_id);
  }

  static assert(tenant: MappedTenant): void {
    if (typeof tenant !== "object" || tenant === null || !(#mapped in tenant) || !tenant.#mapped) {
      throw new TypeError("only a mapped tenant has a place in the lake");
    }
  }
}
