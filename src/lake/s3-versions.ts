import {
  GetBucketLifecycleConfigurationCommand,
  GetBucketVersioningCommand,
  GetObjectLockConfigurationCommand,
  type LifecycleRule,
  type S3Client,
} from "@aws-sdk/client-s3";
import { explain, nameOf, withDeadline } from "../base/aws.js";
import { AREAS } from "./paths.js";

/** Short, so that a server that ignores these questions does not use up the time that `check` allows. */
const DEADLINE_MS = 5000;
/** S3 answers with an error when a bucket has no such setting. */
const NOT_SET = ["NoSuchLifecycleConfiguration", "ObjectLockConfigurationNotFoundError"];
const NOT_OFFERED = "Look it up with the server's own tools.";
const ADVICE: Readonly<Record<string, string>> = { NotImplemented: NOT_OFFERED, MethodNotAllowed: NOT_OFFERED };

/** One of a bucket's settings, or why it could not be read. Neither, if the bucket does not have it. */
interface Answer<T> {
  readonly setting?: T;
  readonly failure?: string;
}

async function ask<T>(permission: string, call: (abortSignal: AbortSignal) => Promise<T>): Promise<Answer<T>> {
  try {
    return { setting: await withDeadline(DEADLINE_MS, call) };
  } catch (error) {
    return NOT_SET.includes(nameOf(error)) ? {} : { failure: explain(error, permission, ADVICE) };
  }
}

/** The days after which a rule removes every old version under `prefix`. Infinite if it spares any. */
function daysToExpire(rule: LifecycleRule, prefix: string): number {
  const { NoncurrentDays, NewerNoncurrentVersions } = rule.NoncurrentVersionExpiration ?? {};
  const { Prefix = rule.Prefix ?? "", ...otherConditions } = rule.Filter?.And ?? rule.Filter ?? {};
  const coversAll = prefix.startsWith(Prefix) && Object.values(otherConditions).flat().length === 0;
  const removesAll = rule.Status === "Enabled" && coversAll && !NewerNoncurrentVersions;
  return (removesAll ? NoncurrentDays : undefined) ?? Number.POSITIVE_INFINITY;
}

function describeExpiry(rules: readonly LifecycleRule[], prefix: string): string {
  const daysIn = (area: string): number => Math.min(...rules.map((rule) => daysToExpire(rule, `${prefix}${area}/`)));
  const days = Math.max(...AREAS.map(daysIn));
  if (Number.isFinite(days)) return `A lifecycle rule removes them after ${days} day(s).`;
  return `No lifecycle rule removes them all. Add one with ${cureFor(prefix)}.`;
}

function cureFor(prefix: string): string {
  return `NoncurrentVersionExpiration for ${prefix === "" ? "the whole bucket" : `the prefix ${prefix}`}`;
}

/**
 * Says whether a bucket keeps what the lake under `prefix` removes, and what to do about it. Empty if it does not.
 * A run needs none of these settings, so one that cannot be read is reported and is no error.
 */
export async function describeOldVersions(client: S3Client, Bucket: string, prefix: string): Promise<string[]> {
  const versioning = await ask("s3:GetBucketVersioning", (abortSignal) =>
    client.send(new GetBucketVersioningCommand({ Bucket }), { abortSignal }),
  );
  if (versioning.failure !== undefined) {
    return [
      `Could not tell whether the bucket is versioned: ${versioning.failure}`,
      `If it is, a purge or erasure leaves old versions, and it needs a lifecycle rule with ${cureFor(prefix)}.`,
    ];
  }
  // Object Lock needs versioning. Suspending versioning keeps the versions that were made before.
  const status = versioning.setting?.Status;
  if (status !== "Enabled" && status !== "Suspended") return [];
  const [lifecycle, lock] = await Promise.all([
    ask("s3:GetLifecycleConfiguration", (abortSignal) =>
      client.send(new GetBucketLifecycleConfigurationCommand({ Bucket }), { abortSignal }),
    ),
    ask("s3:GetBucketObjectLockConfiguration", (abortSignal) =>
      client.send(new GetObjectLockConfigurationCommand({ Bucket }), { abortSignal }),
    ),
  ]);
  const sentences = [
    `The bucket is versioned (${status.toLowerCase()}), so a purge or erasure leaves old versions of its objects.`,
    lifecycle.failure === undefined
      ? describeExpiry(lifecycle.setting?.Rules ?? [], prefix)
      : `They need a lifecycle rule with ${cureFor(prefix)}. Could not tell whether there is one: ${lifecycle.failure}`,
  ];
  if (lock.failure !== undefined) sentences.push(`Could not tell whether it has Object Lock: ${lock.failure}`);
  if (lock.setting?.ObjectLockConfiguration?.ObjectLockEnabled === "Enabled") {
    sentences.push(
      "It has Object Lock, so no rule removes a version before its retention or legal hold ends.",
      "If rows must go sooner, keep the lake in a bucket without Object Lock.",
    );
  }
  return sentences;
}
