// The histogram of scores, and the slider that tries another threshold on them.

const SUREST = 30; // log-odds whose probability still differs from 1
const BINS = 60;
const TICKS = [0.5, 0.01, 0.99, 0.1, 0.9, 1e-4, 0.9999, 1e-8, 1 - 1e-8]; // the first ones win room
const EDGE = 10; // pixels beside the axis: half the slider's knob, so that the two line up

const logit = (chance) => Math.log(chance) - Math.log1p(-chance);
// The axis is even in log-odds near 50%, and is squeezed further out, where few decisions lie.
const toAxis = (odds) => Math.asinh(Math.min(Math.max(odds, -SUREST), SUREST) / 3);
const fromAxis = (place) => 3 * Math.sinh(place);

function rejectedAt(scores, cut) {
  return scores.odds.map((odds, index) => odds >= cut || scores.alwaysRejected[index] === 1);
}

/** Escapes and false rejects, each as [wrong, of], from two lists of booleans. */
function countErrors(defective, rejected) {
  const counts = { escapes: [0, 0], falseRejects: [0, 0] };
  defective.forEach((isDefective, index) => {
    const count = isDefective ? counts.escapes : counts.falseRejects;
    count[0] += Boolean(isDefective) !== Boolean(rejected[index]);
    count[1] += 1;
  });
  return counts;
}

/** For each part, whether any of its images has the flag. */
function byPart(scores, flags) {
  const parts = new Map();
  scores.parts.forEach((part, index) => parts.set(part, parts.get(part) || flags[index]));
  return [...parts.values()];
}

/** A short decimal for the threshold that still rejects exactly the same images. */
function thresholdText(scores, cut) {
  const chance = sigmoid(cut);
  const zeros = Math.floor(-Math.log10(sigmoid(-Math.abs(cut))));
  const isSame = (other) => scores.odds.every((odds) => odds >= other === odds >= cut);
  for (let digits = zeros + 3; digits <= Math.min(zeros + 15, 100); digits++) {
    const text = chance.toFixed(digits).replace(/\.?0+$/, "");
    if (isSame(logit(Number(text)))) return text;
  }
  return String(chance);
}

function outcomeCards(scores, rejected, text) {
  const ratio = ([count, total], noun) =>
    `${number(count)} of ${counted(total, noun)}` + (total ? ` (${percent(count / total)})` : "");
  const card = (id, title, main, small) =>
    html("div", { id }, html("dt", {}, title), html("dd", {}, main, small && html("small", {}, small)));
  const cards = [card("cut-value", "Threshold", text)];
  if (!scores.defective) {
    const count = [rejected.filter(Boolean).length, rejected.length];
    return [...cards, card("cut-rejected", "Rejected", ratio(count, "image"))];
  }
  const images = countErrors(scores.defective, rejected);
  const parts = countErrors(byPart(scores, scores.defective), byPart(scores, rejected));
  const errorCard = (id, title, kind) =>
    images[kind][1]
      ? card(id, title, ratio(parts[kind], "part"), ratio(images[kind], "image"))
      : card(id, title, "Not measured");
  cards.push(errorCard("cut-escapes", "Escapes", "escapes"));
  return [...cards, errorCard("cut-false-rejects", "False rejects", "falseRejects")];
}

function thresholdNotes(scores) {
  const notes = [];
  const always = scores.alwaysRejected.filter(Boolean).length;
  if (always) {
    notes.push(
      `The counts include ${counted(always, `'${UNKNOWN}' image`)} that no threshold would ` +
        "pass, which the bars leave out.",
    );
  }
  if (!scores.defective) return notes.join(" ");
  const now = rejectedAt(scores, scores.current);
  const differing = now.filter((is, index) => is !== Boolean(scores.wasRejected[index])).length;
  if (differing) {
    notes.push(
      "At the model's threshold, these counts differ from those at the top of the page in " +
        `${counted(differing, "image")}. There, each fold of the cross-validation had a ` +
        "threshold that was set without it, which is the fairer estimate.",
    );
  }
  notes.push(
    "A threshold that is picked by eye tends to do worse on new parts than it does here. " +
      "To hold a rate, give the command a miss rate or a false-reject rate instead.",
  );
  return notes.join(" ");
}

