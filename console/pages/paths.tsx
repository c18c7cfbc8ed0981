import type { ComponentChildren, VNode } from "preact";
import { linkTo } from "../address.js";
import type { Explanation } from "../api.js";
import { number, plural, words } from "../format.js";
import { Badge, Code, type Tone } from "../parts.js";

type Link = Explanation["parents"][number];
type Owner = Explanation["owners"][number];

export const OUTCOME_TONES: Readonly<Partial<Record<Link["outcome"], Tone>>> = {
  routed: "good",
  parked: "warn",
  quarantined: "warn",
  unmapped: "warn",
  not_received: "bad",
};

const MAPPING_WORDS: Readonly<Record<Owner["mapping"], string>> = {
  active: "mapped",
  inactive: "inactive",
  ignored: "ignored",
  missing: "not mapped",
  ambiguous: "ambiguous",
};

/** Draws a row and its parents. One store goes on in the same line, and each of several owners gets a line of its own. */
export function Paths({ row }: { readonly row: Explanation }): VNode {
  const { source, root_cause, unplaced, owners } = row;
  const isJoint = row.store_guid === null && owners.length > 0;
  const [only] = isJoint ? [] : owners;
  // A held row's store and tenant are those of its earlier version, which this chain does not lead to.
  const isPlaced = root_cause === null && (unplaced === null || unplaced.reason === "missing_mapping");
  return (
    <>
      <ol class="chain" aria-label={isJoint ? "The row and its parents" : "From the row to its tenant"}>
        {[row, ...row.parents].map((link) => (
          <RowStep key={`${link.table} ${link.key}`} kind={link.table} link={link} />
        ))}
        {root_cause?.store_guid && <StoreStep source={source} store={root_cause.store_guid} mapping="missing" />}
        {isPlaced && only && <OwnerSteps source={source} owner={only} />}
      </ol>
      {isJoint && (
        <div class="owners">
          {owners.map((owner) => (
            <OwnerPath key={`${owner.store_guid} ${owner.tenant_id} ${owner.shared}`} source={source} owner={owner} />
          ))}
        </div>
      )}
      {row.more_owners > 0 && <p class="faint">And {plural(row.more_owners, "more owner")}.</p>}
    </>
  );
}

interface OwnerProps {
  readonly source: string;
  readonly owner: Owner;
}

function OwnerPath({ source, owner }: OwnerProps): VNode {
  const { store_guid, shared, claims, through } = owner;
  const notes = [
    claims && plural(claims.open, "open claim"),
    claims?.suspended && `${number(claims.suspended)} suspended`,
    shared && "shared with the account",
  ].filter(Boolean);
  return (
    <section>
      <h3 class="kind">
        Store {store_guid}
        {notes.length > 0 && `: ${notes.join(", ")}`}
      </h3>
      <ol class="chain" aria-label={`To store ${store_guid}`}>
        {through.map((link) => (
          <RowStep
            key={`${link.table} ${link.key}`}
            kind={`${link.relation === "claim" ? "claimed by" : "parent"} ${link.table}`}
            link={link}
          />
        ))}
        <OwnerSteps source={source} owner={owner} />
      </ol>
    </section>
  );
}

interface StepProps {
  readonly kind: string;
  readonly name: string;
  readonly href?: string;
  readonly tone: Tone;
  readonly children: ComponentChildren;
}

function Step({ kind, name, href, tone, children }: StepProps): VNode {
  return (
    <li>
      <span class="kind">{kind}</span>
      {href === undefined ? (
        <Code text={name} />
      ) : (
        <a href={href}>
          <Code text={name} />
        </a>
      )}
      <Badge tone={tone}>{children}</Badge>
    </li>
  );
}

function RowStep({ kind, link }: { readonly kind: string; readonly link: Link }): VNode {
  const { table, key, outcome, filtered, earlier_life } = link;
  const state = filtered && outcome === "ignored" ? "filtered" : words(outcome);
  // For an earlier life, a link would lead to the row that has the key now.
  return earlier_life ? (
    <Step kind={kind} name={key} tone="plain">
      deleted, key used again
    </Step>
  ) : (
    <Step kind={kind} name={key} href={linkTo("rows", { table, key })} tone={OUTCOME_TONES[outcome] ?? "plain"}>
      {state}
    </Step>
  );
}

function StoreStep({
  source,
  store,
  mapping,
}: {
  readonly source: string;
  readonly store: string;
  readonly mapping: Owner["mapping"];
}): VNode {
  return (
    <Step
      kind="store"
      name={store}
      href={linkTo("mappings", { source, store })}
      tone={mapping === "active" ? "good" : "warn"}
    >
      {MAPPING_WORDS[mapping]}
    </Step>
  );
}

function OwnerSteps({ source, owner: { store_guid, mapping, tenant_id, loaded, version } }: OwnerProps): VNode {
  const waiting = loaded === null ? "backlog" : "not loaded";
  const state = !loaded ? waiting : version === "earlier" ? "earlier values" : "loaded";
  return (
    <>
      <StoreStep source={source} store={store_guid} mapping={mapping} />
      {tenant_id !== null && (
        <Step
          kind="tenant"
          name={tenant_id}
          href={linkTo("tenants", { id: tenant_id })}
          tone={state === "loaded" ? "good" : "warn"}
        >
          {state}
        </Step>
      )}
    </>
  );
}
