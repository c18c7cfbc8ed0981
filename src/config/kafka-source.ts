import { z } from "zod";
import { account, causeWithin, readFlag, text, whole } from "./fields.js";

/** A list, or one text with commas, which is how an environment variable holds a list. */
function listOf(item: z.ZodString): z.ZodType<string[]> {
  return z
    .union([z.string(), z.array(z.string())], { error: "expected a list, or one text with commas" })
    .transform((value): string[] => (typeof value === "string" ? value.split(",").map((part) => part.trim()) : value))
    .pipe(z.array(item).min(1));
}

function isPattern(value: string): boolean {
  try {
    new RegExp(value);
    return true;
  } catch {
    return false;
  }
}

const broker = z
  .string()
  .regex(/^([\w.-]+|\[[\da-fA-F:.]+\]):\d{1,5}$/, { error: "expected HOST:PORT, as kafka-1:9092", abort: true })
  .refine((value) => Number(value.split(":").at(-1)) <= 65_535, "expected a port up to 65535");

const topic = z
  .string()
  .regex(/^[\w.-]{1,249}$/, "expected a topic's exact name. A regular expression goes under topic_pattern");

// biome-ignore lint/suspicious/noTemplateCurlyInString: this is the configuration's own syntax
const pem = z.string().includes("-----BEGIN ", 'expected PEM text, not a path. Pass it in as "${NAME}"');

const tls = z
  .strictObject({
    ca: pem.optional().describe("The authorities to trust, in place of the public ones."),
    cert: pem.optional().describe("The client's certificate."),
    key: pem.optional().describe("The client's private key."),
    passphrase: text.optional(),
  })
  .refine(({ cert, key }) => (cert === undefined) === (key === undefined), "needs both cert and key, or neither");

/** Errors show the URL, so it may hold no secret. */
function httpUrl(credentials: string): z.ZodString {
  return z
    .string()
    .regex(/^https?:\/\//, { error: "expected an http:// or https:// URL", abort: true })
    .refine((url) => !url.includes("@"), { error: `expected no credentials. Give them as ${credentials}`, abort: true })
    .refine((url) => URL.canParse(url), "expected one valid URL");
}

const HTTPS_ONLY = { error: "needs an https:// URL", path: ["tls"] };

const passwordLogin = z.strictObject({
  mechanism: z.enum(["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]),
  username: text,
  password: text,
});

const oauthLogin = z
  .strictObject({
    mechanism: z.enum(["OAUTHBEARER"]),
    token_url: httpUrl("client_id and client_secret").describe("The token endpoint of the client credentials grant."),
    client_id: text,
    client_secret: text,
    scope: text.optional().describe("The scopes to ask for, with spaces between them."),
    audience: text.optional(),
    extensions: z
      .record(
        z.string().regex(/^(?!auth$)[A-Za-z]+$/, "expected a name of letters only, other than auth"),
        z.string().regex(/^[ -~]+$/, "expected printable ASCII"),
      )
      .optional()
      .describe("SASL extensions, such as Confluent Cloud's logicalCluster and identityPoolId."),
    tls: tls.optional().describe("The certificates for token_url."),
  })
  .refine((login) => login.tls === undefined || login.token_url.startsWith("https:"), HTTPS_ONLY);

const mskLogin = z.strictObject({
  mechanism: z.enum(["AWS_MSK_IAM"]),
  region: z.string().regex(/^[a-z]+(-[a-z]+)+-\d+$/, "expected the cluster's AWS region, as us-east-1"),
});

function withUpperCaseMechanism(login: unknown): unknown {
  const isNamed = typeof login === "object" && login !== null && "mechanism" in login;
  return isNamed && typeof login.mechanism === "string"
    ? { ...login, mechanism: login.mechanism.toUpperCase() }
    : login;
}

const sasl = z.preprocess(
  withUpperCaseMechanism,
  z.discriminatedUnion("mechanism", [passwordLogin, oauthLogin, mskLogin], {
    error: "expected a mechanism of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM",
  }),
);

const schemaRegistry = z
  .strictObject({
    url: httpUrl("username and password").refine((url) => !/[?#,]/.test(url), "expected one URL, with no query"),
    username: text.optional(),
    password: text.optional(),
    tls: tls.optional().describe("The certificates for url."),
  })
  .refine(
    ({ username, password }) => (username === undefined) === (password === undefined),
    "needs both username and password, or neither",
  )
  .refine((registry) => registry.tls === undefined || registry.url.startsWith("https:"), HTTPS_ONLY);

export const kafkaSource = z
  .strictObject({
    type: z.literal("kafka"),
    brokers: listOf(broker).describe("Brokers to ask for the rest of the cluster."),
    topics: listOf(topic).optional().describe("Topics to read, by name."),
    topic_pattern: text
      .refine(isPattern, "expected a regular expression, as kds\\.public\\..*")
      .optional()
      .describe("Also reads each topic whose whole name matches this regular expression."),
    group_id: text.optional().describe("The consumer group that shows lag. The default is tenant-cdc-SOURCE."),
    tls: z
      .union([z.preprocess(readFlag, z.boolean()), tls], {
        error: (issue) => causeWithin(issue.errors[1], "expected true, false or { ca, cert, key, passphrase }"),
      })
      .transform((value): z.output<typeof tls> | undefined => (value === true ? {} : value || undefined))
      .optional()
      .describe("true, or the certificates to use."),
    sasl: sasl.optional(),
    schema_registry: schemaRegistry.optional().describe("A registry with Confluent's API, for records in Avro."),
    quarantine_schema_ids: z
      .array(whole(0, 2 ** 31 - 1))
      .optional()
      .describe("Quarantines the unreadable Avro records that have these schema ids, in place of waiting."),
    accept_gap: text.optional().describe("Goes on past the one loss of events whose error gave this code."),
    account: account.optional(),
  })
  .refine((source) => source.topics !== undefined || source.topic_pattern !== undefined, {
    error: "needs topics, topic_pattern or both",
    path: ["topics"],
  })
  .refine((source) => source.sasl?.mechanism !== "AWS_MSK_IAM" || source.tls !== undefined, {
    error: "MSK takes IAM logins only over TLS. Set tls: true",
    path: ["sasl"],
  });

export type KafkaSourceConfig = z.output<typeof kafkaSource>;
export type TlsConfig = z.output<typeof tls>;
export type OAuthConfig = z.output<typeof oauthLogin>;
export type SchemaRegistryConfig = z.output<typeof schemaRegistry>;
