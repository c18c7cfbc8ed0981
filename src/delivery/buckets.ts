import { z } from "zod";
import { requestHandler } from "../base/aws.js";
import { FatalError } from "../base/errors.js";
import type { BucketSettings } from "../config/owned.js";
import type { S3Config } from "../lake/s3.js";
import type { Secrets } from "./secrets.js";

const STS_MS = 5000;
const accessKey = z.object({
  AccessKeyId: z.string().regex(/^[\w-]+$/),
  SecretAccessKey: z.string().min(1),
  SessionToken: z.string().min(1).optional(),
});

/**
 * What a customer's role must require of whoever assumes it. The customer cannot choose it, so naming another
 * customer's role gets them nothing.
 */
export function externalIdOf(stateId: string, tenantId: string): string {
  return `tenant-cdc:${stateId}:${tenantId}`;
}

/** How to reach a customer's bucket. It always has credentials, so that the process's own never sign for it. */
export async function bucketConfig(bucket: BucketSettings, externalId: string, secrets: Secrets): Promise<S3Config> {
  const { url, region, secret, role = "" } = bucket;
  if (secret !== undefined) return { url, region, credentials: parseAccessKey(await secrets.read(secret), secret) };
  const { fromTemporaryCredentials } = await import("@aws-sdk/credential-providers");
  const params = { RoleArn: role, RoleSessionName: "tenant-cdc", ExternalId: externalId };
  const clientConfig = { region, requestHandler: requestHandler(STS_MS) };
  return { url, region, credentials: fromTemporaryCredentials({ params, clientConfig }) };
}

function parseAccessKey(text: string, reference: string): S3Config["credentials"] {
  try {
    const key = accessKey.parse(JSON.parse(text));
    return { accessKeyId: key.AccessKeyId, secretAccessKey: key.SecretAccessKey, sessionToken: key.SessionToken };
  } catch {
    // The parser's own message would quote the secret.
    throw new FatalError(`The secret ${reference} is not JSON with an AccessKeyId and a SecretAccessKey. Correct it.`);
  }
}
