import type { SASLOptions } from "@platformatic/kafka";
import type { KafkaSourceConfig } from "../../../config/kafka-source.js";
import { sharedToken, type Token } from "./tokens.js";

/**
 * A broker that refuses a token first answers with no error code, and puts a status in the answer's bytes. The client
 * would take that for a login, and fail at its next request for no clear reason.
 */
const authBytesValidator: SASLOptions["authBytesValidator"] = (answer, done): void => {
  if (!answer?.includes('"status"')) done(null, answer);
  else done(Object.assign(new Error("the token was refused"), { code: "SASL_AUTHENTICATION_FAILED" }), answer);
};

function bearing(issue: () => Promise<Token>, oauthBearerExtensions?: Record<string, string>): SASLOptions {
  return { mechanism: "OAUTHBEARER", token: sharedToken(issue), oauthBearerExtensions, authBytesValidator };
}

/** The client's options for a login. What issues its tokens is loaded at their first use. */
export function saslOptions(sasl: KafkaSourceConfig["sasl"]): SASLOptions | undefined {
  switch (sasl?.mechanism) {
    case "OAUTHBEARER":
      return bearing(async () => (await import("./oauth.js")).requestToken(sasl), sasl.extensions);
    case "AWS_MSK_IAM":
      return bearing(async () => (await import("./msk.js")).signToken(sasl.region));
    default:
      return sasl;
  }
}
