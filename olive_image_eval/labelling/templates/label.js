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
const labels = images.map((image) => withStorage((storage) => storage.getItem(storageKey(image))) ?? "");
let at = Math.max(0, labels.indexOf(""));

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
  button.addEventListener("click", () => answer(cell));
  return button;
}

function showPicture() {
  const jpeg = part("pictures")?.children[at]?.value;
  const isComing = jpeg === undefined && document.readyState === "loading";
  part("picture").style.visibility = isComing ? "hidden" : "";
  if (isComing) return setTimeout(showPicture, 50);
  [part("picture").hidden, part("unpictured").hidden] = [!jpeg, !!jpeg];
  if (jpeg) part("picture").src = `data:image/jpeg;base64,${jpeg}`;
  else part("which").open = true;
}

function show() {
  const answered = labels.filter(Boolean).length;
  Object.assign(part("bar"), { max: Math.max(1, images.length), value: answered });
  part("progress").textContent = `${answered.toLocaleString("en")} of ${images.length.toLocaleString("en")} answered`;
  part("done").hidden = answered < images.length;
  part("question").hidden = !images.length;
  const image = images[at];
  if (!image) return;
  part("place").textContent = `Image ${(at + 1).toLocaleString("en")}`;
  part("name").textContent = image.name;
  showPicture();
  const focused = [...part("choices").children].indexOf(document.activeElement);
  part("choices").replaceChildren(...choicesOf(image).map(choiceButton));
  if (focused >= 0) part("choices").firstChild.focus({ preventScroll: true });
}

function move(step) {
  at = Math.max(0, Math.min(images.length - 1, at + step));
  show();
}

function answer(cell) {
  if (!images.length) return;
  labels[at] = cell;
  const key = storageKey(images[at]);
  withStorage((storage) => (cell ? storage.setItem(key, cell) : storage.removeItem(key)));
  const unanswered = [labels.indexOf("", at), labels.indexOf("")].find((place) => place >= 0);
  at = unanswered ?? at;
  show();
}

function save() {
  const rows = images.map(({ cells: [id, , ...rest] }, place) => [id, labels[place], ...rest]);
  const lines = [columns, ...rows].map((row) => `${row.map((cell) => `"${cell.replaceAll('"', '""')}"`).join()}\n`);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  link.download = file;
  link.click();
}

const actions = { save, back: () => move(-1), next: () => move(1), clear: () => answer("") };
for (const [id, action] of Object.entries(actions)) part(id).addEventListener("click", action);

const keys = { S: save, ARROWLEFT: actions.back, ARROWRIGHT: actions.next, BACKSPACE: actions.clear };
document.addEventListener("keydown", (event) => {
  const key = event.key.toUpperCase();
  // A key that is held down would answer images that nobody has seen.
  if (event.ctrlKey || event.metaKey || event.altKey || (event.repeat && !key.startsWith("ARROW"))) return;
  const choice = images[at] && choicesOf(images[at]).find((each) => each.key === key);
  if (choice) answer(choice.cell);
  else keys[key]?.();
});
show();
