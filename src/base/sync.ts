import { open } from "node:fs/promises";

/** Makes a file, or the names in a folder, outlast a power cut. */
export async function sync(path: string, flags: string = "r"): Promise<void> {
  const handle = await open(path, flags);
  await handle.sync().finally(() => handle.close());
}
