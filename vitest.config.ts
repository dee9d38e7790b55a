import { defineConfig } from "vitest/config"

// Tests import the package by its public names; this condition points those at the source, so no build is needed.
const conditions = ["effect-resilience-source", "node"]

/** Tests that start no server or subprocess, and patch no global. They share a worker, which saves loading Effect for each. */
const inProcess = ["test/{src,schedules,fuzz,layers/chaos,layers/config}/**/*.test.ts"]
/** In the same folders, but they start one, patch the clock, or simulate for many seconds. */
const exceptions = ["test/**/{clocks,types,sdk,express,lab,source,overload.goals}.test.ts"]

export default defineConfig({
  ssr: { resolve: { conditions } },
  test: {
    testTimeout: 30_000,
    maxWorkers: "100%",
    projects: [
      { extends: true, test: { name: "quick", include: inProcess, exclude: exceptions, isolate: false } },
      { extends: true, test: { name: "exceptions", include: exceptions } },
      {
        extends: true,
        test: { name: "servers", include: ["test/**/*.test.ts"], exclude: [...inProcess, ...exceptions] }
      }
    ]
  }
})
