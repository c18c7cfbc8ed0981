import { defineConfig } from "vitest/config";

// Without these the AWS SDK would look for credentials and a region beyond this machine.
const env = {
  AWS_EC2_METADATA_DISABLED: "true",
  AWS_REGION: "us-east-1",
  AWS_ACCESS_KEY_ID: "test",
  AWS_SECRET_ACCESS_KEY: "test",
  AWS_PROFILE: "",
  AWS_CONTAINER_CREDENTIALS_FULL_URI: "",
  AWS_CONTAINER_CREDENTIALS_RELATIVE_URI: "",
};

/** These keep both cores busy, wait for failovers within a stated time, or fill the cache of downloads. */
const ALONE = [
  "{chain,cluster,source}/*",
  "{kafka,tiered-kafka,simulate}",
  "crash/{kills,million}",
  "direct/chain",
  "init/debezium*",
  "http/health",
].map((files) => `test/integration/${files}.test.ts`);

const integration = { env, testTimeout: 600_000, hookTimeout: 600_000 };

export default defineConfig({
  test: {
    projects: [
      {
        test: {
          name: "unit",
          env,
          include: ["test/**/*.test.ts"],
          exclude: ["test/integration/**"],
          // The default leaves a core idle, which on two is half of them.
          maxWorkers: "100%",
          testTimeout: 120_000,
          hookTimeout: 120_000,
        },
      },
      {
        test: {
          ...integration,
          name: "integration",
          include: ["test/integration/**/*.test.ts"],
          exclude: ALONE,
          maxWorkers: 2,
          sequence: { groupOrder: 1 },
        },
      },
      {
        test: { ...integration, name: "integration-alone", include: ALONE, maxWorkers: 1, sequence: { groupOrder: 2 } },
      },
    ],
  },
});
