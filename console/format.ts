export function number(value: number): string {
  return Math.round(value).toLocaleString("en-US");
}

export function plural(count: number, one: string, many: string = `${one}s`): string {
  return `${number(count)} ${count === 1 ? one : many}`;
}

export function batches(count: number): string {
  return plural(count, "batch", "batches");
}

export function duration(seconds: number): string {
  if (seconds >= 172_800) return `${number(seconds / 86_400)} days`;
  if (seconds >= 7200) return `${number(seconds / 3600)} h`;
  if (seconds >= 120) return `${number(seconds / 60)} min`;
  return `${seconds > 0 && seconds < 10 ? seconds.toFixed(1) : number(seconds)} s`;
}

/** `now` is the server's, since the browser's clock may differ. */
export function secondsSince(time: string, now: string): number {
  return Math.round((Date.parse(now) - Date.parse(time)) / 1000);
}

export function ago(time: string | null, now: string): string {
  if (time === null) return "never";
  const seconds = secondsSince(time, now);
  return seconds < 10 ? "just now" : `${duration(seconds)} ago`;
}

export function utc(time: string | null): string {
  return time === null ? "" : `${time.slice(0, 19).replace("T", " ")} UTC`;
}

export function words(code: string): string {
  return code.replaceAll("_", " ");
}
