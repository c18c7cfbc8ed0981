import { tmpdir } from "node:os";
import type { Control } from "../operations/control.js";
import type { ErasurePlan, Receipt } from "../operations/erase.js";
import type { NotErased } from "../state/chores.js";
import { withDestinations } from "./context.js";
import { describeDatabase, type Flags, plural, report } from "./output.js";
import { untilErased } from "./wait.js";

const NEXT_STEP: Readonly<Record<NotErased["reason"], string>> = {
  warehouse_not_configured:
    "That warehouse is not in the configuration. Put it back, and restart any running pipeline. " +
    'If it was the customer\'s own, run "tenant-cdc warehouses add" again.',
  damaged: "It is damaged, so nothing shows whose it is. If it is this tenant's, drop it by hand.",
  other_isolation:
    "It is the database or schema of that name under the warehouse's other isolation, and is damaged or was loaded " +
    "from another state. If it is this tenant's, drop it by hand.",
};

function describePlan(plan: ErasurePlan): string[] {
  return [
    `  warehouse     ${plan.database === null ? "none registered" : `${plan.database} on ${plan.warehouse}, if the tenant was loaded there`}`,
    ...plan.former_databases.map((one) => `  formerly      ${describeDatabase(one)}`),
    `  lake          ${plural(plan.lake_objects, "object")}`,
    `  images        ${plural(plan.images, "row")}`,
    `  held events   ${plan.held_events}`,
    `  store ids     ${plan.stores.join(", ") || "none"}`,
  ];
}

const CAUSES_SHOWN = 20;

function describeWhatStays({ shared_rows, undecided, kept_history }: ErasurePlan): (string | false)[] {
  return [
    shared_rows > 0 &&
      `NOT this tenant's alone: ${plural(shared_rows, "claimed or shared row")}. Such rows leave its warehouse and lake, ` +
        "and their images stay in the state.",
    undecided.length > 0 && "NOT decided: these held events stay, since nothing tells yet whose they are.",
    ...undecided.slice(0, CAUSES_SHOWN).map(({ source, cause, reason, table, events }) => {
      const list = `tenant-cdc ${reason === "missing_parent" ? "parked" : "quarantine"} list --cause ${cause}`;
      return `  ${plural(events, "event")} of ${source}, ${reason}${table === null ? "" : ` (${table})`}: "${list}"`;
    }),
    undecided.length > CAUSES_SHOWN && "  There are more causes. --json lists them.",
    undecided.length > 0 &&
      "  Mend each cause, and those that are this tenant's go by themselves. Or read them, and discard those.",
    ...kept_history.flatMap(({ tenant_id, store, command }) => [
      `NOT purged: ${tenant_id} had store ${store} earlier, and its lake keeps that history. To purge it, run:`,
      `  ${command}`,
    ]),
  ];
}

export async function erase(
  control: Control,
  tenant: string,
  flags: Flags & { readonly yes?: boolean },
): Promise<void> {
  const { planErasure, readErasure, repeatErasure, startErasure } = await import("../operations/erase.js");
  let erasure = await readErasure(control, tenant);
  if (erasure.stage === "not_started") {
    const plan = await withDestinations(control, ({ lake }) => planErasure(control, lake, tenant));
    if (!flags.yes) {
      return report(
        flags,
        { ...plan, erased: false },
        `Erasing tenant ${tenant} would remove:`,
        ...describePlan(plan),
        ...describeWhatStays(plan),
        "Nothing was changed. Add --yes to erase it for good.",
      );
    }
    await startErasure(control, plan);
  } else if (erasure.stage === "under_way" && !flags.yes) {
    const next = `The erasure of ${tenant} is not finished. Add --yes to finish it, or leave it to "tenant-cdc run".`;
    return report(flags, { tenant, erased: false, error: erasure.error }, next, erasure.error ?? false);
  } else if (erasure.stage === "done" && erasure.receipt.not_erased.length > 0 && flags.yes) {
    await repeatErasure(control, erasure.receipt);
    erasure = { stage: "under_way", error: null };
  }
  const look = async (): Promise<{ receipt: Receipt } | { obstacle: string | null }> => {
    const now = await readErasure(control, tenant);
    return now.stage === "done" ? now : { obstacle: now.stage === "under_way" ? now.error : null };
  };
  const receipt = erasure.stage === "done" ? erasure.receipt : await untilErased(control.config, look);
  // A killed export or verify may have left rows there.
  (await import("../warehouse/scratch.js")).sweepScratch(tmpdir());
  await printReceipt(receipt, flags);
}

async function printReceipt({ id, at, actor, plan, not_erased }: Receipt, flags: Flags): Promise<void> {
  const erased = not_erased.length === 0;
  const left = new Set(not_erased.map(describeDatabase));
  const former_databases = plan.former_databases.filter((one) => !left.has(describeDatabase(one)));
  await report(
    flags,
    { ...plan, erased, not_erased, receipt: id, erased_at: at, erased_by: actor },
    `Receipt ${id}: tenant ${plan.tenant} of company ${plan.company} was ${erased ? "" : "only PARTLY "}erased at ${at}, by ${actor}. Removed:`,
    ...describePlan({ ...plan, former_databases }),
    "Later events of these stores are counted as ignored, and none of their values is kept.",
    "Take the tenant's lines out of your CSV files, or their next import is refused.",
    ...describeWhatStays(plan),
    ...not_erased.map((one) => `NOT erased: the former database ${describeDatabase(one)}. ${NEXT_STEP[one.reason]}`),
    !erased && `Then run "tenant-cdc tenants erase ${plan.tenant} --yes" again, for a new receipt.`,
  );
  if (!erased) process.exitCode = 1;
}
