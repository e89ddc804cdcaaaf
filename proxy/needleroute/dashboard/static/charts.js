import { compact, element, whole } from "./dom.js";

const moment = new Intl.DateTimeFormat(undefined, {
  month: "short", day: "numeric", hour: "2-digit", minute: "2-digit",
});

// One stacked bar for each step. A series is {label, colour, value(step)}; losses are not drawn.
export function barChart(steps, series) {
  const height = (step, one) => Math.max(0, one.value(step));
  const peak = Math.max(1, ...steps.map((step) => series.reduce((sum, one) => sum + height(step, one), 0)));
  const when = (step) => moment.format(step.time * 1000);

  const bars = steps.map((step) => {
    const parts = series.map((one) => {
      const part = element("div", one.colour);
      part.style.height = `${(100 * height(step, one)) / peak}%`;
      return part;
    });
    const bar = element("div", "bar", ...parts);
    bar.title = [when(step), ...series.map((one) => `${one.label}: ${whole(one.value(step))}`)].join("\n");
    return bar;
  });
  const key = series.map((one) => {
    const total = steps.reduce((sum, step) => sum + one.value(step), 0);
    return element("span", "", element("i", one.colour), `${one.label} ${compact(total)}`);
  });
  return element("div", "chart",
    element("div", "axis", element("span", "key", ...key), element("span", "", `peak ${compact(peak)}`)),
    element("div", "bars", ...bars),
    element("div", "axis", element("span", "", when(steps[0])), element("span", "", "now")),
  );
}
