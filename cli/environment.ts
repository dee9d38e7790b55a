import * as CliConfig from "effect/cli/CliConfig"
import type * as Command from "effect/cli/Command"
import * as GlobalFlag from "effect/cli/GlobalFlag"
import * as FileSystem from "effect/FileSystem"
import * as Layer from "effect/Layer"
import * as Path from "effect/Path"
import { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import * as Stdio from "effect/Stdio"
import { Terminal } from "effect/Terminal"

/**
 * What `effect/cli` asks for, without a platform package, so that the command runs wherever `effect` is installed.
 * Only prompts and file arguments would use these services, and the commands have neither.
 */
export const environment: Layer.Layer<Command.Environment> = Layer.mergeAll(
  FileSystem.layerNoop({}),
  Path.layer,
  Stdio.layerTest({}),
  Layer.mock(Terminal, {} as Terminal),
  Layer.mock(ChildProcessSpawner, {}),
  CliConfig.layer({ builtIns: [GlobalFlag.Help, GlobalFlag.Version, GlobalFlag.Completions] })
)
