/** The look that every page shares. Tones are six-digit hex, because plots append an opacity to them. */
export const theme: string = `
:root {
  color-scheme: light dark;
  --page: #f4f5f7; --card: #ffffff; --line: #e4e7ec; --text: #1a2029; --muted: #5d6675;
  --green: #12915a; --red: #dc3545; --amber: #c77c02; --blue: #2a6fdb; --purple: #8250df; --teal: #0d8f9e; --grey: #7d8795;
}
@media screen and (prefers-color-scheme: dark) {
  :root:not(.printing) {
    --page: #0e1116; --card: #161b22; --line: #272e38; --text: #e4e9f0; --muted: #919cab;
    --green: #3cc486; --red: #f7606c; --amber: #eeb040; --blue: #5c9dff; --purple: #b08cff; --teal: #3cc3d3; --grey: #8792a1;
  }
}
.green { --tone: var(--green) } .red { --tone: var(--red) } .amber { --tone: var(--amber) } .blue { --tone: var(--blue) }
.purple { --tone: var(--purple) } .teal { --tone: var(--teal) } .grey { --tone: var(--grey) }

* { box-sizing: border-box }
[hidden] { display: none !important }
body {
  margin: 0; background: var(--page); color: var(--text); font-variant-numeric: tabular-nums;
  font: 13px/1.45 system-ui, -apple-system, "Segoe UI", Roboto, sans-serif;
}
:focus-visible { outline: 2px solid var(--blue); outline-offset: 2px }
.muted { color: var(--muted); font-weight: 400 }
.card, .chart { background: var(--card); border: 1px solid var(--line); border-radius: 8px }
.badge {
  display: inline-block; padding: 2px 9px; border-radius: 99px; font-size: 11px; font-weight: 600; white-space: nowrap;
  color: color-mix(in srgb, var(--tone) 58%, var(--text)); background: color-mix(in srgb, var(--tone) 14%, transparent);
}
table { width: 100%; border-collapse: collapse }
th, td { padding: 6px 12px; text-align: left }
th { color: var(--muted); font-size: 11px; font-weight: 600 }
td { border-top: 1px solid var(--line) }

.charts { display: grid; gap: 12px; grid-template-columns: repeat(auto-fit, minmax(min(100%, max(380px, 40%)), 1fr)) }
.chart { margin: 0; padding: 10px 12px; min-width: 0; overflow: hidden }
.charts > .chart:last-child:nth-child(odd) { grid-column: 1 / -1 }
.chart figcaption { display: flex; justify-content: space-between; gap: 8px; font-weight: 600; overflow-wrap: anywhere }
.chart figcaption span { white-space: nowrap }
.plot { border-radius: 4px }
.legend, .shading { display: flex; flex-wrap: wrap; gap: 2px 11px; margin: 4px 0 0; padding: 0; list-style: none; font-size: 11px; color: var(--muted); overflow-wrap: anywhere }
.legend b { color: var(--text); font-weight: 600 }
.legend .distant::after { content: " (above the plot)" }
.legend i { display: inline-block; width: 12px; margin-right: 5px; vertical-align: middle; border-top: 2px solid var(--tone) }
.legend i.dashed { height: 2px; border: 0; background: repeating-linear-gradient(90deg, var(--tone) 0 3px, transparent 3px 4.5px) }
.legend i.area { width: 9px; height: 9px; border-radius: 2px; background: var(--tone) }
.shading:empty { display: none }
.shading i { display: inline-block; width: 12px; height: 9px; margin-right: 5px; vertical-align: middle; background: color-mix(in srgb, var(--tone) 22%, transparent) }
.shading i.bar { height: 4px; background: var(--tone) }

@media print {
  :root { color-scheme: light; print-color-adjust: exact }
  body { background: none }
  .charts { grid-template-columns: 1fr 1fr; gap: 6px }
  .charts > .chart:last-child:nth-child(odd) { grid-column: auto }
  .chart { break-inside: avoid; padding: 6px 8px }
  .uplot, .u-wrap, .uplot canvas { width: 100% !important; height: auto !important }
  .u-under, .u-over, .u-axis { display: none }
}
`
