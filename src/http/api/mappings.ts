import { UsageError } from "../../base/errors.js";
import { causesOfStore, listCauses } from "../../operations/causes.js";
import { refuseRemapping } from "../../operations/mapping-revisions.js";
import { importMappings, matching, viewOf } from "../../operations/mappings.js";
import { confirmRegistries } from "../../operations/mark.js";
import { ignoreStore, moveStore } from "../../operations/stores.js";
import { importTenants } from "../../operations/tenants.js";
import { describeDecision } from "../../restore/decisions.js";
import { interruptRouters } from "../../state/meta.js";
import { unquoted } from "../../values/key.js";
import { asLines, type Handlers, pageOf, written } from "./handler.js";

const NO_TENANTS = { added: 0, updated: 0, unchanged: 0, revision: null, needs_rebuild: [] };

export const MAPPINGS: Handlers<"mappings"> = {
  "GET /mappings": async (input, { views }) => {
    const found = matching(await views.mappings.read(), input).filter(
      ({ current }) => current || input.revisions === "all",
    );
    const { items, total } = pageOf(found, input, (one) => [
      one.source,
      one.source_account_id,
      one.store_guid,
      one.company_id,
      one.tenant_id,
    ]);
    return { items: items.map((one) => ({ ...viewOf(one), current: one.current })), total };
  },

  "POST /mappings": (input, { change }) =>
    change(async (control) => {
      // A store is taken both as the source has it and as the lists show it.
      const lines = asLines("mappings", input.mappings).map((line) => ({
        ...line,
        source_account_id: unquoted(line.source_account_id),
        store_guid: unquoted(line.store_guid),
      }));
      // Changes take turns from here, so that no other maps the store between the check and the import.
      await interruptRouters(control.state);
      if (!input.replace) await refuseRemapping(control.state, lines);
      const tenants =
        input.tenants.length === 0
          ? NO_TENANTS
          : await importTenants(control, "api", asLines("tenants", input.tenants), { dryRun: false });
      if (!input.replace && tenants.updated > 0) {
        throw new UsageError("A tenant is already registered differently. Leave it out, or set replace.");
      }
      const mappings = await importMappings(control, "api", lines, { dryRun: false });
      return { ...written(mappings, input), tenants: written(tenants, input) };
    }),

  "POST /mappings/move": async (input, { change }) =>
    written(await change((control) => moveStore(control, input)), input),

  "POST /mappings/ignore": (input, { change }) =>
    change(async (control) => {
      const ignored = await ignoreStore(control, input);
      const held = causesOfStore(await listCauses(control), ignored);
      return { ...written(ignored, input), held_events: held.reduce((sum, { events }) => sum + events, 0) };
    }),

  "POST /mappings/confirm": async ({ dry_run }, { control }) => {
    const { lost, damaged, confirmed } = await confirmRegistries(control, { overrule: !dry_run });
    return { lost: lost.map(describeDecision), damaged, confirmed };
  },
};
