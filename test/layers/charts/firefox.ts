import { once } from "node:events"
import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { onTestFinished } from "vitest"
import { launch } from "../../support/processes.ts"

/** One tab of a stock Firefox for one test. Playwright needs a patched or newer one, so this speaks WebDriver BiDi. */
export const openFirefox = async (program: string) => {
  const profile = mkdtempSync(join(tmpdir(), "firefox-"))
  // With no names resolved, its background services reach nothing.
  writeFileSync(join(profile, "user.js"), 'user_pref("network.dns.disabled", true);')
  const args = ["--headless", "--no-remote", "--remote-debugging-port=0", "--profile", profile]
  const firefox = await launch(program, args, /BiDi listening on (ws:\S+)\s/, {
    env: { ...process.env, HOME: profile }
  })
  onTestFinished(async () => {
    await firefox.stop()
    rmSync(profile, { recursive: true, force: true, maxRetries: 3 })
  })
  const socket = new WebSocket(`${firefox.match[1]}/session`)
  await once(socket, "open")

  // With no subscriptions and one command at a time, the next message is the answer.
  const send = async (method: string, params: object) => {
    socket.send(JSON.stringify({ id: 1, method, params }))
    const [{ data }] = await once(socket, "message")
    const { error, message, result } = JSON.parse(data)
    if (error !== undefined || result.type === "exception") throw new Error(`${method}: ${message ?? data}`)
    return result
  }
  await send("session.new", { capabilities: {} })
  // The first tab gives the focus to the address bar.
  const { context } = await send("browsingContext.create", { type: "tab" })

  return {
    goto: async (url: string, width: number) => {
      await send("browsingContext.setViewport", { context, viewport: { width, height: 740 } })
      await send("browsingContext.navigate", { context, url, wait: "complete" })
    },
    evaluate: async <A>(run: () => A): Promise<A> => {
      const expression = `JSON.stringify([(${run})()])`
      const { result } = await send("script.evaluate", { expression, target: { context }, awaitPromise: false })
      return JSON.parse(result.value)[0]
    },
    /** Presses each character's key. `\uE007` is Enter. */
    type: (text: string) => {
      const actions = [...text].flatMap((value) => ["keyDown", "keyUp"].map((type) => ({ type, value })))
      return send("input.performActions", { context, actions: [{ type: "key", id: "keyboard", actions }] })
    }
  }
}
