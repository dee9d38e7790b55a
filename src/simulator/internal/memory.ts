/** What a call under way takes of the heap, with every pattern, and room for the collector to work in. */
const bytesPerCall = 8000

/** The most calls that can be under way at once without the process running out of memory, where the host says. */
export const callsThatFit = (): number => {
  const heap = globalThis.process?.getBuiltinModule?.("node:v8")?.getHeapStatistics().heap_size_limit
  return heap ? Math.max(1, Math.floor(heap / bytesPerCall / 1000)) * 1000 : Number.POSITIVE_INFINITY
}

export const heapAdvice = "more need a larger heap, as with NODE_OPTIONS=--max-old-space-size=2048"
