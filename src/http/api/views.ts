import { type CauseView, listCauses } from "../../operations/causes.js";
import type { Control } from "../../operations/control.js";
import { MappingRevisions } from "../../operations/mapping-revisions.js";
import { readStatus, type Status } from "../../operations/status.js";
import { type TenantView, viewTenants } from "../../operations/tenant-views.js";
import type { UpstreamStatus } from "../../operations/upstreams.js";
import type { Flow } from "../flow.js";
import { Reading } from "../reading.js";
import type { Tasks } from "../tasks.js";

interface Overview {
  readonly status: Status;
  readonly tenants: readonly TenantView[];
  readonly now: number;
  /** The routers in `status` may be this console's own, which read no input. */
  readonly duringOwnTasks: boolean;
}

/** A slow reading is shared for longer, so that an open console takes about a tenth of a core at most. */
function freshMs(tookMs: number): number {
  return Math.min(5000, Math.max(500, 10 * tookMs));
}

/** The readings that grow with the number of tenants. All callers share them, and each takes a page. */
export class Views {
  readonly overview: Reading<Overview>;
  readonly causes: Reading<CauseView[]>;
  readonly mappings: MappingRevisions;

  constructor(
    control: Pick<Control, "config" | "state">,
    readonly upstreams: Reading<UpstreamStatus[]>,
    readonly flow: Flow,
    readonly tasks: Tasks | undefined,
  ) {
    this.overview = new Reading(async () => {
      const [now, wasRunning] = [Date.now(), tasks?.isRunning];
      const status = await readStatus(control, now);
      const duringOwnTasks = Boolean(wasRunning || tasks?.isRunning);
      return { status, tenants: await viewTenants(control, status.tenants), now, duringOwnTasks };
    }, freshMs);
    this.causes = new Reading(() => listCauses(control), freshMs);
    this.mappings = new MappingRevisions(control.state);
  }

  /** So that a caller reads what it has just written. */
  forget(): void {
    this.overview.forget();
    this.causes.forget();
  }
}
