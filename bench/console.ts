import type { Workspace } from "./workspace.js";

/** A request of the API, and a part of its right answer. One with a body is a POST. */
export type Request = readonly [path: string, answer: string, body?: object];

/** Every page makes these beside its own. */
const FRAME: readonly Request[] = [
  ["/setup", '"tables"'],
  ["/status", '"concerns"'],
];

/** The seconds until a page has all its answers. The console is new each time, so that it has no reading to share. */
export async function pageSeconds(workspace: Workspace, requests: readonly Request[]): Promise<number> {
  const { firstLine, finished, stop } = workspace.start("console");
  try {
    const link = new URL(await firstLine);
    const token = new URLSearchParams(link.hash.slice(1)).get("token");
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
    const send = async ([path, answer, body]: Request): Promise<void> => {
      const request = { headers, method: body ? "POST" : "GET", body: JSON.stringify(body) };
      const response = await fetch(new URL(`api/v1${path}`, link), { ...request, signal: AbortSignal.timeout(60_000) });
      const text = await response.text();
      if (!response.ok || !text.includes(answer))
        throw new Error(`${path} did not say ${answer}: ${text.slice(0, 500)}`);
    };
    const began = performance.now();
    await Promise.all([...FRAME, ...requests].map(send));
    return (performance.now() - began) / 1000;
  } finally {
    stop();
    await finished;
  }
}
