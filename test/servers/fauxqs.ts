import type { AddressInfo } from "node:net";
import { buildApp } from "fauxqs";
// Turns off the SDK's notice about Node 20 for the clients of these servers too.
import "../../src/base/aws.js";

export const REGION = "us-east-1";
export const CREDENTIALS = { accessKeyId: "test", secretAccessKey: "test" };

/** SQS and S3 inside this process, so a test that uses them must not block its event loop. */
export async function startFauxqs() {
  const app = buildApp({ logger: false });
  await app.listen({ host: "127.0.0.1", port: 0 });
  return { port: (app.server.address() as AddressInfo).port, stop: () => app.close() };
}
