// Only the rows that the reader has scrolled to are drawn, so a long run stays quick.
const BATCH = 50;
const FIELDS = "id question strategy answer label confidence accepted correct cells status key";
const WORDS = { true: "right", false: "wrong", null: "" };
const $ = (id) => document.getElementById(id);
const viewer = document.querySelector("dialog");
const columns = [...document.querySelectorAll(".answers th")].map((head) => head.textContent);

const names = FIELDS.split(" ");
const rows = JSON.parse($("rows").textContent).map((values) => {
  const row = Object.fromEntries(names.map((name, index) => [name, values[index]]));
  row.text = values.slice(0, 5).join("\n").toLowerCase();
  return row;
});
let shown = [];
let opened = 0;

// A tuned config has its own threshold.
$("level").hidden = rows.every((row) => row.accepted !== null || row.confidence === null);
$("wrong").disabled = rows.every((row) => row.correct === null);

function isDoubtful(row, level) {
  if (row.status !== "answered") return true;
  return row.accepted === null ? row.confidence < level : !row.accepted;
}

function verdict(row) {
  const parts = row.status === "failed" ? [row.status] : [WORDS[row.correct], row.cells];
  if (["incomplete", "unfinished"].includes(row.status)) parts.push(row.status);
  return parts.filter(Boolean).join(", ");
}

function element(name, className, ...content) {
  const made = Object.assign(document.createElement(name), { className });
  made.append(...content);
  return made;
}

function line(row, index) {
  const link = Object.assign(element("a", "", row.id), { href: `pages/${row.key}.html` });
  const confidence = row.confidence === null ? "" : `${Math.round(100 * row.confidence)}%`;
  const cells = { ...row, id: link, confidence, verdict: verdict(row) };
  const made = element("tr", WORDS[row.correct]);
  made.classList.toggle("doubtful", isDoubtful(row, $("below").value / 100));
  made.append(...columns.map((name) => element("td", `is-${name}`, element("div", "", cells[name]))));
  made.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey || String(getSelection())) return;
    event.preventDefault();
    view(index);
  });
  return made;
}

function drawMore() {
  const from = $("list").children.length;
  $("list").append(...shown.slice(from, from + BATCH).map((row, i) => line(row, from + i)));
  $("more").hidden = from + BATCH >= shown.length;
}

function filter() {
  const [wrong, doubtful] = [$("wrong").checked, $("doubtful").checked];
  const [strategy, level] = [$("strategy").value, $("below").value / 100];
  const wanted = $("search").value.trim().toLowerCase();
  shown = rows.filter(
    (row) =>
      (!wrong || row.correct === false) &&
      (!doubtful || isDoubtful(row, level)) &&
      (!strategy || row.strategy === strategy) &&
      row.text.includes(wanted),
  );
  $("count").value = `${shown.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
  $("list").replaceChildren();
  drawMore();
}

function view(index) {
  const row = shown[(opened = index)];
  const facts = [row.id, row.strategy, verdict(row), row.label && `label: ${row.label}`];
  $("about").textContent = facts.filter(Boolean).join(" · ");
  $("previous").disabled = index === 0;
  $("next").disabled = index === shown.length - 1;
  // A new frame, since a new `src` would add to the browser's history.
  const frame = viewer.querySelector("iframe");
  frame.replaceWith(Object.assign(frame.cloneNode(), { src: `pages/${row.key}.html` }));
  if (!viewer.open) viewer.showModal();
}

document.forms[0].addEventListener("input", filter);
document.forms[0].addEventListener("submit", (event) => event.preventDefault());
addEventListener("pageshow", filter); // by then, a reload has restored the form
$("more").addEventListener("click", drawMore);
new IntersectionObserver(([seen]) => seen.isIntersecting && drawMore(), {
  rootMargin: "600px",
}).observe($("more"));
$("previous").addEventListener("click", () => view(opened - 1));
$("next").addEventListener("click", () => view(opened + 1));
$("close").addEventListener("click", () => viewer.close());
viewer.addEventListener("click", (event) => event.target === viewer && viewer.close());
