import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { type Browser, chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";

export const PHONE = { width: 375, height: 700 };

/** One browser for a file's tests. A page fails its test on a script error, a breach of the policy, or a request elsewhere. */
export function useBrowser() {
  let browser: Browser;
  beforeAll(async () => {
    const executablePath = process.env.PATH.split(delimiter)
      .flatMap((folder) => ["chromium", "chromium-browser"].map((name) => join(folder, name)))
      .find(existsSync);
    if (executablePath === undefined) throw new Error("These tests need chromium on the PATH.");
    const args = [
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
      "--no-first-run",
      "--disable-quic",
    ];
    browser = await chromium.launch({ executablePath, args });
  });
  afterAll(() => browser?.close());

  return async (link: string, viewport = { width: 1280, height: 800 }) => {
    const page = await browser.newPage({ viewport });
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => /Failed to load resource/.test(message.text()) || faults.push(message.text()));
    page.on("request", (request) => {
      const { origin, pathname, search } = new URL(request.url());
      const isOther = request.resourceType() === "fetch" && !pathname.startsWith("/api/v1/");
      if (origin !== new URL(link).origin || isOther || /token/.test(search)) faults.push(request.url());
    });
    onTestFinished(async () => {
      await page.close();
      expect(faults).toEqual([]);
    });
    await page.goto(link);
    return page;
  };
}

export const see = (page, text) => page.getByText(text).first().waitFor();
export const button = (page, name) => page.getByRole("button", { name, exact: true }).first();
export const press = (page, name) => button(page, name).click();
export const follow = (page, name) => page.getByRole("link", { name, exact: true }).first().click();
export const field = (page, name) => page.getByRole("dialog").getByLabel(name, { exact: true });
export const go = (page, hash) => page.evaluate((to) => location.assign(to), hash);
export const focused = (page) => page.evaluate(() => document.activeElement.textContent);

/** Waits for the texts of all that a selector finds. */
export const expectTexts = (page, selector) =>
  expect.poll(
    async () => (await page.locator(selector).allInnerTexts()).map((text) => text.replace(/\s+/g, " ").trim()),
    {
      timeout: 30_000,
    },
  );

export async function signIn(page, token) {
  await page.getByLabel("Token").fill(token);
  await press(page, "Open the console");
}

/** Whether anything is beyond the right edge, be it on the page or in a part that scrolls. */
export const overflows = (page) =>
  page.evaluate(() =>
    [...document.querySelectorAll("main *")].some((one) => one.getBoundingClientRect().right > innerWidth),
  );
