// The labels that the reader gives: keeping them in the browser, and saving them as a table.

const STORE_KEY = `smallsight-labels-${review.id}`;
review.images.forEach((image, index) => (image.index = index));

/** From an image's index to the label that the reader gave it. */
let given = new Map();
let isStored = true;

function loadLabels() {
  try {
    given = new Map(JSON.parse(localStorage.getItem(STORE_KEY)));
  } catch {
    isStored = false;
  }
}

/** Give each image a label, or take its label back where that is null. */
function setLabels(pairs) {
  for (const [image, label] of pairs) {
    if (label === null) given.delete(image.index);
    else if (image.path) given.set(image.index, label);
  }
  try {
    localStorage.setItem(STORE_KEY, JSON.stringify([...given]));
  } catch {
    isStored = false;
  }
  dispatchEvent(new Event("labels"));
}

const labelOf = (image) => given.get(image.index) ?? image.label;

// Classes are never removed while the page is open, so that each keeps its number key.
const offered = new Set(review.classes);

function classNames() {
  for (const label of given.values()) offered.add(label);
  return [...offered];
}

/** The class that a typed name means, since "Good" is a slip for "good". It throws for no name. */
function classNamed(typed) {
  const name = typed.normalize("NFC").replace(/\s+/g, " ").trim();
  const meaning = (text) =>
    text.length === 1 ? text : text.normalize("NFKC").toLowerCase().replace(/\.+$|\.0$/, "");
  const names = classNames();
  const known = names.includes(name) ? name : names.find((each) => meaning(each) === meaning(name));
  if (known !== undefined) return known;
  if (!name) throw new Error("Type the name of the class.");
  if (name.toLowerCase() === UNKNOWN) throw new Error(`'${name}' is the model's word for no class.`);
  const isBlank = new RegExp(`^(${review.notNames.pattern})$`, "i").test(name);
  if (isBlank || review.notNames.words.includes(name)) {
    throw new Error(`A table takes '${name}' for an empty cell. Choose another name.`);
  }
  return name;
}

/** A cell of a CSV file. Text that a spreadsheet would run gets a leading apostrophe. */
function csvCell(text) {
  const isFormula = /^(\s*[=+\-@]|[\t\r])/.test(text) && !/^[+-]?\d+(\.\d+)?$/.test(text);
  const safe = isFormula ? `'${text}` : text;
  return /[,;|"\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

function labelTable() {
  const hasGroups = review.images.some((image) => image.group);
  const rows = [["path", "label", "previous_label", "answer", "confidence", "group"]];
  for (const [index, label] of given) {
    const { path, label: previous, answer, confidence, group } = review.images[index];
    const safePath = /^[\s=+\-@']/.test(path) ? `./${path}` : path;
    rows.push([safePath, label, previous ?? "", answer, confidence.toFixed(4), group ?? ""]);
  }
  const line = (row) => (hasGroups ? row : row.slice(0, -1)).map(csvCell).join(",") + "\n";
  return "\ufeff" + rows.map(line).join(""); // the mark tells Excel that this is UTF-8
}

function saveLabels() {
  const href = URL.createObjectURL(new Blob([labelTable()], { type: "text/csv" }));
  html("a", { href, download: "labels.csv" }).click();
}

function showLabelCount() {
  const changed = [...given].filter(([index, label]) => label !== review.images[index].label);
  let text = `You have labelled ${counted(given.size, "image")}`;
  if (review.isLabelled) text += `, and changed ${number(changed.length)}`;
  if (!isStored) text += ". This browser cannot keep them, so save them before you leave";
  byId("saved").textContent = `${text}.`;
  byId("save").disabled = given.size === 0;
}

loadLabels();
showLabelCount();
addEventListener("labels", showLabelCount);
addEventListener("storage", (event) => {
  if (event.key !== STORE_KEY) return;
  loadLabels(); // the same report is open in another tab
  dispatchEvent(new Event("labels"));
});
byId("save").onclick = saveLabels;
// Images that were given as arrays have no file for a table to name.
const samplePath = review.images.find((image) => image.path)?.path;
byId("saving").hidden = byId("next-step").hidden = !samplePath;
byId("sample-path").textContent = printable(samplePath ?? "");
