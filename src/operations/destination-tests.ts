import PQueue from "p-queue";
import { z } from "zod";
import { messageOf } from "../base/errors.js";

const AT_ONCE = 8;

export const destinationTest = z.object({
  name: z.string().describe("The warehouse's name, or the bucket's URL."),
  tenant_id: z.string(),
  ok: z.boolean(),
  detail: z.string().describe("What was found or, after a failure, its cause and the next step."),
});

export type DestinationTest = z.output<typeof destinationTest>;

/** One failure hides no other. */
export function testEach<T extends Pick<DestinationTest, "name" | "tenant_id">>(
  destinations: readonly T[],
  probe: (destination: T) => Promise<string>,
): Promise<DestinationTest[]> {
  const test = async (destination: T): Promise<DestinationTest> => {
    const { name, tenant_id } = destination;
    return probe(destination).then(
      (detail) => ({ name, tenant_id, ok: true, detail }),
      (error: unknown) => ({ name, tenant_id, ok: false, detail: messageOf(error) }),
    );
  };
  return new PQueue({ concurrency: AT_ONCE }).addAll(destinations.map((one) => () => test(one)));
}
