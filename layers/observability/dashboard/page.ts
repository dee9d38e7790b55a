import { renderPage } from "../../charts/index.ts"
import { makeDetail } from "./browser/detail.ts"
import { makeEvents } from "./browser/events.ts"
import { makeList } from "./browser/list.ts"
import { main, type PageSettings } from "./browser/main.ts"
import { styles } from "./styles.ts"

export const renderDashboard = (data: PageSettings): string =>
  renderPage({ title: data.title, data, styles, main, parts: { makeList, makeDetail, makeEvents } })
