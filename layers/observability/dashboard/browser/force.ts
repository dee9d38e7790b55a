import type { Detail } from "../view.ts"
import type { Dom, Pane } from "./dom.ts"

/** Buttons that force the chosen policy's breaker, each through a dialog that takes the token. It is kept nowhere. */
export const makeForce = ({ el }: Dom, url: string | undefined, onForced: () => void): Pane<Detail | undefined> => {
  const choices = [
    { state: "open", label: "Force open", effect: "It will refuse every call until it is set to automatic." },
    { state: "closed", label: "Force closed", effect: "It will let every call through until it is set to automatic." },
    { state: "automatic", label: "Set to automatic", effect: "It will close, and judge the calls that follow." }
  ]
  const [question, effect] = [el("h2"), el("p")]
  const key = Object.assign(el("input"), { autocomplete: "off", spellcheck: false })
  const token = Object.assign(el("input"), { type: "password", autocomplete: "off", required: true, autofocus: true })
  const problem = Object.assign(el("p", "problem red"), { role: "alert" })
  const confirm = el("button", "confirm")
  const cancel = Object.assign(el("button", "", "Cancel"), { type: "button" })
  const form = el(
    "form",
    "",
    question,
    effect,
    el("label", "", "Only for this key (optional)", key),
    el("label", "", "Admin token", token),
    problem,
    el("div", "buttons", cancel, confirm)
  )
  const dialog = Object.assign(el("dialog", "card", form), { ariaLabel: "Force a breaker" })
  document.body.append(dialog)
  let shown = ""
  /** Fixed when the dialog opens, since the page behind it may move on to a sicker policy. */
  let chosen = { name: "", state: "" }

  /** Gives what went wrong, if anything did. */
  const send = async (): Promise<string | undefined> => {
    const query = new URLSearchParams({ ...chosen, ...(key.value !== "" && { key: key.value }) })
    const wrongToken = "That is not the admin token."
    if (/[^!-~]/.test(token.value.trim())) return wrongToken
    const headers = { authorization: `Bearer ${token.value.trim()}` }
    const response = await fetch(`${url}?${query}`, { method: "POST", headers, signal: AbortSignal.timeout(5000) })
    if (response.ok) return undefined
    return response.status === 401 ? wrongToken : `${((await response.json()) as { title: string }).title}.`
  }

  form.addEventListener("submit", async (event) => {
    event.preventDefault()
    const failure = await send().catch(() => "The server gave no answer, so the breaker may or may not have been set.")
    problem.textContent = failure ?? ""
    if (failure === undefined) dialog.close()
    onForced()
  })
  cancel.addEventListener("click", () => dialog.close())
  dialog.addEventListener("close", () => form.reset())

  const buttons = choices.map(({ state, label, effect: whatFollows }) => {
    const button = el("button", "", label)
    button.addEventListener("click", () => {
      chosen = { name: shown, state }
      question.textContent = `${label}: the breaker of ${shown}?`
      effect.textContent = whatFollows
      confirm.textContent = label
      problem.textContent = ""
      dialog.showModal()
    })
    return button
  })
  const how = el("span", "muted", "To force this breaker from here, give Admin.layer a token.")
  const element = el("div", "buttons controls", ...(url === undefined ? [how] : buttons))
  return {
    element,
    update: (detail) => {
      element.hidden = !detail?.hasBreaker
      shown = detail?.name ?? ""
    }
  }
}
