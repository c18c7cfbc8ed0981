import { Signer } from "@aws-sdk/rds-signer";
import { explain, withDeadline } from "./aws.js";
import { AWS_LOGIN_MS, type RdsLogin } from "./iam-login.js";

/** One for each configured login. A signer keeps its AWS credentials, which a new one would have to fetch again. */
const signers = new Map<string, Signer>();

/** A password that opens connections for the next 15 minutes. */
export async function rdsToken({ region, user }: RdsLogin, hostname: string, port: number): Promise<string> {
  const settings = { region, hostname, port, username: user };
  const key = JSON.stringify(settings);
  const signer = signers.get(key) ?? new Signer(settings);
  signers.set(key, signer);
  try {
    return await withDeadline(AWS_LOGIN_MS, () => signer.getAuthToken());
  } catch (error) {
    // It may still wait for credentials that never come, and would make the next connection wait for the same.
    signers.delete(key);
    throw new Error(`cannot make an IAM token for RDS: ${explain(error, "rds-db:connect", {}).replace(/\.$/, "")}`);
  }
}
