import { call } from "./api.js";
import { h, update } from "./dom.js";
import { number, plural } from "./format.js";
import { code, facts, field, notice, prose, submitting } from "./parts.js";

/** @typedef {import("./parts.js").Overview} Overview */
/** @typedef {import("../src/operations/status.js").HeldGroup} HeldGroup */
/** @typedef {{ company_id: string, tenant_id: string }} Owner */

/**
 * @param {HeldGroup} group
 * @param {Overview} overview
 */
export function mapButton(group, overview) {
  return h(
    "button.primary",
    { "data-key": group.cause, onclick: () => new MapDialog(group, overview).open() },
    "Map store",
  );
}

/** Asks for the tenant, shows what the mapping would release, and after the confirmation shows it drain. */
class MapDialog {
  #dialog = h("dialog", { "aria-labelledby": "map-title" });
  #step = h("div");
  #problem = h("div", { role: "alert" });
  /** @type {(() => void) | undefined} */
  #onOverview;

  /**
   * @param {HeldGroup} group
   * @param {Overview} overview
   */
  constructor(group, overview) {
    this.group = group;
    this.overview = overview;
  }

  open() {
    const { source, source_account_id, store_guid } = this.group;
    this.#dialog.append(
      h("h2", { id: "map-title" }, "Map a store to its tenant"),
      facts({ Source: source, Account: source_account_id, Store: code(store_guid) }),
      this.#problem,
      this.#step,
    );
    this.#dialog.addEventListener("close", () => this.#dialog.remove());
    this.#dialog.addEventListener("overview", ({ detail }) => {
      this.overview = detail;
      this.#onOverview?.();
    });
    document.body.append(this.#dialog);
    this.#dialog.showModal();
    this.#ask({ company_id: "", tenant_id: "" });
  }

  /** @param {string} id */
  #tenant(id) {
    return this.overview.tenants.find(({ tenant_id }) => tenant_id === id);
  }

  /** @param {string} label */
  #closeButton(label) {
    return h("button", { type: "button", onclick: () => this.#dialog.close() }, label);
  }

  /**
   * Nothing is filled in at first: the tenant is never guessed.
   * @param {Owner} owner
   */
  #ask(owner) {
    const typed = { required: true, autocomplete: "off", spellcheck: "false" };
    // A known tenant's company shows only while that tenant is named. On the way to the new cust_301 the field reads
    // cust_30, and that customer's company must not stay behind.
    let typedCompany = this.#tenant(owner.tenant_id)?.company_id === owner.company_id ? "" : owner.company_id;
    const company = h("input", { ...typed, value: owner.company_id });
    company.addEventListener("input", () => {
      typedCompany = company.value;
    });
    const oninput = () => {
      company.value = this.#tenant(tenant.value.trim())?.company_id ?? typedCompany;
    };
    const tenant = h("input", { ...typed, value: owner.tenant_id, list: "tenant-ids", oninput });
    const preview = () => {
      const chosen = { company_id: company.value.trim(), tenant_id: tenant.value.trim() };
      this.#send(chosen, true, (releases) => this.#confirm(chosen, releases));
    };
    this.#step.replaceChildren(
      h(
        "form",
        { onsubmit: submitting(preview) },
        h("div.fields", {}, field("Tenant", tenant), field("Company", company)),
        h(
          "datalist",
          { id: "tenant-ids" },
          this.overview.tenants.map(({ tenant_id }) => h("option", { value: tenant_id })),
        ),
        h("div.actions", {}, this.#closeButton("Cancel"), h("button.primary", {}, "Preview")),
      ),
    );
    tenant.focus();
  }

  /**
   * @param {Owner} owner
   * @param {number} releases
   */
  #confirm(owner, releases) {
    const { tenant_id, company_id } = owner;
    const known = this.#tenant(tenant_id);
    const blocked = known ? known.error : 'It is new, and has no database until "tenant-cdc tenants import" adds one.';
    // Neither a double click on Preview nor a second Enter may confirm what has not been read.
    const onclick = (/** @type {MouseEvent} */ { detail: clicks }) =>
      clicks > 1 || this.#send(owner, false, (released) => this.#drain(tenant_id, released));
    const back = h("button", { onclick: () => this.#ask(owner) }, "Back");
    this.#step.replaceChildren(
      h(
        "div",
        {},
        h("p.figure", {}, `Releases ${plural(releases, "held event")}`),
        h(
          "p",
          {},
          "This store's rows, now and from now on, go to tenant ",
          h("strong", {}, tenant_id),
          ` of company ${company_id}.`,
        ),
        blocked && notice("warn", "Its batches will wait, as the tenant is blocked. ", prose(blocked)),
        h("div.actions", {}, back, h("button.primary", { onclick }, "Confirm mapping")),
      ),
    );
    back.focus();
  }

  /**
   * @param {Owner} owner
   * @param {boolean} dry_run
   * @param {(releases: number) => void} next
   */
  async #send(owner, dry_run, next) {
    const buttons = this.#step.querySelectorAll("button");
    for (const button of buttons) button.disabled = true;
    update(this.#problem);
    try {
      const { releases, warning } = await call(`causes/${this.group.cause}/mapping`, { ...owner, dry_run });
      if (warning) update(this.#problem, notice("warn", prose(warning)));
      next(releases);
    } catch (error) {
      update(this.#problem, notice("bad", prose(error.message)));
    }
    for (const button of buttons) button.disabled = false;
  }

  /**
   * @param {string} tenantId
   * @param {number} total
   */
  #drain(tenantId, total) {
    const { source, source_account_id, store_guid } = this.group;
    /** @type {number | undefined} */
    let releasedAt;
    this.#onOverview = () => {
      const { held, sources, task_error, now } = this.overview;
      const left = held
        .filter(
          (one) =>
            one.source === source && one.source_account_id === source_account_id && one.store_guid === store_guid,
        )
        .reduce((sum, { events }) => sum + events, 0);
      const tenant = this.#tenant(tenantId);
      if (left === 0 && !sources.find((one) => one.source === source)?.has_tasks) releasedAt ??= now;
      const released = Math.max(0, total - left);
      let state = notice("plain", `Releasing: ${number(released)} of ${plural(total, "event")}…`);
      if (releasedAt !== undefined && tenant !== undefined) {
        // A busy tenant always has batches. Ours are loaded when none is as old as the release.
        const loaded = tenant.pending_batches === 0 || now - tenant.lag_seconds * 1000 > releasedAt;
        if (tenant.error !== null)
          state = notice("warn", `Released, but ${tenantId} is blocked. `, prose(tenant.error));
        else if (!loaded)
          state = notice("plain", `Released. Loading ${plural(tenant.pending_batches, "batch", "batches")}…`);
        else if (tenant.failed_rows > 0)
          state = notice("warn", `Released. ${tenantId} has ${plural(tenant.failed_rows, "failed row")}.`);
        else state = notice("good", `Released ${plural(total, "event")}, and ${tenantId} is loaded.`);
      }
      update(
        this.#step,
        h("progress", {
          max: Math.max(1, total),
          value: left === 0 ? Math.max(1, total) : released,
          "aria-label": "Released",
        }),
        h(
          "div",
          { role: "status" },
          task_error ? notice("bad", "Mapped, but not carried out. ", prose(task_error)) : state,
        ),
        h("div.actions", {}, this.#closeButton("Close")),
      );
    };
    this.#step.replaceChildren();
    this.#onOverview();
  }
}
