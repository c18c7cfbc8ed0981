import { isAbsolute } from "node:path";
import { z } from "zod";
import { FatalError } from "../base/errors.js";
import { duration, ESCAPE_PASSWORD, isWellFormedUrl } from "./fields.js";
import { REDSHIFT_LOAD_EVERY, type ServerConfig, warehouse } from "./warehouses.js";

// The settings of the destinations that customers own. They are kept in the state, as written, and hold no secret.

const REFERENCE = /^(env:[A-Za-z_]\w*|file:[^\0]+|aws:[\w/+=.@:-]+)$/;

const secretReference = z
  .string()
  .max(2100)
  .refine((text) => REFERENCE.test(text) && (!text.startsWith("file:") || isAbsolute(text.slice(5))), {
    error: "expected where the secret is, and not the secret: env:NAME, file:/ABSOLUTE/PATH or aws:SECRET_ID",
  })
  .describe("Where the secret is: env:NAME, file:/ABSOLUTE/PATH, or aws: and a name or ARN in Secrets Manager.");

const region = z.string().regex(/^[a-z]{2}(-[a-z]+)+-\d+$/, "expected a region such as us-east-1");
const ROLE = /^arn:aws[a-z-]*:iam::\d{12}:role\/[\w+=,.@/-]{1,576}$/;
const NO_ROLE = "expected a role's ARN, as arn:aws:iam::123456789012:role/NAME";

export const ownedWarehouseSettings = z
  .strictObject({
    type: z.enum(["postgres", "redshift"]).default("postgres"),
    secret: secretReference.describe("Where its whole URL is: env:NAME, file:/ABSOLUTE/PATH or aws:SECRET_ID."),
    iam_role: z
      .string()
      .refine((text) => text === "default" || ROLE.test(text), `${NO_ROLE}, or default`)
      .optional()
      .describe("On Redshift, the cluster's role that COPY reads the tenant's staged files with."),
    region: region.optional().describe("On Redshift, the lake's region, if it is not the cluster's."),
    load_every: duration.in.optional().describe("Loads at most this often. On Redshift the default is 1m."),
    timeout: duration.in.optional().describe("How long one statement may take. The default is 2m."),
  })
  .refine(({ type, iam_role }) => (type === "redshift") === (iam_role !== undefined), {
    error: "Redshift needs it, and PostgreSQL takes none",
    path: ["iam_role"],
  })
  .refine(({ type, region }) => type === "redshift" || region === undefined, {
    error: "only Redshift takes it",
    path: ["region"],
  });

export type OwnedWarehouseSettings = z.output<typeof ownedWarehouseSettings>;

export const bucketSettings = z
  .strictObject({
    url: z
      .string()
      .max(512)
      .regex(
        /^s3:\/\/[a-z\d][a-z\d.-]{2,62}(\/[\w=-][\w.=-]*)*\/?$/,
        "expected s3://bucket/prefix, of letters, digits and . _ = -",
      ),
    region,
    secret: secretReference
      .optional()
      .describe("Where its access key is, as JSON with AccessKeyId and SecretAccessKey."),
    role: z.string().regex(ROLE, NO_ROLE).optional().describe("The customer's role to assume, in place of a secret."),
  })
  // With neither, the customer could name any bucket that our own credentials can write to.
  .refine(({ secret, role }) => (secret === undefined) !== (role === undefined), {
    error: "give either a secret or a role",
    path: ["secret"],
  });

export type BucketSettings = z.output<typeof bucketSettings>;

/** Each `sslmode` that a customer's URL may have, and the driver's word for it. */
const SSL_MODES: ReadonlyMap<string, string> = new Map([
  ["verify-full", "verify-full"],
  ["require", "no-verify"],
  ["disable", "disable"],
]);

/**
 * A customer may have written the URL, and the driver would do much for it: read the files that it names, use a Unix
 * socket, or send this process's own password or IAM token. So only an address, a login and `sslmode` are let through.
 * No error quotes the text, as the reference may point at any secret at all.
 */
function safeUrl(text: string, { type, secret }: OwnedWarehouseSettings): string {
  const refuse = (cause: string): FatalError => new FatalError(`The secret ${secret} ${cause}.`);
  const form = `${type}://USER:PASSWORD@HOST/DATABASE`;
  const scheme = type === "redshift" ? /^(redshift|postgres|postgresql):\/\// : /^postgres(ql)?:\/\//;
  if (!scheme.test(text) || !isWellFormedUrl(text))
    throw refuse(`is not a URL of the form ${form}. ${ESCAPE_PASSWORD}`);
  const { protocol, username, password, host, hostname, pathname, searchParams } = new URL(text);
  if (username === "" || password === "" || !/^([\w.-]+|\[[\da-f:]+\])$/.test(hostname) || pathname.length < 2) {
    throw refuse(`lacks a user, a password, a host's name or a database. Write it as ${form}`);
  }
  const mode = SSL_MODES.get(searchParams.get("sslmode") ?? "verify-full");
  if (mode === undefined || [...searchParams.keys()].some((name) => name !== "sslmode")) {
    throw refuse(`may have no parameter but sslmode, as one of ${[...SSL_MODES.keys()].join(", ")}. Remove the rest`);
  }
  return `${protocol}//${username}:${password}@${host}${pathname}?sslmode=${mode}`;
}

/** `url` is the value of its secret. */
export function ownedServerConfig(settings: OwnedWarehouseSettings, url: string): ServerConfig {
  const { secret, ...rest } = settings;
  const written = { ...rest, url: safeUrl(url, settings), isolation: "schema", max_connections: 1 };
  return { ...(warehouse.parse(written) as ServerConfig), isOwned: true };
}

export function loadEveryOf({ type, load_every }: OwnedWarehouseSettings): number {
  const written = load_every ?? (type === "redshift" ? REDSHIFT_LOAD_EVERY : undefined);
  return written === undefined ? 0 : duration.parse(written);
}
