import { NodeRuntime } from "@effect/platform-node"
import { Layer } from "effect"
import { Lab } from "./Lab.ts"

NodeRuntime.runMain(Layer.launch(Lab))
