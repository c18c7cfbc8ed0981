import { codeOf, FatalError, messageOf } from "../../base/errors.js";
import type { KafkaSourceConfig } from "../../config/kafka-source.js";
import { TokenError } from "./login/tokens.js";

/** The client nests its errors. Outermost first. */
function causesOf(error: unknown): Error[] {
  if (!(error instanceof Error)) return [];
  const inner: unknown[] = error instanceof AggregateError ? error.errors : [error.cause];
  return [error, ...inner.flatMap(causesOf)];
}

/** Kafka's name for an error, as NOT_LEADER_OR_FOLLOWER, or Node's. */
function namesOf(error: unknown): string[] {
  return causesOf(error).map((cause) => ("apiId" in cause ? String(cause.apiId) : (codeOf(cause) ?? "")));
}

/** A broker answered "not now", as it does while a partition gets a leader. */
export function isPassing(error: unknown): boolean {
  return causesOf(error).some((cause) => "apiId" in cause && "canRetry" in cause && cause.canRetry === true);
}

const SETTINGS_FAULTS: readonly (readonly [RegExp, string])[] = [
  [/^SASL_AUTHENTICATION_FAILED$/, "refused the user name or password. Correct sasl.username and sasl.password"],
  [/^UNSUPPORTED_SASL_MECHANISM$/, "does not offer this SASL mechanism. Set sasl.mechanism to one that it enables"],
  [/^ILLEGAL_SASL_STATE$/, "does not use SASL on this port. Remove sasl, or use the port of its SASL listener"],
  [/^TOPIC_AUTHORIZATION_FAILED$/, "denies this user a topic. Grant it Read and Describe on the source's topics"],
  [/^GROUP_AUTHORIZATION_FAILED$/, "denies this user the consumer group. Grant it Read on the group, or set group_id"],
];

/** A broker also refuses a good token at times, as when it has not yet fetched the issuer's new key. */
const TOKEN_ADVICE: Readonly<Record<string, string>> = {
  OAUTHBEARER:
    "Check sasl.scope, sasl.audience and sasl.extensions, and that the broker trusts the issuer. Its log has the reason",
  AWS_MSK_IAM: "Check sasl.region and this machine's clock, and allow kafka-cluster:Connect for these AWS credentials",
};

/** What a TLS error says of a server, and which of the settings `tls` and `address` mends it. */
export function tlsFault(code: string, tls: string, address: string): string | undefined {
  const faults: readonly (readonly [RegExp, string])[] = [
    [/^ERR_TLS_CERT_ALTNAME_INVALID$/, `has a certificate for another name. Use a name in it under ${address}`],
    [/^CERT_(HAS_EXPIRED|NOT_YET_VALID)$/, "has a certificate that is out of date. Renew it, or correct this clock"],
    [
      /SELF_SIGNED|^UNABLE_TO_(VERIFY|GET_ISSUER)/,
      `has a certificate that is not trusted. Set ${tls}.ca to the PEM text of its authority`,
    ],
    [
      /ALERT_(BAD_CERTIFICATE|CERTIFICATE_|UNKNOWN_CA)/,
      `wants a client certificate that it trusts. Set ${tls}.cert and ${tls}.key`,
    ],
    [/^ERR_OSSL_/, `cannot be given this certificate and key. Check ${tls}.cert, ${tls}.key and ${tls}.passphrase`],
  ];
  return faults.find(([pattern]) => pattern.test(code))?.[1];
}

function settingsFault(name: string): string | undefined {
  return SETTINGS_FAULTS.find(([pattern]) => pattern.test(name))?.[1] ?? tlsFault(name, "tls", "brokers");
}

/** Says what failed at a broker and how to mend it. A fault of the settings is a `FatalError`. */
export function explain(error: unknown, address: string, { sasl }: KafkaSourceConfig): Error {
  const causes = causesOf(error);
  const noToken = causes.find((cause) => cause instanceof TokenError);
  if (noToken !== undefined) return noToken.isRefusal ? new FatalError(noToken.message) : new Error(noToken.message);
  const names = namesOf(error);
  const tokenAdvice = names.includes("SASL_AUTHENTICATION_FAILED") ? TOKEN_ADVICE[sasl?.mechanism ?? ""] : undefined;
  if (tokenAdvice !== undefined) return new Error(`Kafka at ${address} refused the token. ${tokenAdvice}.`);
  const fault = names.map(settingsFault).find((one) => one !== undefined);
  if (fault !== undefined) return new FatalError(`Kafka at ${address} ${fault}.`, { cause: error });
  const reason = messageOf(causes.at(-1) ?? error).replace(/\.?\s*$/, "");
  if (causes.some((cause) => "apiId" in cause)) {
    return new Error(`Kafka at ${address} answered: ${reason}.`, { cause: error });
  }
  const unreachable = names.some((name) => /^E(CONNREFUSED|NOTFOUND|AI_AGAIN|HOSTUNREACH|NETUNREACH)$/.test(name));
  const advice = unreachable
    ? "Check that it is running, and that this machine can reach brokers and the addresses they advertise"
    : "Check that it is running, and that tls and sasl match its listener on this port";
  return new Error(`Kafka at ${address} did not answer (${reason}). ${advice}.`, { cause: error });
}
