import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import type { Lake } from "../../src/lake/lake.js";
import { areaPrefix, curatedPath, type LakePath, rawPath } from "../../src/lake/paths.js";
import { MappedTenant } from "../../src/model/mapped-tenant.js";
import { scratchFolder } from "../support/folders.js";

export const tenant = (id: string) => MappedTenant.fromMapping({ company_id: "co", tenant_id: id });
export const raw = (id: string, batch: number | string = 1) => rawPath(tenant(id), `20260101-${batch}`);

export async function listed(lake: Lake, prefix: LakePath) {
  const paths: LakePath[] = [];
  for await (const path of lake.list(prefix)) paths.push(path);
  return paths.sort();
}

/** What every lake must do. `create` gives a new, empty one. */
export function lakeContract(name: string, create: () => Lake | Promise<Lake>) {
  const open = async () => {
    const lake = await create();
    onTestFinished(() => lake.close());
    return lake;
  };
  const prefix = areaPrefix(tenant("1"), "raw");

  describe(`${name} keeps the lake contract`, () => {
    it("gives back the bytes that were put, an empty object and a view of a buffer included", async () => {
      const lake = await open();
      const bytes = randomBytes(100_000);
      await lake.put(raw("1", 1), new Uint8Array(bytes.buffer, bytes.byteOffset + 10, 70_000));
      await lake.put(raw("1", 2), new Uint8Array());
      expect((await lake.get(raw("1", 1)))?.equals(bytes.subarray(10, 70_010))).toBe(true);
      expect(await lake.get(raw("1", 2))).toEqual(Buffer.alloc(0));
    });

    it("has nothing for an unknown path or prefix", async () => {
      const lake = await open();
      expect(await lake.get(raw("1"))).toBeUndefined();
      expect(await listed(lake, prefix)).toEqual([]);
      await lake.remove([raw("1")]);
      await lake.remove([]);
      await lake.removeUnfinished(prefix);
    });

    it("replaces an object whole, while it is being read", async () => {
      const lake = await open();
      const versions = [Buffer.alloc(300_000, "a"), Buffer.alloc(200_000, "b")];
      await lake.put(raw("1"), versions[0]);
      for (let turn = 1; turn <= 5; turn++) {
        const [, seen] = await Promise.all([lake.put(raw("1"), versions[turn % 2]), lake.get(raw("1"))]);
        expect(versions.some((version) => seen?.equals(version))).toBe(true);
      }
      expect((await lake.get(raw("1")))?.equals(versions[1])).toBe(true);
      expect(await listed(lake, prefix)).toEqual([raw("1")]);
    });

    it.each([0, 1000, 20 * 1024 * 1024 + 1])("copies a local file of %i bytes", async (size) => {
      const lake = await open();
      const file = join(scratchFolder(), "export");
      const bytes = randomBytes(size);
      writeFileSync(file, bytes);
      await lake.putFile(raw("1"), file);
      writeFileSync(file, "changed afterwards");
      expect((await lake.get(raw("1")))?.equals(bytes)).toBe(true);
    });

    it("leaves no object when the local file is missing", async () => {
      const lake = await open();
      await expect(lake.putFile(raw("1"), join(scratchFolder(), "absent"))).rejects.toThrow(/ENOENT/);
      expect(await listed(lake, prefix)).toEqual([]);
    });

    it("lists one tenant's area and no other", async () => {
      const lake = await open();
      const own = [raw("1"), rawPath(tenant("1"), "20260102-1")];
      for (const path of [...own, raw("10"), curatedPath(tenant("1"), "t", "f")])
        await lake.put(path, Buffer.from("x"));
      expect(await listed(lake, prefix)).toEqual(own);
    });

    it("keeps a table's odd name as it is", async () => {
      const lake = await open();
      const path = curatedPath(tenant("1"), "../a b+ü%2F", ".hidden.tmp");
      const curated = areaPrefix(tenant("1"), "curated");
      await lake.put(path, Buffer.from("x"));
      await lake.removeUnfinished(curated);
      expect(await listed(lake, curated)).toEqual([path]);
      expect(String(await lake.get(path))).toBe("x");
      expect(lake.locate(path).endsWith(path)).toBe(true);
      await lake.remove([path]);
      expect(await lake.get(path)).toBeUndefined();
    });

    it("puts, lists and removes more objects than one page holds", async () => {
      const lake = await open();
      const paths = Array.from({ length: 1040 }, (_, index) => raw("1", index)).sort();
      for (let start = 0; start < paths.length; start += 16) {
        await Promise.all(paths.slice(start, start + 16).map((path) => lake.put(path, Buffer.from(path))));
      }
      expect(await listed(lake, prefix)).toEqual(paths);
      await lake.remove([raw("1", "absent"), ...paths.slice(1)]);
      expect(await listed(lake, prefix)).toEqual([paths[0]]);
    });

    it("puts while its neighbours are being removed", async () => {
      const lake = await open();
      for (let turn = 1; turn <= 30; turn++) {
        await Promise.all([lake.remove([raw("1", turn - 1)]), lake.put(raw("1", turn), Buffer.from("x"))]);
      }
      expect(await listed(lake, prefix)).toEqual([raw("1", 30)]);
    });
  });
}
