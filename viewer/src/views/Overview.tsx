// The first view: the findings, the facts of the recording, and where the time went.

import { useMemo } from "preact/hooks";
import { outline, paths, source } from "../data/trace";
import type { Finding, Track } from "../data/types";
import { withMicro } from "../format";
import { goToFunction, goToSms, goToTrack, select } from "../navigation";
import { costs, useSummary } from "../selection";
import { chosen, jump, sourceLine, tab } from "../state";
import { ESTIMATED_KERNELS, ownTables, reportTable } from "./tableData";
import { Table } from "./Tables";

function FindingCard({ finding: { shown, evidence } }: { finding: Finding }) {
  const { file, line, rank, process, thread, device, kernel, from_ns, to_ns } = evidence;
  const name = evidence.function ?? kernel;
  const tests = [
    thread && ((track: Track) => thread.includes(track.name)),
    device && ((track: Track) => track.group === device),
    rank !== null && ((track: Track) => track.rank === rank),
    process && ((track: Track) => track.process === process),
  ];
  const test = tests.find((test) => typeof test === "function");
  const hasTime = from_ns !== null && to_ns !== null;
  function showInTime() {
    if (shown.id === "idle-sms" && kernel && device) return goToSms(kernel, device);
    if (name && !hasTime) return goToFunction(name);
    jump(() => {
      if (hasTime) select([from_ns, to_ns]);
      if (test) goToTrack(test);
      chosen.value = name ?? "";
    });
  }
  const path = paths.indexOf(file ?? "\0");
  const open = (title: string) => () =>
    jump(() => {
      [chosen.value, tab.value] = [name ?? "", title];
      sourceLine.value = path >= 0 && line ? [path, line] : null;
    });
  return (
    <article class="finding">
      <strong title="An estimate of the wall time that it costs">{withMicro(shown.cost)}</strong>
      <div>
        <b>{withMicro(shown.text)}</b>
        <p>{shown.remedy}</p>
        <p>
          {(hasTime || name || test) && (
            <button class="primary" onClick={showInTime}>
              Show in the timeline
            </button>
          )}
          {name && <button onClick={open("Flame graph")}>Stacks</button>}
          {path >= 0 && <button onClick={open("Source")}>Source</button>}
          <small>{[shown.id, withMicro(shown.evidence)].filter(Boolean).join(" · ")}</small>
        </p>
      </div>
    </article>
  );
}

export function Overview() {
  const { summary, caveat } = useSummary();
  const { findings } = outline.summary;
  const tables = useMemo(() => {
    if (source.baseline) return outline.summary.tables.map(reportTable);
    const estimated = summary.tables.find(({ title }) => title === ESTIMATED_KERNELS);
    return ownTables()
      .filter(({ title }) => / functions|^Kernels$/.test(title))
      .map((table) => (table.title === "Kernels" && estimated ? reportTable(estimated) : table));
  }, [summary, costs.value]);
  const isWarning = (label: string, text: string) =>
    label === "incomplete" || label === "not seen" || (label === "lost" && /^[1-9]/.test(text));
  return (
    <div class="overview scrolls">
      <h2>
        Findings{" "}
        <small>
          {findings.length
            ? "of the whole trace, with estimates of the wall time that they cost"
            : "none"}
        </small>
      </h2>
      {findings.map((finding) => (
        <FindingCard finding={finding} />
      ))}
      <h2>
        The recording <em>{caveat}</em>
      </h2>
      <dl id="facts">
        {summary.facts.map(([label, text]) => (
          <div class={isWarning(label, text) ? "warning" : ""}>
            <dt>{label}</dt>
            <dd>{withMicro(text)}</dd>
          </div>
        ))}
      </dl>
      {tables.map((table) => (
        <section key={table.title}>
          <h2>
            {table.title} <small>{table.note}</small>
          </h2>
          <Table table={table} most={Math.min(5, outline.top)} />
        </section>
      ))}
    </div>
  );
}
