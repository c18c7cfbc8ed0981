import { z } from "zod";
import { UsageError } from "../base/errors.js";
import { rdsLoginOf } from "../base/iam-login.js";

export const text = z.string().min(1);

const UNITS_MS: Readonly<Record<string, number>> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** A length of time, read into milliseconds. */
export const duration = z
  .string({ error: "expected a time such as 500ms, 30s, 15m, 6h or 1d" })
  .regex(/^[1-9]\d{0,5}(ms|s|m|h|d)$/, "expected a time such as 500ms, 30s, 15m, 6h or 1d")
  .transform((value): number => Number.parseInt(value, 10) * (UNITS_MS[value.replace(/\d+/, "")] ?? 1));

/** A whole number, which the environment gives as text. */
export function whole(min: number, max: number = Number.MAX_SAFE_INTEGER): z.ZodType<number> {
  const error = `expected a whole number from ${min}${max === Number.MAX_SAFE_INTEGER ? "" : ` to ${max}`}`;
  const read = (value: unknown): unknown => (typeof value === "string" && /^\d+$/.test(value) ? Number(value) : value);
  return z.preprocess(read, z.int({ error }).min(min).max(max));
}

/** `true` and `false`, which the environment gives as text. */
export function readFlag(value: unknown): unknown {
  return value === "true" || value === "false" ? value === "true" : value;
}

/** A union reports only that no choice fits, so name what is wrong within the choice that was meant. */
export function causeWithin(issues: readonly z.core.$ZodIssue[] | undefined, otherwise: string): string {
  const [issue] = issues ?? [];
  return issue?.path.length ? `${issue.path.join(".")}: ${issue.message}` : otherwise;
}

/** A name that YAML may have read as a number. */
export const label = z.union([text, z.int()], { error: "expected text" }).transform(String);

export const account = z
  .union(
    [
      z.strictObject({ field: z.string().regex(/^source\.[^.]+$/, "expected a field under source., as source.name") }),
      z.strictObject({ value: label }),
      z.strictObject({ attribute: text }),
    ],
    { error: "expected one of { field: source.NAME }, { value: TEXT } or { attribute: NAME }" },
  )
  .describe("Where a message names its account. Leave it out to map by store alone.");

export type AccountRule = z.output<typeof account>;

const moved = z.strictObject({
  from: label.describe("The schema or database that the tables were in."),
  to: label.describe("The one that they are in now."),
  tables: z.array(text).min(1).optional().describe("The tables that moved. The default is all."),
});

export type Moved = z.output<typeof moved>;

/** What any kind of source may say of its stream. */
export const streamSettings = {
  order: z
    .literal("arrival")
    .optional()
    .describe(
      "Takes events in the order they come where their positions do not order them, and trusts that none comes twice.",
    ),
  moved: z
    .array(moved)
    .optional()
    .describe("Schemas or databases that were renamed, or that tables moved to, oldest first."),
};

/** A bare / ? or # in a password ends the address early, and the rest would be shown as a host and a database. */
export function isWellFormedUrl(url: string): boolean {
  return URL.canParse(url) && !/\/\/[^/?#]*[/?#].*@/.test(url) && !/%(?![0-9a-f]{2})/i.test(url);
}

export const ESCAPE_PASSWORD: string = "In a password, write / as %2F, ? as %3F, # as %23, @ as %40 and % as %25";

/** `checkLogin` throws a `UsageError` for a URL whose way of logging in cannot work there. */
export function serverUrl(
  scheme: RegExp,
  error: string,
  checkLogin: (url: string) => unknown = rdsLoginOf,
): z.ZodString {
  return z
    .string()
    .regex(scheme, { error, abort: true })
    .refine(isWellFormedUrl, { error: `not a valid URL. ${ESCAPE_PASSWORD}`, abort: true })
    .superRefine((url, context) => {
      try {
        checkLogin(url);
      } catch (mistake) {
        if (!(mistake instanceof UsageError)) throw mistake;
        context.addIssue({ code: "custom", message: mistake.message });
      }
    });
}

export const postgresUrl = serverUrl(/^postgres(ql)?:\/\//, "expected a postgres:// URL");