/** The bars of good and of defective images, or of all images where there are no labels. */
function binCounts(scores, [low, high]) {
  const series = [new Array(BINS).fill(0), new Array(BINS).fill(0)];
  scores.odds.forEach((odds, index) => {
    const bin = Math.floor(((toAxis(odds) - low) / (high - low)) * BINS);
    if (!scores.alwaysRejected[index]) series[scores.defective?.[index] ?? 0][bin] += 1;
  });
  return series;
}

function drawHistogram(scores, range, cut) {
  const chart = byId("histogram");
  const [upper, lower] = binCounts(scores, range);
  const rise = 80;
  const axis = rise + 4;
  const floor = lower.some(Boolean) ? axis + rise + 4 : axis;
  const span = chart.clientWidth - 2 * EDGE;
  const x = (odds) => EDGE + (span * (toAxis(odds) - range[0])) / (range[1] - range[0]);

  const bars = (counts, kind, isBelow) =>
    counts.map((count, bin) => {
      if (!count) return null;
      const height = Math.max(rise * Math.sqrt(count / Math.max(...counts)), 2);
      const place = { x: EDGE + (bin * span) / BINS, y: isBelow ? axis : axis - height };
      const title = svg("title", {}, counted(count, "image"));
      return svg("rect", { class: kind, ...place, width: span / BINS - 1, height }, title);
    });
  const ticks = [];
  for (const chance of TICKS) {
    const at = x(logit(chance));
    const hasRoom = ticks.every(([other]) => Math.abs(other - at) > 72);
    const text = chance.toFixed(8).replace(/0+$/, "");
    if (hasRoom && at > 4 * text.length && at < span - 4 * text.length) ticks.push([at, text]);
  }
  const names = [
    scores.defective && upper.some(Boolean) &&
      svg("text", { class: "good", x: EDGE + span, y: 16, "text-anchor": "end" }, "Labelled good"),
    lower.some(Boolean) &&
      svg("text", { class: "defective", x: EDGE, y: floor - 6 }, "Labelled defective"),
  ];
  chart.style.height = `${floor + 22}px`;
  chart.replaceChildren();
  fill(chart, {}, [
    svg("rect", { class: "rejected", x: x(cut), width: EDGE + span - x(cut), height: floor }),
    ...bars(upper, "good", false),
    ...bars(lower, "defective", true),
    svg("path", { class: "axis", d: `M${EDGE} ${axis}h${span}` }),
    ...ticks.map(([at]) => svg("path", { class: "axis", d: `M${at} ${floor}v5` })),
    ...ticks.map(([at, text]) => svg("text", { x: at, y: floor + 18, "text-anchor": "middle" }, text)),
    svg("path", { class: "cut", d: `M${x(cut)} 0V${floor}` }),
    ...names,
  ]);
}

function startSlider(scores) {
  const slider = byId("cut");
  const places = [scores.current, ...scores.odds].map(toAxis);
  const margin = 0.05; // lets the slider pass the outermost images
  const range = [
    places.reduce((a, b) => Math.min(a, b)) - margin,
    places.reduce((a, b) => Math.max(a, b)) + margin,
  ];
  let cut = scores.current;

  function show() {
    const text = thresholdText(scores, cut);
    drawHistogram(scores, range, cut);
    byId("outcome").replaceChildren(...outcomeCards(scores, rejectedAt(scores, cut), text));
    byId("command").textContent = `smallsight threshold ${scores.model} --at ${text} -o ${scores.model}`;
    byId("reset").disabled = cut === scores.current;
    slider.setAttribute("aria-valuetext", text);
  }

  function reset() {
    cut = scores.current;
    slider.value = toAxis(cut);
    show();
  }

  [slider.min, slider.max] = range;
  slider.oninput = () => {
    cut = fromAxis(slider.valueAsNumber);
    show();
  };
  byId("reset").onclick = reset;
  byId("threshold-notes").textContent = thresholdNotes(scores);
  addEventListener("resize", show);
  reset();
}

if (review.threshold) startSlider(review.threshold);
