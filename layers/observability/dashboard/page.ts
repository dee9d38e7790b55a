import { renderPage } from "../../charts/index.ts"
import { makeDetail } from "./browser/detail.ts"
import { makeDom } from "./browser/dom.ts"
import { makeEvents } from "./browser/events.ts"
import { makeForce } from "./browser/force.ts"
import { makeList } from "./browser/list.ts"
import { main, type PageSettings } from "./browser/main.ts"
import { makePatterns } from "./browser/patterns.ts"
import { makeRestartNotice } from "./browser/restart.ts"
import { styles } from "./styles.ts"

export const renderDashboard = (data: PageSettings): string =>
  renderPage({
    title: data.title,
    data,
    styles,
    main,
    parts: { makeDom, makeList, makeDetail, makePatterns, makeForce, makeEvents, makeRestartNotice }
  })
