import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { createProgram } from "../../src/cli/program.js";
import { parseConfig } from "../../src/config/config.js";

const read = (path) => readFileSync(path, "utf8");
const page = (name) => read(`docs/${name}.md`);
const PAGES = [
  "README.md",
  "CHANGELOG.md",
  "examples/helpdesk/README.md",
  ...readdirSync("docs")
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];
const BLOCK = /^ *```.*?^ *```/gms;

const flagsIn = (text) => text.match(/(?<![\w-])--[a-z][\w-]*/g) ?? [];
const flagsOf = (command) => command.options.map(({ long }) => long);
const leavesOf = (command) => (command.commands.length === 0 ? [command] : command.commands.flatMap(leavesOf));
const pathOf = (command) => (command.parent ? [...pathOf(command.parent), command.name()] : []);

test("docs/commands.md names each command and its flags, and no other flag", () => {
  const sections = page("commands").split(/^### /m);
  const program = createProgram();
  const offered = new Set(["--help", ...flagsOf(program)]);
  for (const command of leavesOf(program)) {
    const path = pathOf(command);
    const section = sections.slice(1).find((text) => text.split("\n")[0].split(" ").includes(path[0]));
    expect(section).toContain(`\`${path.join(" ")}`);
    const named = flagsIn(sections[0] + section);
    expect(
      flagsOf(command).filter((flag) => !named.includes(flag)),
      path.join(" "),
    ).toEqual([]);
    for (const flag of flagsOf(command)) offered.add(flag);
  }
  expect(offered.size).toBeGreaterThan(30);
  expect(flagsIn(page("commands")).filter((flag) => !offered.has(flag))).toEqual([]);
});

/** What the command line has against these arguments, or null. The command itself is not run. */
function objectionTo(line) {
  const words = line.match(/"[^"]*"|'[^']*'|\S+/g);
  const end = words.findIndex((word) => /^[#|>&]/.test(word));
  const args = words.slice(0, end < 0 ? undefined : end).map((word) => word.replace(/^(["'])(.*)\1$/s, "$2"));
  const program = createProgram();
  for (const command of leavesOf(program)) {
    command.action(() => {});
    for (let one = command; one; one = one.parent) one.configureOutput({ writeOut() {}, writeErr() {} });
  }
  try {
    program.parse(args, { from: "user" });
    return null;
  } catch (error) {
    return error.exitCode === 0 ? null : `${line}: ${error.message}`;
  }
}

test("each tenant-cdc line in the docs is one that the command line accepts", () => {
  const lines = PAGES.map(read).flatMap((text) => [
    ...(text.match(BLOCK) ?? []).flatMap(
      (block) => block.replaceAll("\\\n", " ").match(/(?<=^ *(?:\$ )?(?:npx )?tenant-cdc ).+/gm) ?? [],
    ),
    ...(text.replace(BLOCK, "").match(/(?<=`tenant-cdc )[^`]+/g) ?? []),
  ]);
  expect(lines.length).toBeGreaterThan(50);
  expect(lines.map(objectionTo).filter(Boolean)).toEqual([]);
  for (const wrong of ["rebuild", "status --verbose", "tenants remove t1", "verify t1 t2"])
    expect(objectionTo(wrong)).toContain(wrong);
});

test("a command that is named in running text has the flags that it is given there", () => {
  const program = createProgram();
  const wrong = PAGES.flatMap((path) =>
    [
      ...read(path)
        .replace(BLOCK, "")
        .matchAll(/`([^`]+)`/g),
    ].flatMap(([, text]) => {
      const command = leavesOf(program).find((one) => text.startsWith(`${pathOf(one).join(" ")} `));
      const known = command && ["--help", ...flagsOf(program), ...flagsOf(command)];
      return known && flagsIn(text).some((flag) => !known.includes(flag)) ? [`${path}: ${text}`] : [];
    }),
  );
  expect(wrong).toEqual([]);
});

test("each link in the docs leads to a file and a heading that exist", () => {
  const anchorsOf = (path) =>
    [
      ...read(path)
        .replace(BLOCK, "")
        .matchAll(/^#+ (.+)/gm),
    ].map(([, heading]) =>
      heading
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = PAGES.flatMap((path) =>
    [
      ...read(path)
        .replace(BLOCK, "")
        .matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g),
    ].flatMap(([link, file, anchor]) => {
      const target = file === "" ? path : join(dirname(path), file);
      return existsSync(target) && (anchor === "" || anchorsOf(target).includes(anchor)) ? [] : [`${path}: ${link}`];
    }),
  );
  expect(broken).toEqual([]);
});

test.each(["configuration", "deployment"])("the configuration in docs/%s.md is valid", (name) => {
  const url = "postgres://127.0.0.1/db";
  const env = { STATE_URL: url, WAREHOUSE_URL: url, REDSHIFT_URL: url, CONSOLE_TOKEN: "0123456789abcdef" };
  expect(parseConfig(/```yaml\n(.*?)```/s.exec(page(name))[1], name, env).state).toBe(url);
});
