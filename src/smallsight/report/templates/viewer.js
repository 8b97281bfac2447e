// The enlarged view of one image, and labelling by mouse and keyboard.

const viewer = byId("viewer");
const LAYER_KEYS = new Map([["h", "heat"], ["b", "boxes"], ["m", "outline"]]);
let viewed = 0; // a place in the list of images

const withinList = (place) => Math.min(Math.max(place, 0), listed.length - 1);

function view(place) {
  viewed = withinList(place);
  byId("new-name-fault").textContent = "";
  if (!viewer.open) viewer.showModal();
  drawViewer();
  viewer.focus();
}

function drawViewer() {
  const image = listed[viewed];
  byId("viewer-name").textContent = printable(image.name);
  byId("viewer-place").textContent = `${number(viewed + 1)} of ${number(listed.length)}`;
  byId("stage").replaceChildren(stage(image));
  byId("viewer-facts").replaceChildren(...facts(image).map((fact) => html("p", {}, ...fact)));
  byId("details").replaceChildren(...details(image));
  byId("choices").replaceChildren(...choices(image));
  byId("labelling").hidden = !image.path;
  byId("undo").hidden = !given.has(image.index);
  for (const layer of LAYER_KEYS.values()) byId(`layer-${layer}`).parentNode.hidden = !image[layer];
  sizeBoxNames();
}

function stage(image) {
  const [width, height] = image.size;
  const isOn = (layer) => image[layer] && byId(`layer-${layer}`).checked;
  const heat = { class: "heat", href: image.heat, width, height, preserveAspectRatio: "none" };
  return picture(
    image,
    image.large ?? image.thumbnail,
    isOn("heat") && svg("image", { ...heat, filter: "url(#heat-colours)" }),
    review.region && regionShape(width, height),
    isOn("outline") && svg("path", { class: "outline", d: image.outline }),
    ...(isOn("boxes") ? [...boxShapes(image), ...boxNames(image)] : []),
  );
}

function regionShape(width, height) {
  const [left, top, right, bottom] = review.region;
  const place = { x: left * width, y: top * height };
  const size = { width: (right - left) * width, height: (bottom - top) * height };
  return svg("rect", { class: "region", ...place, ...size });
}

/** Each box's kind, above it or else just inside it, and running towards the image's middle. */
function boxNames(image) {
  return image.boxes.map(([kind, left, top, width]) => {
    const isRight = left + width / 2 > image.size[0] / 2;
    const dy = top > image.size[1] / 12 ? "-0.35em" : "1.1em";
    const place = { x: isRight ? left + width : left, y: top, dy };
    return svg("text", { ...place, "text-anchor": isRight ? "end" : "start" }, kind);
  });
}

/** Text in the picture is measured in the image's pixels, which may be of any size on screen. */
function sizeBoxNames() {
  const drawing = byId("stage").firstChild;
  if (viewer.open) drawing.style.fontSize = `${15 / drawing.getScreenCTM().a}px`;
}

function facts(image) {
  const bold = (text) => html("b", {}, text);
  const mine = given.get(image.index);
  const rows = [
    ["Answer: ", bold(image.answer), !image.reason && ` (${percent(image.confidence)})`],
    image.reason && [`Why: ${image.reason}.`],
    hasNormal && ["Chance of a defect: ", bold(percent(sigmoid(image.odds)))],
    review.isLabelled && [
      "Label: ",
      bold(image.label),
      image.error && html("span", { class: "lost" }, ` (${image.error})`),
    ],
    mine !== undefined && ["Your label: ", html("b", { class: "mine" }, mine)],
  ];
  return rows.filter(Boolean);
}

function details(image) {
  const note = (text) => html("p", { class: "hint" }, text);
  const figure = (src, alt, ...text) =>
    html("figure", {}, html("img", { src, alt }), html("figcaption", { class: "hint" }, ...text));
  const [low, high, src] = review.fractalScale;
  const scale = html("div", {}, `${low} `, html("img", { class: "scale", src, alt: "" }), ` ${high}`);
  const legend = "Local fractal dimension. Flat areas are white, edges blue and fine texture red.";
  const parts = [
    !image.thumbnail && note("The file could not be read again when this report was made."),
    image.thumbnail && !image.large && note("This report holds only a thumbnail of this image."),
    review.region && note("The model looks only inside the dashed line."),
    image.closeUp && figure(image.closeUp, "The evidence", "The evidence, closer up"),
    image.fractal && figure(image.fractal, "Its fractal map", scale, legend),
  ];
  return parts.filter(Boolean);
}

function choices(image) {
  return classNames().map((name, index) => {
    const attributes = { type: "button", "aria-pressed": name === labelOf(image) };
    const key = index < 9 && html("kbd", {}, `${index + 1}`);
    const button = html("button", attributes, key, " ", name);
    button.onclick = () => labelAndGoOn(viewed, name);
    return button;
  });
}

/** Move to an image, in the enlarged view if that is open and otherwise in the gallery. */
function goTo(place) {
  if (viewer.open) view(place);
  else tileAt(withinList(place)).focus();
}

function labelAndGoOn(place, label) {
  setLabels([[listed[place], label]]);
  goTo(place + 1);
}

/** What a key does to the image at this place, or undefined. */
function actionOf(key, place) {
  const { answer } = listed[place];
  const name = /^[1-9]$/.test(key) ? classNames()[key - 1] : undefined;
  const columns = getComputedStyle(byId("tiles")).gridTemplateColumns.split(" ").length;
  const row = viewer.open ? undefined : columns;
  const step = { arrowleft: -1, arrowright: 1, arrowup: -row, arrowdown: row }[key];
  if (step) return () => goTo(place + step);
  if (name !== undefined) return () => labelAndGoOn(place, name);
  if (key === "a" && answer !== UNKNOWN) return () => labelAndGoOn(place, answer);
  if (key === "delete" || key === "backspace") return () => setLabels([[listed[place], null]]);
  if (viewer.open && key === "n") return () => byId("new-name").focus();
  if (viewer.open && LAYER_KEYS.has(key)) return () => byId(`layer-${LAYER_KEYS.get(key)}`).click();
}

addEventListener("keydown", (event) => {
  const isForBrowser = event.ctrlKey || event.metaKey || event.altKey;
  const place = viewer.open ? viewed : event.target.dataset?.place;
  if (isForBrowser || event.target === byId("new-name") || place === undefined) return;
  const action = actionOf(event.key.toLowerCase(), Number(place));
  if (!action) return;
  event.preventDefault();
  action();
});

byId("tiles").onclick = (event) => {
  const clicked = event.target.closest(".tile");
  if (clicked) view(Number(clicked.dataset.place));
};
byId("new-class").onsubmit = (event) => {
  event.preventDefault();
  try {
    labelAndGoOn(viewed, classNamed(byId("new-name").value));
    byId("new-name").value = "";
  } catch (fault) {
    byId("new-name-fault").textContent = fault.message;
  }
};
byId("previous").onclick = () => view(viewed - 1);
byId("next").onclick = () => view(viewed + 1);
byId("close").onclick = () => viewer.close();
byId("undo").onclick = () => setLabels([[listed[viewed], null]]);
byId("layers").onchange = drawViewer;
viewer.onclose = () => viewed < listed.length && tileAt(viewed).focus();
addEventListener("labels", () => viewer.open && drawViewer());
addEventListener("resize", sizeBoxNames);
