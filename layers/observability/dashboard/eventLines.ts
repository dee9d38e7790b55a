import { makeBasics } from "../../charts/browser/kit.ts"
import type { Tone } from "../../charts/index.ts"
import type { RecentEvent } from "../events/Journal.ts"
import type { EventLine } from "./view.ts"

const { breakerState } = makeBasics()

const badges: Record<Exclude<RecentEvent["type"], "Transition">, { label: string; tone: Tone }> = {
  Refused: { label: "Refused", tone: "purple" },
  Expired: { label: "Timed out", tone: "amber" },
  Retrying: { label: "Retry", tone: "blue" },
  RetryStopped: { label: "Gave up", tone: "grey" },
  Hedged: { label: "Hedge", tone: "blue" },
  LimitChanged: { label: "Limit", tone: "grey" },
  FellBack: { label: "Fallback", tone: "teal" },
  Reloaded: { label: "Reload", tone: "grey" }
}

export const lineOf = ({ type, time, policy, key, summary, details, error, count }: RecentEvent): EventLine => {
  const cause = [error?.type, error?.message].filter(Boolean).join(": ")
  return {
    time,
    name: policy,
    key,
    ...(type === "Transition" ? breakerState(String(details.to)) : badges[type]),
    text: cause ? `${summary} (${cause})` : summary,
    count
  }
}
