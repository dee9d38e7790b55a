// All that the command takes from the core's internals, so that a change there is felt in one place.
export { isSection, readBoolean, type Written } from "../../src/extend/Options.ts"
export { makePolicy } from "../../src/internal/policy.ts"
