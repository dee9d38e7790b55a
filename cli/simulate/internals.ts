// All that the command takes from the core's internals, so that a change there is felt in one place.
export { readBoolean } from "../../src/internal/options/fields.ts"
export { isSection, merge, type Written } from "../../src/internal/options/merge.ts"
export { resolve } from "../../src/internal/options/settings.ts"
export { environmentOverrides, unlessAmong } from "../../src/internal/overrides/environment.ts"
export { makePolicy } from "../../src/internal/policy.ts"
