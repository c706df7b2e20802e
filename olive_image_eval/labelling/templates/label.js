// Shows one image at a time, so that the page is as quick with thousands of them as with ten.
const { columns, file, neither, cannotTell, images } = JSON.parse(document.getElementById("data").textContent);
const part = (id) => document.getElementById(id);

// An answer is kept under the image's content and the answers shown: "neither" says nothing of another run's answers.
const storageKey = ({ cells: [, , answers, hash] }) => `olive-image-eval ${hash} ${answers}`;
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    part("forgetful").hidden = false;
  }
}
// The storage is the truth, since another tab may have changed it. Only answers that it refused are kept here.
const unstored = new Map();
const readLabels = () =>
  images.map((image) => unstored.get(image) ?? (withStorage((storage) => storage.getItem(storageKey(image))) || image.judged));
let labels = readLabels();
let at = Math.max(0, labels.indexOf(""));
// The places that were left by an answer or by Next. Back returns along them, since an answer may jump far ahead.
const trail = [];

// A new picture takes no answer for as long as a double tap can last, so the second tap cannot label it unseen.
const LOOK_MS = 500;
let isSeen = false;
let timer;

function choicesOf({ answers }) {
  return [
    ...answers.map((answer, place) => ({ ...answer, key: place < 9 ? `${place + 1}` : "" })),
    { text: answers.length > 2 ? "None of these" : "Neither", cell: neither, key: "N" },
    { text: "Cannot tell", cell: cannotTell, key: "C" },
  ];
}

function choiceButton({ text, cell, key }) {
  const [button, hint, name] = ["button", "kbd", "bdi"].map((tag) => document.createElement(tag));
  [hint.textContent, name.textContent] = [key, text];
  button.append(hint, name);
  button.classList.toggle("other", cell === neither || cell === cannotTell);
  button.setAttribute("aria-pressed", labels[at] === cell);
  button.setAttribute("aria-disabled", !isSeen);
  button.addEventListener("click", () => isSeen && answer(cell));
  return button;
}

function setSeen(seen) {
  isSeen = seen;
  for (const button of part("choices").children) button.setAttribute("aria-disabled", !seen);
}

function showPicture() {
  clearTimeout(timer);
  setSeen(false);
  const jpeg = part("pictures")?.children[at]?.value;
  const isComing = jpeg === undefined && document.readyState === "loading";
  part("picture").style.visibility = isComing ? "hidden" : "";
  timer = isComing ? setTimeout(showPicture, 50) : setTimeout(setSeen, LOOK_MS, true);
  if (isComing) return;
  [part("picture").hidden, part("unpictured").hidden] = [!jpeg, !!jpeg];
  if (jpeg) part("picture").src = `data:image/jpeg;base64,${jpeg}`;
  else part("which").open = true;
}

const counted = (count) => count.toLocaleString("en");
const hasNews = () => labels.some((label, place) => label !== images[place].judged);

function show() {
  const answered = labels.filter(Boolean).length;
  const isFinished = answered === images.length && !hasNews();
  Object.assign(part("bar"), { max: Math.max(1, images.length), value: answered });
  part("progress").textContent = `${counted(answered)} of ${counted(images.length)} answered`;
  part("done").hidden = answered < images.length || isFinished;
  part("finished").hidden = !isFinished;
  part("saved").hidden = true;
  for (const id of ["save", "next-step"]) part(id).hidden = isFinished;
  for (const id of ["question", "undecided", "bar", "progress"]) part(id).hidden = !images.length;
  const image = images[at];
  if (!image) return;
  part("place").textContent = `Image ${counted(at + 1)}`;
  part("name").textContent = image.name;
  const focused = [...part("choices").children].indexOf(document.activeElement);
  part("choices").replaceChildren(...choicesOf(image).map(choiceButton));
  if (focused >= 0) part("choices").firstChild.focus({ preventScroll: true });
}

function goTo(place) {
  if (images[place] && place !== at) {
    at = place;
    showPicture();
  }
  show();
}

function goOn(place) {
  if (images[place] && place !== at) trail.push(at);
  goTo(place);
}

function answer(cell) {
  if (!images.length) return;
  const [image, key] = [images[at], storageKey(images[at])];
  unstored.set(image, cell || image.judged);
  withStorage((storage) => {
    if (cell) storage.setItem(key, cell);
    else storage.removeItem(key);
    unstored.delete(image);
  });
  labels = readLabels();
  const unanswered = [labels.indexOf("", at), labels.indexOf("")].find((place) => place >= 0);
  // After the last answer the picture stays, but the notice above it moves the buttons under a second tap.
  if (cell && unanswered === undefined) showPicture();
  goOn(cell ? (unanswered ?? at) : at);
}

function save() {
  labels = readLabels();
  show();
  part("saved").hidden = false;
  if (!hasNews()) {
    part("saved").textContent = "There is no new answer to save yet.";
    return;
  }
  const rows = images.map(({ cells: [id, , ...rest] }, place) => [id, labels[place], ...rest]);
  const lines = [columns, ...rows].map((row) => `${row.map((cell) => `"${cell.replaceAll('"', '""')}"`).join()}\n`);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  link.download = file;
  link.click();
  part("done").hidden = true;
  part("saved").textContent =
    `Your browser is downloading ${file}, with ${part("progress").textContent}. ` +
    "Move it into the folder of this page under that name, and run the command below.";
}

const actions = { save, back: () => goTo(trail.pop() ?? at - 1), next: () => goOn(at + 1), clear: () => answer("") };
for (const [id, action] of Object.entries(actions)) part(id).addEventListener("click", action);

const keys = { S: save, ARROWLEFT: actions.back, ARROWRIGHT: actions.next, BACKSPACE: actions.clear };
document.addEventListener("keydown", (event) => {
  const key = event.key.toUpperCase();
  // A key that is held down would answer images that nobody has seen. Enter would do so by pressing the focused button.
  if (event.repeat && key === "ENTER") event.preventDefault();
  if (event.ctrlKey || event.metaKey || event.altKey || (event.repeat && !key.startsWith("ARROW"))) return;
  const choice = images[at] && choicesOf(images[at]).find((each) => each.key === key);
  if (!choice) keys[key]?.();
  else if (isSeen) answer(choice.cell);
});
window.addEventListener("storage", () => {
  labels = readLabels();
  show();
});
if (images.length) showPicture();
show();
