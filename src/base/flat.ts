/** A string made of parts is a tree of them, which costs the garbage collector dearly if it is kept. Trimming joins it. */
export function flat(text: string): string {
  return text.trim();
}
