export const styles: string = `
body { max-width: 1400px; margin: 0 auto; padding: 20px clamp(10px, 2.5vw, 24px) 40px; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 20px }
h2 { margin: 18px 0 8px; font-size: 15px; break-after: avoid }
h2 .muted { font-size: 13px }
p { margin: 6px 0 }
a { color: var(--blue); font-weight: 600 }
section { scroll-margin-top: 100vh }
section:focus-visible { outline: none }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 2px 14px; margin: 8px 0 }
dt { color: var(--muted) }
dd { margin: 0 }
footer { font-size: 12px; break-inside: avoid }
nav { display: flex; flex-wrap: wrap; gap: 6px; margin: 14px 0 }
nav a { padding: 5px 12px; color: inherit; font-weight: 400; text-decoration: none; background: var(--card); border: 1px solid var(--line); border-radius: 6px }
nav a[aria-current="page"] { color: var(--card); background: var(--text); border-color: var(--text) }
.note { padding: 3px 8px; border-left: 3px solid var(--amber); background: color-mix(in srgb, var(--amber) 10%, transparent) }
.score, .findings { margin: 12px 0 8px; font-size: 14px; break-after: avoid }
.score + .score { margin-top: -4px }
.card { margin-bottom: 10px }
mark { margin: 0 -4px; padding: 1px 4px; border-radius: 4px; color: inherit; font-weight: 700; background: color-mix(in srgb, var(--green) 20%, transparent) }

tr { break-inside: avoid }
thead td { border: 0 }
tbody th { border-top: 1px solid var(--line); color: inherit; font-size: inherit }
.figures td, .figures thead th { padding-inline: 8px; text-align: right; white-space: nowrap }
.part > * { padding-block: 2px; border: 0; color: var(--muted); font-size: 12px; font-weight: 400 }
.part th { padding-left: 24px }
.settings { table-layout: fixed }
.settings tbody th { font-weight: 400 }
.settings tbody :is(th, td) { padding-block: 3px }
.card:has(.settings) { max-width: 860px }
.differs { background: color-mix(in srgb, var(--amber) 10%, transparent) }
.summary :is(th, td) { vertical-align: top }
.summary tbody th { width: 24% }
.summary th .muted { display: block; font-size: 12px }
.summary td:where([data-label]) { width: 11% }
.summary .why p { margin: 0 0 3px }

@media screen {
  .paged > .scenario:not(:target), .paged:has(> .scenario:target) > #overview { display: none }
}

/* Too narrow for the columns, so each row becomes a block with a heading above each figure. */
@media screen and (max-width: 900px) {
  :is(.figures, .summary), :is(.figures, .summary) tbody { display: block }
  :is(.figures, .summary) thead, .figures td:empty { display: none }
  :is(.figures, .summary) tr { display: grid; gap: 4px 8px; padding: 8px 10px; border-top: 1px solid var(--line) }
  .figures tr { grid-template-columns: repeat(auto-fill, minmax(62px, 1fr)) }
  .summary tr { grid-template-columns: repeat(auto-fill, minmax(96px, 1fr)) }
  .figures tbody:first-of-type .run, .summary tr:first-child { border: 0 }
  .figures tr.part { margin-left: 12px; padding-block: 5px }
  table:is(.figures, .summary) tbody tr > :is(th, td) { width: auto; padding: 0; border: 0; text-align: left }
  :is(.figures, .summary) tbody th, .why { grid-column: 1 / -1 }
  .part th { font-weight: 600 }
  td[data-label]::before { content: attr(data-label); display: block; color: var(--muted); font-size: 11px }
  .settings :is(th, td) { padding-inline: 6px; font-size: 12px }
  .settings thead th:first-child { width: 40% }
}

@page { margin: 12mm }
@media print {
  body { max-width: none; padding: 0; font-size: 11px }
  nav, .keys { display: none }
  .paged > .scenario { break-before: page }
  .score, .findings, h2 .muted { font-size: 12px }
  th, td, .figures td, .figures thead th { padding: 3px 5px }
  .figures tr > *, footer, .summary th .muted { font-size: 10px }
  .part > * { padding-block: 1px }
  .part th { padding-left: 14px }
  .badge { padding: 1px 5px; font-size: 9px }
  mark { margin: 0 -2px; padding: 1px 2px }
}
`
