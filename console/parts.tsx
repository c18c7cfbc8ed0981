import { type ComponentChildren, Fragment, type VNode } from "preact";
import { type DialogRequest, openDialog } from "./address.js";
import { type Live, useSession } from "./live.js";

export type Tone = "good" | "warn" | "bad" | "plain";

interface Parent {
  readonly children: ComponentChildren;
}

export function Badge({ tone, children }: Parent & { readonly tone: Tone }): VNode {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export function Code({ text }: { readonly text: string | null | undefined }): VNode {
  return text ? <code>{text}</code> : <span class="faint">–</span>;
}

export function Notice({ tone, children }: Parent & { readonly tone: Tone }): VNode {
  return <p class={`notice ${tone}`}>{children}</p>;
}

/** A message from the server, with the commands that it quotes set as code. */
export function Prose({ text }: { readonly text: string }): VNode {
  const parts = text.split(/"(tenant-cdc [^"]*)"/);
  return <>{parts.map((part, at) => (at % 2 === 1 ? <code class="command">{part}</code> : part))}</>;
}

export function Empty({ title, hint }: { readonly title: string; readonly hint?: string }): VNode {
  return (
    <p class="empty">
      <strong>{title}</strong>
      {hint && (
        <span>
          <Prose text={hint} />
        </span>
      )}
    </p>
  );
}

export function Card({
  title,
  aside,
  children,
}: Parent & { readonly title: string; readonly aside?: ComponentChildren }): VNode {
  return (
    <section class="card" tabIndex={-1}>
      <div class="card-head">
        <h2>{title}</h2>
        {aside}
      </div>
      {children}
    </section>
  );
}

interface FieldProps {
  readonly label: string;
  readonly value: string;
  readonly onChange: (value: string) => void;
}

export function TextField(props: FieldProps & { readonly list?: string; readonly optional?: boolean }): VNode {
  const { label, value, onChange, list, optional } = props;
  return (
    <label class="field">
      <span>{label}</span>
      <input
        value={value}
        onInput={({ currentTarget }) => onChange(currentTarget.value)}
        list={list}
        required={!optional}
        autocomplete="off"
        autocapitalize="off"
        spellcheck={false}
      />
    </label>
  );
}

export function SelectField({
  label,
  value,
  onChange,
  options,
}: FieldProps & { readonly options: readonly string[] }): VNode {
  return (
    <label class="field">
      <span>{label}</span>
      <select value={value} onChange={({ currentTarget }) => onChange(currentTarget.value)}>
        {options.map((option) => (
          <option key={option}>{option}</option>
        ))}
      </select>
    </label>
  );
}

/** Names and values. A pair with no value is left out. */
export function Facts({ of }: { readonly of: Readonly<Record<string, ComponentChildren>> }): VNode {
  const given = Object.entries(of).filter(([, value]) => value || value === 0);
  return (
    <dl class="facts">
      {given.map(([name, value]) => (
        <Fragment key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </Fragment>
      ))}
    </dl>
  );
}

/** Draws an answer, or why there is none. */
export function Loaded<T>({
  live,
  children,
}: {
  readonly live: Live<T>;
  readonly children: (data: T) => ComponentChildren;
}): VNode {
  const { data, error, isBusy } = live;
  // That the server is away is said once, at the top of the page.
  const said = data !== undefined && error?.status === null;
  return (
    <div aria-busy={isBusy}>
      {error && !said && (
        <Notice tone={error.status === 404 ? "plain" : "bad"}>
          <Prose text={error.message} />
        </Notice>
      )}
      {data === undefined ? !error && <p class="empty">Loading…</p> : children(data)}
    </div>
  );
}

/** A button that opens a dialog. A read-only token gets none. */
export function Action({
  opens,
  primary,
  children,
}: Parent & { readonly opens: DialogRequest; readonly primary?: boolean }): VNode | null {
  if (useSession().setup.token.access === "read-only") return null;
  return (
    <button type="button" class={primary ? "primary" : undefined} onClick={() => openDialog(opens)}>
      {children}
    </button>
  );
}

/** A form's handler that keeps the browser from sending it. */
export function submitting(action: () => unknown): (event: Event) => void {
  return (event): void => {
    event.preventDefault();
    action();
  };
}
