import { FatalError } from "../base/errors.js";

/** Gives up on `work`, which may then still hold a socket open. */
export function within<T>(seconds: number, setting: string, work: Promise<T>): Promise<T> {
  const message = `No answer within ${seconds} s. Check the address in ${setting} and the network, or raise --timeout.`;
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new FatalError(message)), Math.min(seconds * 1000, 2 ** 31 - 1));
  });
  return Promise.race([work, late]).finally(() => clearTimeout(timer));
}
