// The gallery: sorting, filtering, and drawing one page of thumbnails at a time.

const PAGE_SIZE = 60;
const TINY_SIDE = 64; // smaller images are drawn as sharp pixels, since smoothing leaves a blur
const hasNormal = review.normal !== null;
const scoreOf = (image) => (hasNormal ? image.odds : image.confidence);
const scoreName = hasNormal ? "Chance of a defect" : "Confidence";

// Each is a value, its title, whether this report offers it, and its function.
const SORTS = [
  ["doubt", "Likeliest wrong label", review.isLabelled, (a, b) => b.doubt - a.doubt],
  ["high", `${scoreName}, high first`, true, (a, b) => scoreOf(b) - scoreOf(a)],
  ["low", `${scoreName}, low first`, true, (a, b) => scoreOf(a) - scoreOf(b)],
  ["name", "File name", true, (a, b) => collator.compare(a.name, b.name)],
];
const hasLine = review.isLabelled && hasNormal;
const FILTERS = [
  ["all", "All images", true, () => true],
  ["errors", "Errors", review.isLabelled, (image) => image.error],
  ["escapes", "Escapes", hasLine, (image) => image.error === "escape"],
  ["false-rejects", "False rejects", hasLine, (image) => image.error === "false reject"],
  ["wrong-kind", "Wrong kind of defect", hasLine, (image) => image.error === "wrong class"],
  ["rejected", "Rejected", hasNormal, (image) => image.answer !== review.normal],
  ["mine", "Labelled by me", true, (image) => given.has(image.index)],
  ["open", "Not yet labelled by me", true, (image) => !given.has(image.index)],
];
const collator = new Intl.Collator("en", { numeric: true });

/** The images that pass the filters, in order. Labelling one does not move it. */
let listed = [];
let pageIndex = 0;

function offer(id, choices) {
  const options = choices.filter(([, , isOffered]) => isOffered);
  byId(id).append(...options.map(([value, title]) => html("option", { value }, title)));
}

function offerClasses(id, names) {
  const options = [...new Set(names)].sort(collator.compare).map((name) => [name, name, true]);
  offer(id, [["", "Any class", true], ...options]);
}

function chosen(id, choices) {
  return choices.find(([value]) => value === byId(id).value)[3];
}

function applyFilters() {
  const label = byId("labelled").value;
  const answer = byId("answered").value;
  listed = review.images
    .filter(chosen("show", FILTERS))
    .filter((image) => (!label || image.label === label) && (!answer || image.answer === answer))
    .sort(chosen("sort", SORTS));
  showPage(0);
}

const onPage = () => listed.slice(pageIndex * PAGE_SIZE, (pageIndex + 1) * PAGE_SIZE);

function showPage(wanted) {
  const pages = Math.max(Math.ceil(listed.length / PAGE_SIZE), 1);
  pageIndex = Math.min(Math.max(wanted, 0), pages - 1);
  byId("tiles").replaceChildren(...onPage().map(tile));
  Object.assign(byId("page"), { value: pageIndex + 1, max: pages });
  byId("page-count").textContent = `of ${number(pages)}`;
  byId("previous-page").disabled = pageIndex === 0;
  byId("next-page").disabled = pageIndex === pages - 1;
  byId("pages").hidden = pages === 1;
  byId("shown").textContent = describeShown();
}

function describeShown() {
  const first = pageIndex * PAGE_SIZE + 1;
  const range = `${number(first)} to ${number(first + onPage().length - 1)}`;
  const sentences = [listed.length ? `Showing ${range} of ${number(listed.length)}.` : "There are none."];
  const held = review.images.length;
  if (held < review.total) {
    const errors = review.images.filter((image) => image.error).length;
    const ofErrors = `, with ${number(errors)} of the ${counted(review.errors, "error")}`;
    sentences.push(
      `The gallery holds only the ${number(held)} of ${number(review.total)} images that are ` +
        `most worth a look${review.isLabelled ? ofErrors : ""}.`,
    );
  }
  const large = review.images.filter((image) => image.large).length;
  if (large < held) {
    sentences.push(`To keep this file small, only ${number(large)} have a larger picture.`);
  }
  return sentences.join(" ");
}

/** An image as SVG in its own pixels, so that boxes and masks can be drawn over it. */
function picture(image, href, ...overlays) {
  const [width, height] = image.size;
  const photo = href && svg("image", { href, width, height, preserveAspectRatio: "none" });
  const kind = Math.max(width, height) <= TINY_SIDE ? "tiny" : "";
  return svg("svg", { class: kind, viewBox: `0 0 ${width} ${height}` }, photo, ...overlays);
}

function boxShapes(image) {
  return (image.boxes ?? []).map(([, x, y, width, height]) =>
    svg("rect", { class: "box", x, y, width, height }),
  );
}

function tile(image, offset) {
  const button = html(
    "button",
    { class: "tile", type: "button", title: image.name },
    picture(image, image.thumbnail, ...boxShapes(image)),
    caption(image),
  );
  button.dataset.place = pageIndex * PAGE_SIZE + offset;
  return button;
}

function caption(image) {
  const mine = given.get(image.index);
  const score = percent(hasNormal ? sigmoid(image.odds) : image.confidence);
  const isFlagged = review.isLabelled ? image.error : hasNormal && image.answer !== review.normal;
  return html(
    "span",
    { class: "caption" },
    html("span", { class: isFlagged ? "answer lost" : "answer" }, `Answer: ${image.answer}`),
    mine !== undefined && html("span", { class: "mine" }, `✓ Label: ${mine}`),
    mine === undefined && review.isLabelled && html("span", {}, `Label: ${image.label}`),
    html("small", {}, hasNormal ? `${score} defect` : `${score} sure`),
    html("small", { class: "name" }, image.name),
  );
}

/** Turn to the page of the image at this place in the list, and return its tile. */
function tileAt(place) {
  const page = Math.floor(place / PAGE_SIZE);
  if (page !== pageIndex) showPage(page);
  return byId("tiles").children[place % PAGE_SIZE];
}

function turnPage(wanted) {
  showPage(wanted);
  byId("review").scrollIntoView();
}

offer("sort", SORTS);
offer("show", FILTERS);
offerClasses("labelled", review.images.map((image) => image.label).filter(Boolean));
offerClasses("answered", review.images.map((image) => image.answer));
if (!review.isLabelled && !hasNormal) byId("sort").value = "low";
for (const id of ["sort", "show", "labelled", "answered"]) byId(id).onchange = applyFilters;
byId("previous-page").onclick = () => turnPage(pageIndex - 1);
byId("next-page").onclick = () => turnPage(pageIndex + 1);
byId("page").onchange = (event) => turnPage((parseInt(event.target.value) || 1) - 1);
byId("accept-page").onclick = () => {
  const open = onPage().filter((image) => !given.has(image.index) && image.answer !== UNKNOWN);
  setLabels(open.map((image) => [image, image.answer]));
};
addEventListener("labels", () => {
  const captions = byId("tiles").querySelectorAll(".caption");
  onPage().forEach((image, offset) => captions[offset].replaceWith(caption(image)));
});
applyFilters();
