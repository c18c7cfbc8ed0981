import { generateAuthToken } from "aws-msk-iam-sasl-signer-js";
import { explain, withDeadline } from "../../../base/aws.js";
import { type Token, TokenError } from "./tokens.js";

/** The search for credentials must end before the broker's connection gives up, or its cause would be lost. */
const DEADLINE_MS = 8000;

/** Signs a token with the AWS SDK's default credentials. */
export async function signToken(region: string): Promise<Token> {
  try {
    const { token, expiryTime } = await withDeadline(DEADLINE_MS, () => generateAuthToken({ region }));
    return { value: token, lifetimeMs: expiryTime - Date.now() };
  } catch (error) {
    throw new TokenError(`No token for MSK could be signed: ${explain(error, "sts:AssumeRole", {})}`, false);
  }
}
