export const styles: string = `
header { display: flex; align-items: center; gap: 12px; height: 48px; padding: 0 16px; background: var(--card); border-bottom: 1px solid var(--line) }
h1, h2 { margin: 0; font-size: 15px }
.connection { margin-left: auto; color: var(--muted); font-size: 12px }
.connection::before { content: ""; display: inline-block; width: 8px; height: 8px; margin-right: 6px; border-radius: 50%; background: var(--tone) }
.lost { position: sticky; top: 0; z-index: 1; margin: 0; padding: 8px 16px; font-weight: 600; color: var(--card); background: var(--tone) }
.stale .layout, .stale header .badge { opacity: 0.55; filter: grayscale(0.8) }
input, select { padding: 5px 8px; font: inherit; color: inherit; background: var(--page); border: 1px solid var(--line); border-radius: 6px }

.layout { display: grid; grid-template-columns: 290px minmax(0, 1fr); gap: 12px; padding: 12px 16px; align-items: start }
main, .detail { display: grid; grid-template-columns: minmax(0, 1fr); gap: 12px }
.heading { display: flex; align-items: center; gap: 10px }

nav { position: sticky; top: 12px; display: flex; flex-direction: column; max-height: calc(100vh - 72px); overflow: hidden }
nav input { margin: 10px }
.rows { overflow-y: auto }
.row {
  display: grid; grid-template-columns: minmax(0, 1fr) auto; gap: 4px 8px; padding: 9px 12px 11px;
  color: inherit; text-decoration: none; border-top: 1px solid var(--line);
}
.row:hover, .row[aria-current="true"] { background: color-mix(in srgb, var(--tone) 7%, transparent) }
.row[aria-current="true"] { box-shadow: inset 3px 0 var(--tone) }
.row b, .facts { overflow: hidden; text-overflow: ellipsis; white-space: nowrap }
.facts, .shares { grid-column: 1 / -1; font-size: 11px }
.shares { display: flex; height: 4px; overflow: hidden; border-radius: 2px; background: var(--line) }
.shares:empty { display: none }
.shares i { background: var(--tone) }

.summary { padding: 12px 16px; border-top: 3px solid var(--tone) }
.summary h2 { font-size: 20px; overflow-wrap: anywhere }
.summary .badge { font-size: 13px; color: var(--card); background: var(--tone) }
.summary .heading .muted { margin-left: auto }
.summary p { margin: 4px 0 12px }
dl { display: grid; grid-template-columns: repeat(auto-fit, minmax(112px, 1fr)); gap: 8px 12px; margin: 0 }
dt, dd small { font-size: 11px }
dd { margin: 0; font-size: 18px; font-weight: 600; white-space: nowrap }

.events .heading { justify-content: space-between; padding: 8px 12px }
.events td:last-child { text-align: right }
.events h2 { font-size: 13px }
.events td { padding: 5px 12px; font-size: 12px; overflow-wrap: anywhere }
.events td:is(:first-child, :nth-child(2), :last-child) { width: 1%; white-space: nowrap; overflow-wrap: normal }
.events td:nth-child(3) { width: 18% }

@media (max-width: 800px) {
  .layout { grid-template-columns: minmax(0, 1fr) }
  nav { position: static; max-height: 45vh }
}
`
