/** How often each thing happened, so that a simulation that does nothing, or tolerates everything, cannot pass. */
export class Tally {
  readonly counts: Record<string, number> = {};

  add(name: string, count = 1) {
    this.counts[name] = (this.counts[name] ?? 0) + count;
  }

  addAll(counts: Record<string, number>) {
    for (const name in counts) this.add(name, counts[name]);
  }
}
