import { defineConfig } from "vitest/config"

// Tests import the package by its public names; this condition points those at the source, so no build is needed.
const conditions = ["effect-resilience-source", "node"]

export default defineConfig({
  ssr: { resolve: { conditions } },
  test: { include: ["test/**/*.test.ts"], testTimeout: 30_000 }
})
