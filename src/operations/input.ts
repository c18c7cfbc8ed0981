import { z } from "zod";
import { UsageError } from "../base/errors.js";
import { ID } from "../model/mapped-tenant.js";

export const identifier = z.string().regex(ID, "expected 1 to 63 of A-Z a-z 0-9 _ -");

/** No error quotes a value, which may be a secret that was given by mistake. */
export function parseInput<Schema extends z.ZodType>(schema: Schema, input: unknown): z.output<Schema> {
  const parsed = schema.safeParse(input);
  if (parsed.success) return parsed.data;
  throw new UsageError(
    parsed.error.issues.map(({ path, message }) => `${path.join(".") || "the input"}: ${message}.`).join("\n"),
  );
}
