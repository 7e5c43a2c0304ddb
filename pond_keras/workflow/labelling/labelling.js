"use strict";

const $ = (id) => document.getElementById(id);
const { key, filename, header, rows, classes } = JSON.parse($("data").textContent);
const cards = [...document.querySelectorAll(".stretch")];
const KEYS = "1234567890qwertyuiopadfghjklzxcvbm"; // Without N and S.
const SKIPPED = "";
const NO_LABEL = ["nan", "na", "n/a", "#n/a"]; // The reader takes these for an empty cell.

// An answer is null until it is given. `unsaved` is whether the last CSV lacks any.
let state = { answers: rows.map(() => null), at: 0, unsaved: false };

function restore() {
  try {
    state = JSON.parse(localStorage.getItem(key)) ?? state;
  } catch {
    $("forgetful").hidden = false;
  }
  draw();
}

function update(changes) {
  state = { ...state, ...changes };
  try {
    localStorage.setItem(key, JSON.stringify(state));
  } catch {
    $("forgetful").hidden = false;
  }
  draw();
}

function choices() {
  return [...new Set([...classes, ...state.answers.filter(Boolean)])];
}

function answer(label) {
  const answers = state.answers.with(state.at, label);
  const open = [answers.indexOf(null, state.at), answers.indexOf(null), state.at];
  update({ answers, at: open.find((at) => at >= 0), unsaved: true });
}

function move(by) {
  update({ at: Math.min(Math.max(state.at + by, 0), rows.length - 1) });
}

function accept() {
  const guess = classes[cards[state.at].dataset.guess];
  if (guess === undefined) $("name").focus();
  else answer(guess);
}

function save() {
  // As in the other cells, an apostrophe keeps a spreadsheet from running a name as a formula.
  const cell = (label) => `"${label.replace(/^(?=\s*[=+@-])/, "'").replaceAll('"', '""')}"`;
  const lines = rows.map((row, i) => row + (state.answers[i] ? cell(state.answers[i]) : ""));
  // Excel needs the byte order mark to know that this is UTF-8.
  const file = new Blob(["\ufeff", [header, ...lines, ""].join("\r\n")], { type: "text/csv" });
  const link = { href: URL.createObjectURL(file), download: filename };
  Object.assign(document.createElement("a"), link).click();
  update({ unsaved: false });
}

function showExample(position) {
  const example = $(`example-${position}`) ?? $("example-none");
  cards[state.at].querySelector(".example").replaceChildren(example.content.cloneNode(true));
}

function button(template, position, onclick) {
  const made = $(template).content.firstElementChild.cloneNode(true);
  made.onclick = onclick;
  const colour = $(`swatch-${position}`);
  if (colour) made.querySelector("i").replaceWith(colour.content.cloneNode(true));
  return made;
}

function draw() {
  const { answers, at, unsaved } = state;
  const names = choices();
  const usual = () => showExample(answers[at] ? names.indexOf(answers[at]) : cards[at].dataset.nearest);
  cards.forEach((card, i) => (card.hidden = i !== at));
  usual();

  $("choices").replaceChildren(
    ...names.map((name, i) => {
      const choice = button("choice", i, () => answer(name));
      choice.querySelector("kbd").textContent = KEYS[i]?.toUpperCase() ?? "";
      choice.querySelector("span").textContent = name;
      choice.setAttribute("aria-pressed", name === answers[at]);
      choice.onmouseenter = choice.onfocus = () => showExample(i);
      choice.onmouseleave = choice.onblur = usual;
      return choice;
    }),
  );
  $("steps").replaceChildren(
    ...answers.map((label, i) => {
      const step = button("step", names.indexOf(label), () => update({ at: i }));
      step.querySelector("span").textContent = i + 1;
      step.className = label === null ? "open" : label === SKIPPED ? "skipped" : "";
      step.title = label === null ? "No answer yet" : label || "Skipped";
      step.setAttribute("aria-current", i === at);
      return step;
    }),
  );
  $("skip").setAttribute("aria-pressed", answers[at] === SKIPPED);

  const labelled = answers.filter(Boolean).length;
  const skipped = answers.filter((label) => label === SKIPPED).length;
  const finished = !answers.includes(null);
  $("save").disabled = !labelled;
  $("save").classList.toggle("due", finished && unsaved);
  $("progress").textContent = [
    `${labelled} of ${rows.length} labelled${skipped ? `, ${skipped} skipped` : ""}.`,
    labelled && !unsaved ? "Saved." : labelled && finished ? "Now save them." : "",
  ].join(" ");
}

$("new").onsubmit = (event) => {
  event.preventDefault();
  const typed = $("name").value.trim().replace(/\s+/g, " ");
  const plain = (name) => (name.length > 1 ? name.toLowerCase() : name); // "a" is not "A".
  if (NO_LABEL.includes(plain(typed))) {
    $("name").setCustomValidity(`“${typed}” means no label. Choose another name, or skip.`);
    return $("name").reportValidity();
  }
  $("new").reset();
  $("name").blur();
  if (typed) answer(choices().find((name) => plain(name) === plain(typed)) ?? typed);
};
$("name").oninput = () => $("name").setCustomValidity("");
$("accept").onclick = accept;
$("skip").onclick = () => answer(SKIPPED);
$("save").onclick = save;

const ACTIONS = {
  enter: accept,
  n: () => $("name").focus(),
  s: () => answer(SKIPPED),
  backspace: () => answer(null),
  arrowleft: () => move(-1),
  arrowright: () => move(1),
};

document.onkeydown = (event) => {
  const pressed = event.key.toLowerCase();
  let action = ACTIONS[pressed];
  if (event.ctrlKey || event.metaKey || event.altKey) {
    action = pressed === "s" && !event.altKey && (() => $("save").click());
  } else if (event.target === $("name")) {
    action = pressed === "escape" && (() => $("name").blur());
  } else if (pressed === "enter" && event.target.matches("button")) {
    return; // Someone who tabbed to a button means to press it.
  } else if (!action) {
    const name = choices()[[...KEYS].indexOf(pressed)];
    action = name !== undefined && (() => answer(name));
  }
  if (!action) return;
  event.preventDefault();
  // A key that is held down would answer stretches that nobody has seen.
  if (!event.repeat || pressed.startsWith("arrow")) action();
};

// A click leaves no focus behind, so that Enter goes on accepting the guess.
document.onmousedown = (event) => event.target.closest("button") && event.preventDefault();
window.onstorage = restore; // Another tab has the same page open.
restore();
