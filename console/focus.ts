/**
 * A refresh can move the focused control, or take it away with the record that it was for. The browser then drops the
 * focus, and the keyboard starts again at the top. This gives it back, or to the nearest thing that is left.
 */
export function keepFocus(): void {
  // The control that last had the focus, and then what holds it.
  let inPage: readonly Element[] = [];
  let inDialog: readonly Element[] = [];
  document.addEventListener("focusin", ({ target }) => {
    if (!(target instanceof Element)) return;
    const dialog = target.closest("dialog");
    if (dialog === null) inPage = [target, ...[".card", "main"].flatMap((holder) => target.closest(holder) ?? [])];
    else inDialog = [target, dialog];
  });
  document.addEventListener("pointerdown", ({ target }) => {
    if (target instanceof Element && target.closest("dialog") === null) inPage = [];
  });
  new MutationObserver(() => {
    if (document.activeElement !== document.body) return;
    const left = [...inDialog, ...inPage].find(({ isConnected }) => isConnected);
    if (left instanceof HTMLElement) left.focus({ preventScroll: true });
  }).observe(document.body, { childList: true, subtree: true });
}
