import type { Command } from "commander";
import { reporting, withControl } from "./context.js";
import { type Flags, plural, report } from "./output.js";

export function addStateCommands(program: Command): void {
  const state = program.command("state").description("act on the state itself");
  reporting(
    state,
    "copy <url>",
    "move the embedded state to PostgreSQL, whole, so that several processes can share it",
    'state copy "$STATE_URL"',
  ).action(async (url: string, flags: Flags, command: Command) => {
    const { moveState } = await import("../run/move-state.js");
    const moved = await withControl(command, (control) => moveState(control, url));
    await report(
      flags,
      moved,
      `Copied ${plural(moved.records, "record")}. Now set state to that URL in the configuration, and start "tenant-cdc run".`,
      `The embedded state no longer opens. It still holds customers' rows, so delete ${moved.former_file} once the run works.`,
    );
  });
}
