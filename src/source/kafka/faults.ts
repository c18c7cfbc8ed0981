import { codeOf, FatalError, messageOf } from "../../base/errors.js";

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
  [/^ERR_TLS_CERT_ALTNAME_INVALID$/, "has a certificate for another name. Use a name in it under brokers"],
  [/^CERT_(HAS_EXPIRED|NOT_YET_VALID)$/, "has a certificate that is out of date. Renew it, or correct this clock"],
  [
    /SELF_SIGNED|^UNABLE_TO_(VERIFY|GET_ISSUER)/,
    "has a certificate that is not trusted. Set tls.ca to the PEM text of its authority",
  ],
  [
    /ALERT_(BAD_CERTIFICATE|CERTIFICATE_|UNKNOWN_CA)/,
    "wants a client certificate that it trusts. Set tls.cert and tls.key",
  ],
  [/^ERR_OSSL_/, "cannot be given this certificate and key. Check tls.cert, tls.key and tls.passphrase"],
];

/** Says what failed at a broker and how to mend it. A fault of the settings is a `FatalError`. */
export function explain(error: unknown, address: string): Error {
  const names = namesOf(error);
  const fault = SETTINGS_FAULTS.find(([pattern]) => names.some((name) => pattern.test(name)));
  if (fault !== undefined) return new FatalError(`Kafka at ${address} ${fault[1]}.`, { cause: error });
  const causes = causesOf(error);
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
