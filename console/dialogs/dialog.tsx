import type { ComponentChildren, VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { closeDialog, type Store } from "../address.js";
import { type ApiError, asApiError, type Status } from "../api.js";
import { isReading } from "../concerns.js";
import { refresh, useSession } from "../live.js";
import { Code, Facts, Notice, Prose } from "../parts.js";

export function Dialog({ title, children }: { readonly title: string; readonly children: ComponentChildren }): VNode {
  const element = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => element.current?.showModal(), []);
  // If Escape closed it at once, it could be opened again before the history had gone back, and would then stay closed.
  const onCancel = (event: Event): void => {
    event.preventDefault();
    closeDialog();
  };
  return (
    <dialog ref={element} aria-labelledby="dialog-title" tabIndex={-1} onCancel={onCancel} onClose={closeDialog}>
      <h2 id="dialog-title">{title}</h2>
      {children}
    </dialog>
  );
}

export function StoreFacts({ source, account, store }: Store): VNode {
  return <Facts of={{ Source: source, Account: account, Store: <Code text={store} /> }} />;
}

/** The button that changes nothing. With `focused` it takes the focus, so that a second Enter confirms nothing unread. */
export function Leave(props: {
  readonly label: string;
  readonly onClick?: () => void;
  readonly focused?: boolean;
}): VNode {
  const { label, onClick = closeDialog, focused } = props;
  const element = useRef<HTMLButtonElement>(null);
  useLayoutEffect(() => {
    if (focused) element.current?.focus();
  }, []);
  return (
    <button ref={element} type="button" onClick={onClick}>
      {label}
    </button>
  );
}

/** Says why a change that is recorded will not happen by itself, if that is so. */
export function obstacleTo(status: Status): string | undefined {
  const failure = status.concerns.find(({ code }) => code === "change_not_carried_out");
  if (failure !== undefined) return `It is not carried out. ${failure.fix}`;
  if (status.carries_out_changes || isReading(status)) return undefined;
  return 'It waits for a pipeline that routes. Start one with "tenant-cdc run".';
}

export function Recorded({ text }: { readonly text: string }): VNode {
  const obstacle = obstacleTo(useSession().status);
  return (
    <Notice tone={obstacle ? "warn" : "good"}>
      <Prose text={`${text} ${obstacle ?? ""}`} />
    </Notice>
  );
}

interface PreviewedProps<T> {
  /** Makes the change, or with `dry_run` only tries it. */
  readonly send: (dry_run: boolean) => Promise<T>;
  readonly preview: (tried: T) => ComponentChildren;
  readonly done: (result: T) => ComponentChildren;
  readonly confirm: string;
  readonly danger?: boolean;
  /** Goes back to a form, in place of closing the dialog. */
  readonly onBack?: () => void;
}

/** Shows what a change would do, and makes it once that is confirmed. */
export function Previewed<T extends { readonly warning: string | null }>(props: PreviewedProps<T>): VNode {
  const { send, preview, done, confirm, danger, onBack } = props;
  const [tried, setTried] = useState<T>();
  const [result, setResult] = useState<T>();
  const [problem, setProblem] = useState<string>();
  const [isSending, setSending] = useState(true);
  const attempt = async (dry_run: boolean): Promise<void> => {
    setSending(true);
    setProblem(undefined);
    await send(dry_run).then(dry_run ? setTried : setResult, (failure: unknown) =>
      setProblem(wordsFor(asApiError(failure), dry_run)),
    );
    setSending(false);
    if (!dry_run) refresh();
  };
  useEffect(() => void attempt(true), []);
  // The second click of a double click on the button before this one must not confirm what has not been read.
  const onClick = ({ detail: clicks }: MouseEvent): unknown => isSending || clicks > 1 || attempt(tried === undefined);
  return (
    <>
      <div class="outcome" role="status">
        {result
          ? done(result)
          : tried
            ? preview(tried)
            : isSending && <p class="faint">Working out what it would do…</p>}
        {result?.warning && (
          <Notice tone="warn">
            <Prose text={result.warning} />
          </Notice>
        )}
        {problem && (
          <Notice tone="bad">
            <Prose text={problem} />
          </Notice>
        )}
      </div>
      <div class="actions">
        {result ? (
          <Leave key="close" label="Close" focused />
        ) : (
          <Leave key="cancel" label={onBack ? "Back" : "Cancel"} onClick={onBack} focused />
        )}
        {!result && (tried || problem) && (
          // A disabled button would lose the focus.
          <button
            type="button"
            class={tried && (danger ? "primary danger" : "primary")}
            aria-disabled={isSending}
            onClick={onClick}
          >
            {tried ? confirm : "Try again"}
          </button>
        )}
      </div>
    </>
  );
}

function wordsFor({ message, status }: ApiError, dry_run: boolean): string {
  return status === null && !dry_run
    ? `${message} The change may have been made all the same, so look before you repeat it.`
    : message;
}
