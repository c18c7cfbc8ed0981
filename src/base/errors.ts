/** Bad usage, configuration or import file. Nothing was changed, and the command exits with 2. */
export class UsageError extends Error {
  override readonly name: string = "UsageError";
}

/** A fault that trying again cannot mend, such as a replaced event file. The message gives the next step. */
export class FatalError extends Error {
  override readonly name: string = "FatalError";
}

/** A full disk, in words that already say what to do. */
export class DiskFullError extends FatalError {}

export function messageOf(error: unknown): string {
  // A refused connection to a name with several addresses has no message of its own.
  if (error instanceof AggregateError && error.message === "") return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}

/** The `code` that Node and the database drivers put on their errors. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}

export function isDiskFull(error: unknown): boolean {
  return /ENOSPC|EDQUOT|no space left on device|disk is full|disk quota exceeded/i.test(messageOf(error));
}
