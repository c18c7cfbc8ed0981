interface Edits {
  /** The tables whose proposals to accept. The default is all that were left out. */
  only?: string[];
  /** Which of several choices to take, or else the last. */
  choice?: number;
  /** Also takes each spare claim, optional parent, share and `all_owners`. */
  everything?: boolean;
}

const openComments = (text: string) => text.replace(/^( {4,})# /gm, "$1");

/** Edits a configuration as its DECIDE comments tell a user to. */
export function uncommented(text: string, { only, choice = 0, everything = false }: Edits = {}) {
  const edit = (block: string) => {
    const [, head, name, entry] = /^(.*# Pattern: [^\n]*\n)(?= {2}# ([^\n]*):\n)(.*)$/s.exec(block) ?? [];
    if (entry === undefined) return block;
    if (only && !only.includes(name)) return block;
    const open = entry.replace(/^ {2}# /gm, "  ");
    const choices = open.match(/^ {4}# (parent|store):.*(\n {4}# {3}.*)*/gm) ?? [];
    const chosen = choices[choice] ?? choices.at(-1);
    const settled = chosen ? open.replace(chosen, () => chosen.replace(/^ {4}# /gm, "    ")) : open;
    return head + settled.replace(/^ {4}# (parent|store):.*(\n {4}# {3}.*)*/gm, "");
  };
  const accepted = text.split("\n\n").map(edit).join("\n\n");
  return everything ? accepted.replace(/^tables:.*/ms, (tables) => openComments(openComments(tables))) : accepted;
}
