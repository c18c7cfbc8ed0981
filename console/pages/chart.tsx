import type { VNode } from "preact";
import type { Status } from "../api.js";
import { number } from "../format.js";

type Sample = Status["flow"][number];
type Series = "received" | "routed";

const [WIDTH, HEIGHT] = [1000, 200];
/** Totals move once a window, out of step with the samples, so a rate over one second would jump about. */
const SMOOTHING = 5;

/** Events a second, from running totals. */
export function ratesOf(totals: readonly Sample[]): Sample[] {
  return totals.slice(1).map((last, at) => {
    const first = totals[Math.max(0, at + 1 - SMOOTHING)] ?? last;
    const rate = (series: Series): number =>
      Math.max(0, ((last[series] - first[series]) * 1000) / Math.max(1, last.at - first.at));
    return { at: last.at, received: rate("received"), routed: rate("routed") };
  });
}

function roundTop(peak: number): number {
  const power = 10 ** Math.floor(Math.log10(Math.max(10, peak)));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= peak) ?? 10);
}

export function Chart({ rates }: { readonly rates: readonly Sample[] }): VNode {
  const end = rates.at(-1)?.at ?? 0;
  const minutes = Math.max(1, Math.min(5, Math.round((end - (rates[0]?.at ?? 0)) / 60_000)));
  const span = minutes * 60_000;
  const shown = rates.filter(({ at }) => at >= end - span - 1000);
  const peak = Math.max(0, ...shown.flatMap(({ received, routed }) => [received, routed]));
  const top = roundTop(peak);
  const x = (at: number): string => (WIDTH * (1 - (end - at) / span)).toFixed(1);
  const line = (series: Series): string =>
    `M${shown.map((one) => `${x(one.at)},${(1 + (HEIGHT - 2) * (1 - one[series] / top)).toFixed(1)}`).join("L")}`;
  return (
    <div class="chart">
      <div class="y-axis">
        {[top, top / 2, 0].map((value) => (
          <span key={value}>{number(value)}</span>
        ))}
      </div>
      <svg
        viewBox={`0 0 ${WIDTH} ${HEIGHT}`}
        preserveAspectRatio="none"
        role="img"
        aria-label={`Events a second in the last ${minutes} min. The peak is ${number(peak)}.`}
      >
        <path class="grid" d={[1, HEIGHT / 2, HEIGHT - 1].map((y) => `M0,${y}H${WIDTH}`).join("")} />
        {shown[0] && (
          <>
            <path class="area" d={`${line("routed")}V${HEIGHT}H${x(shown[0].at)}Z`} />
            <path class="received" d={line("received")} />
            <path class="routed" d={line("routed")} />
          </>
        )}
      </svg>
      {peak === 0 && <span class="quiet">No events are being read</span>}
      <div class="x-axis">
        <span>{minutes} min ago</span>
        <span>now</span>
      </div>
    </div>
  );
}
