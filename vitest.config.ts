import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    // Cluster tests mostly wait, so more files run at once than there are cores.
    maxWorkers: 3,
    projects: [
      {
        test: {
          name: "local",
          include: ["test/**/*.test.ts"],
          exclude: ["test/cluster/**", "test/faults/**", "test/vendors/**", "test/package/**"],
          setupFiles: ["test/support/seed.ts"],
          testTimeout: 120_000,
          hookTimeout: 60_000,
          expect: { poll: { timeout: 30_000, interval: 25 } },
          sequence: { groupOrder: 0 },
        },
      },
      {
        test: {
          name: "vendors",
          include: ["test/vendors/**/*.test.ts"],
          setupFiles: ["test/support/seed.ts"],
          testTimeout: 120_000,
          hookTimeout: 60_000,
          expect: { poll: { timeout: 30_000, interval: 25 } },
          sequence: { groupOrder: 1 },
        },
      },
      {
        test: {
          name: "package",
          include: ["test/package/**/*.test.ts"],
          testTimeout: 300_000,
          hookTimeout: 400_000,
          sequence: { groupOrder: 2 },
        },
      },
      {
        test: {
          name: "cluster",
          include: ["test/cluster/**/*.test.ts"],
          testTimeout: 300_000,
          hookTimeout: 400_000,
          expect: { poll: { timeout: 120_000, interval: 200 } },
          // With the local files, whose short runs fill the workers while the last long ones end.
          sequence: { groupOrder: 0 },
        },
      },
      {
        test: {
          // These kill nodes and the API server, so nothing else runs beside one.
          name: "faults",
          include: ["test/faults/**/*.test.ts"],
          maxWorkers: 1,
          testTimeout: 600_000,
          hookTimeout: 400_000,
          expect: { poll: { timeout: 120_000, interval: 200 } },
          sequence: { groupOrder: 3 },
        },
      },
    ],
  },
});
