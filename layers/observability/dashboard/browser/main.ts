import type { Kit } from "../../../charts/index.ts"
import type { View } from "../view.ts"
import type { makeDetail } from "./detail.ts"
import type { makeEvents } from "./events.ts"
import type { makeList } from "./list.ts"

export interface PageSettings {
  readonly title: string
  /** Relative to the page, so that it works under any path and behind a proxy. */
  readonly viewPath: string
}

type Parts = { makeList: typeof makeList; makeDetail: typeof makeDetail; makeEvents: typeof makeEvents }

/** Lays the page out and keeps it up to date. It polls, so a hung server is noticed and no connection is held open. */
export const main = (kit: Kit, { title, viewPath }: PageSettings, parts: Parts): void => {
  const { el, clock } = kit
  const list = parts.makeList(kit)
  const detail = parts.makeDetail(kit)
  const events = parts.makeEvents(kit, () => refresh())
  const summary = el("span", "badge grey", "Connecting")
  const connection = el("span", "connection grey")
  const warning = el("p", "lost red")
  warning.role = "alert"
  warning.hidden = true
  document.body.append(
    el("header", "", el("h1", "", title), summary, connection),
    warning,
    el("div", "layout", list.element, el("main", "", detail.element, events.element))
  )

  let lastHeard: number | undefined
  const show = (view: View) => {
    lastHeard = view.time
    const sick = view.rows.filter(({ status }) => status.severity > 0)
    summary.className = `badge ${sick[0]?.status.tone ?? "green"}`
    summary.textContent =
      sick.length === 0
        ? "All well"
        : `${sick.length} of ${view.rows.length} need${sick.length === 1 ? "s" : ""} attention`
    document.title = sick.length === 0 ? title : `(${sick.length}) ${title}`
    list.update(view.rows, view.detail?.id)
    detail.update(view.detail)
    events.update(view.events)
  }
  const setConnected = (connected: boolean) => {
    connection.className = `connection ${connected ? "green" : "red"}`
    connection.textContent = connected ? `Live, ${clock(lastHeard ?? 0)}` : "Disconnected"
    warning.hidden = connected
    const age = lastHeard === undefined ? "" : ` What you see is from ${clock(lastHeard)}.`
    warning.textContent = connected ? "" : `Connection lost.${age} Trying again every second.`
    document.body.classList.toggle("stale", !connected)
  }

  let latest = 0
  let timer: ReturnType<typeof setTimeout> | undefined
  const refresh = async () => {
    const turn = ++latest
    clearTimeout(timer)
    const query = new URLSearchParams(location.hash.slice(1))
    query.set("events", events.scope())
    const url = `${location.origin}${location.pathname.replace(/\/?$/, "/")}${viewPath}?${query}`
    const view = await fetch(url, { signal: AbortSignal.timeout(4000) })
      .then((response) => (response.ok ? (response.json() as Promise<View>) : undefined))
      .catch(() => undefined)
    // The reader has chosen something else since this was asked for.
    if (turn !== latest) return
    timer = setTimeout(refresh, 1000)
    if (view !== undefined) show(view)
    setConnected(view !== undefined)
  }
  addEventListener("hashchange", refresh)
  refresh()
}
