import { messageOf } from "./errors.js";

// The SDK is pinned, so its notice about later releases would only break into the JSON log.
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";

/** The SDK has no timeouts of its own. One that passes here is retried by the SDK. */
export function requestHandler(requestTimeoutMs: number): object {
  return { connectionTimeout: 5000, requestTimeout: requestTimeoutMs, throwOnRequestTimeout: true };
}

/** Bounds a whole call: finding credentials, every attempt, and reading the answer. */
export async function withDeadline<T>(
  deadlineMs: number,
  call: (abortSignal: AbortSignal) => Promise<T>,
  controller: AbortController = new AbortController(),
): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  const expired = new Promise<never>((_, reject) => {
    timer = setTimeout((): void => {
      reject(new Error(`no answer within ${deadlineMs / 1000} s`));
      controller.abort();
    }, deadlineMs);
  });
  try {
    return await Promise.race([call(controller.signal), expired]);
  } finally {
    clearTimeout(timer);
  }
}

export function nameOf(error: unknown): string {
  return error instanceof Error ? error.name : "";
}

/** The cause of a failed call and the next step. `advice` covers the service's own error names. */
export function explain(error: unknown, permission: string, advice: Readonly<Record<string, string>>): string {
  const name = nameOf(error);
  const message = messageOf(error).replace(/\.$/, "");
  const cause = name === "Error" || message.includes(name) ? message : `${name}: ${message}`;
  return `${cause}. ${Object.hasOwn(advice, name) ? advice[name] : generalAdvice(cause, permission)}`;
}

function generalAdvice(cause: string, permission: string): string {
  if (/Region is missing/.test(cause)) return "Set region, or AWS_REGION.";
  if (/CredentialsProviderError/.test(cause)) {
    return "Give the process an IAM role, or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.";
  }
  if (/InvalidAccessKeyId|InvalidClientTokenId|UnrecognizedClient|Signature|ExpiredToken|InvalidToken/.test(cause)) {
    return "Check the AWS credentials, the region and this machine's clock.";
  }
  if (/kms/i.test(cause)) return "Check the KMS key, and that these credentials may use it.";
  if (/AccessDenied|Forbidden/.test(cause)) return `Allow ${permission} for these credentials.`;
  return "Check the endpoint, the region and the network.";
}
