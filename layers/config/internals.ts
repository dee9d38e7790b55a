// What files share with the core's own reading of the environment. Nothing else here, or in `cli`, imports its internals.
export { fieldAt, fieldOf } from "../../schedules/internal/reader/fields.ts"
export { Catalog } from "../../src/internal/options/Catalog.ts"
export { merge, unset, valueAt } from "../../src/internal/options/merge.ts"
export { environmentOverrides, unlessAmong } from "../../src/internal/overrides/environment.ts"
export { type Leaf, leavesAt } from "../../src/internal/overrides/leaves.ts"
export { ownRoot, relaxed } from "../../src/internal/overrides/names.ts"
export { balancer } from "../../src/patterns/balancer/index.ts"
export { type BuiltInSettings as Settings, builtIn } from "../../src/patterns/index.ts"
