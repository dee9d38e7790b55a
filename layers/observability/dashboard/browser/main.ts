import type { Kit } from "../../../charts/index.ts"
import type { View } from "../view.ts"
import type { makeDetail } from "./detail.ts"
import type { makeDom } from "./dom.ts"
import type { makeEvents } from "./events.ts"
import type { makeForce } from "./force.ts"
import type { makeList } from "./list.ts"
import type { makePatterns } from "./patterns.ts"
import type { makeRestartNotice } from "./restart.ts"

export interface PageSettings {
  readonly title: string
  /** Relative to the page, so that it works under any path and behind a proxy. */
  readonly viewPath: string
  readonly forcePath: string
  readonly canForce: boolean
}

type Parts = {
  makeDom: typeof makeDom
  makeList: typeof makeList
  makeDetail: typeof makeDetail
  makePatterns: typeof makePatterns
  makeForce: typeof makeForce
  makeEvents: typeof makeEvents
  makeRestartNotice: typeof makeRestartNotice
}

/** Lays the page out and keeps it up to date. It polls, so a hung server is noticed and no connection is held open. */
export const main = (kit: Kit, { title, viewPath, forcePath, canForce }: PageSettings, parts: Parts): void => {
  const dom = parts.makeDom(kit)
  const { el, clock, setText } = dom
  const base = `${location.origin}${location.pathname.replace(/\/?$/, "/")}`
  const list = parts.makeList(dom)
  const force = parts.makeForce(dom, canForce ? base + forcePath : undefined, () => refresh())
  const [prominent, folded] = [parts.makePatterns(dom), parts.makePatterns(dom)]
  const detail = parts.makeDetail(dom, force.element, prominent.element)
  const events = parts.makeEvents(dom, () => refresh())
  const restart = parts.makeRestartNotice(dom)
  const summary = Object.assign(el("span", "badge grey", "Connecting"), { role: "status" })
  const connection = el("span", "connection grey")
  const lost = Object.assign(el("p", "notice lost red"), { role: "alert", hidden: true })
  const unknown = Object.assign(el("p", "notice amber"), { role: "status", hidden: true })
  document.body.prepend(
    el("header", "", el("h1", "", title), summary, connection),
    lost,
    restart.element,
    unknown,
    el("div", "layout", list.element, el("main", "", detail.element, events.element, folded.element))
  )

  let lastHeard: number | undefined
  const show = (view: View, asked: string | null) => {
    const { time, troubled, total, rows } = view
    lastHeard = time
    summary.className = `badge ${troubled === 0 ? "green" : rows[0]?.status.tone === "red" ? "red" : "amber"}`
    setText(summary, troubled === 0 ? "All well" : `${troubled} of ${total} need${troubled === 1 ? "s" : ""} attention`)
    document.title = troubled === 0 ? title : `(${troubled}) ${title}`
    unknown.hidden = asked === null || asked === view.detail?.id
    setText(unknown, `Nothing here is called "${asked}".${view.detail ? ` This is ${view.detail.name}.` : ""}`)
    for (const pane of [restart, list, detail, events]) pane.update(view)
    force.update(view.detail)
    const patterns = view.detail?.patterns ?? []
    prominent.update(patterns.filter((pattern) => pattern.prominent))
    folded.update(patterns.filter((pattern) => !pattern.prominent))
  }
  const setConnected = (connected: boolean) => {
    connection.className = `connection ${connected ? "green" : "red"}`
    setText(connection, connected ? `Live, ${clock(lastHeard ?? 0)}` : "Disconnected")
    lost.hidden = connected
    document.body.classList.toggle("stale", !connected)
    if (connected) return
    const age = lastHeard === undefined ? "" : ` What you see is from ${clock(lastHeard)}.`
    setText(lost, `Connection lost.${age} Trying again every second.`)
    summary.className = "badge grey"
    setText(summary, "State unknown")
    document.title = `(Disconnected) ${title}`
  }

  let latest = 0
  let timer: ReturnType<typeof setTimeout> | undefined
  const refresh = async () => {
    const request = ++latest
    clearTimeout(timer)
    const asked = new URLSearchParams(location.hash.slice(1)).get("show")
    const query = new URLSearchParams({ ...events.query(), ...(asked !== null && { show: asked }) })
    const view = await fetch(`${base}${viewPath}?${query}`, { signal: AbortSignal.timeout(4000) })
      .then((response) => (response.ok ? (response.json() as Promise<View>) : undefined))
      .catch(() => undefined)
    // The reader has chosen something else since this was asked for.
    if (request !== latest) return
    timer = setTimeout(refresh, 1000)
    if (view !== undefined) show(view, asked)
    setConnected(view !== undefined)
  }
  addEventListener("hashchange", refresh)
  refresh()
}
