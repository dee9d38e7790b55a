export const styles: string = `
header { display: flex; flex-wrap: wrap; align-items: center; gap: 4px 12px; min-height: 48px; padding: 6px 16px; background: var(--card); border-bottom: 1px solid var(--line) }
h1, h2 { margin: 0; font-size: 15px }
h1, h2, p, dd, .row b, .facts, .events li, th { overflow-wrap: anywhere }
.connection { margin-left: auto; color: var(--muted); font-size: 12px }
.connection::before { content: ""; display: inline-block; width: 8px; height: 8px; margin-right: 6px; border-radius: 50%; background: var(--tone) }
.notice { display: flex; align-items: center; justify-content: space-between; gap: 12px; margin: 0; padding: 8px 16px; font-weight: 600; border-left: 4px solid var(--tone); background: color-mix(in srgb, var(--tone) 18%, var(--card)) }
.lost { position: sticky; top: 0; z-index: 1 }
.stale .layout { opacity: 0.55; filter: grayscale(0.8) }
input, select, button { padding: 5px 10px; font: inherit; color: inherit; background: var(--page); border: 1px solid var(--line); border-radius: 6px }
button { flex: none; cursor: pointer; border-color: var(--grey) }
.buttons { display: flex; flex-wrap: wrap; gap: 8px }

.layout { display: grid; grid-template-columns: 290px minmax(0, 1fr); gap: 12px; padding: 12px 16px; align-items: start }
main, .detail { display: grid; grid-template-columns: minmax(0, 1fr); gap: 12px }
.heading { display: flex; flex-wrap: wrap; align-items: center; gap: 4px 10px }
.charts:empty, .patterns:empty, dl:empty { display: none }

nav { position: sticky; top: 12px; display: flex; flex-direction: column; max-height: calc(100vh - 72px); overflow: hidden }
nav input { margin: 10px }
.rows { overflow-y: auto }
.row { display: flex; flex-wrap: wrap; align-items: center; justify-content: space-between; gap: 4px 8px; padding: 9px 12px 11px; color: inherit; text-decoration: none; border-top: 1px solid var(--line); outline-offset: -2px }
.row:hover, .row[aria-current="true"] { background: color-mix(in srgb, var(--tone) 6%, transparent) }
.row[aria-current="true"] { box-shadow: inset 3px 0 var(--tone) }
.facts, .shares { width: 100%; font-size: 11px }
.shares { display: flex; height: 4px; overflow: hidden; border-radius: 2px; background: var(--line) }
.shares:empty, .more { display: none }
.shares i { background: var(--tone) }
.tally { display: flex; align-items: center; justify-content: space-between; padding: 6px 12px; font-size: 11px; border-top: 1px solid var(--line); overflow-wrap: anywhere }

.summary { display: grid; grid-template-columns: minmax(0, 1fr); gap: 10px; padding: 12px 16px; border-top: 3px solid var(--tone) }
.summary h2 { font-size: 20px }
.summary .badge { font-size: 13px }
.summary .heading .muted { margin-left: auto }
.what { margin: -4px 0 0; font-size: 15px }
dl, dd { margin: 0 }
.story { display: grid; gap: 2px; padding-bottom: 10px; border-bottom: 1px solid var(--line) }
.story div { display: grid; grid-template-columns: 48px minmax(0, 1fr) }
.figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(88px, 1fr)); gap: 8px 12px }
.figures div { display: flex; flex-direction: column; justify-content: space-between }
.figures dt, .figures small { font-size: 11px }
.figures dd { font-size: 18px; font-weight: 600 }

dialog { width: 420px; padding: 16px; color: inherit }
dialog::backdrop { background: #0008 }
form, form label { display: grid; grid-template-columns: minmax(0, 1fr); gap: 4px }
form { gap: 10px }
form p { margin: 0 }
form .buttons { justify-content: end }
.confirm { font-weight: 600; color: var(--card); background: var(--text) }
.problem { padding-left: 8px; font-weight: 600; border-left: 3px solid var(--tone) }

details + details { border-top: 1px solid var(--line) }
summary { padding: 8px 12px; font-weight: 600; cursor: pointer }
.patterns .figures { padding: 0 12px 10px }
.patterns .figures dd { font-size: 14px }
.patterns tbody th { font-size: 12px; color: inherit; border-top: 1px solid var(--line) }

.events .heading { justify-content: space-between; padding: 8px 12px }
.events h2 { font-size: 13px }
.choices { display: flex; flex-wrap: wrap; align-items: center; gap: 4px 12px }
.choices input { vertical-align: -2px }
.events ol { margin: 0; padding: 0 }
.events li, .events p { margin: 0; padding: 5px 12px; font-size: 12px; border-top: 1px solid var(--line) }
.events li { display: grid; grid-template-columns: 62px 110px 18% minmax(0, 1fr) auto; gap: 2px 10px; align-items: baseline }
.events time, .count { white-space: nowrap }

@media screen and (max-width: 800px) {
  .layout { grid-template-columns: minmax(0, 1fr); padding: 8px }
  nav { position: static; max-height: none }
  .folded .row:nth-child(n + 5) { display: none }
  .more { display: block }
  .events li { grid-template-columns: auto auto minmax(0, 1fr) auto }
  .events .said { grid-area: 2 / 1 / auto / -1 }
  .patterns thead { display: none }
  .patterns tr { display: flex; flex-wrap: wrap; gap: 2px 12px; padding: 6px 12px; border-top: 1px solid var(--line) }
  .patterns tbody :is(th, td) { padding: 0; border: 0 }
  .patterns tbody th { width: 100% }
  .patterns td::before { content: attr(data-label) " "; font-size: 11px; color: var(--muted) }
}

@page { margin: 10mm }
@media print {
  .layout, main, .detail { display: block; padding: 0 }
  nav, .summary, .charts, .patterns, .events { margin-top: 8px }
  nav { position: static; display: block; max-height: none }
  .rows { display: grid; grid-template-columns: repeat(3, minmax(0, 1fr)) }
  .row, .summary, .events li, tr { break-inside: avoid }
  nav input, .controls, .choices, button, details:not([open]), .patterns:not(:has([open])) { display: none }
}
`
