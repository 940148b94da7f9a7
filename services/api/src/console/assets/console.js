// Keeps a page current. The server renders everything, and this only puts it in place.

const RETRY_MS = 2000;
const LOG_CHARACTERS = 1 << 20;

/** @param {string} html The server's own, in which users' text is escaped. */
function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

/**
 * Listens while the tab is seen, since a browser has only six connections to a server.
 * @param {() => string} address
 * @param {(source: EventSource, stop: () => void, reopen: () => void) => void} listen
 */
function follow(address, listen) {
  /** @type {EventSource | undefined} */
  let source;
  let retry = 0, stopped = false;
  const close = () => {
    clearTimeout(retry);
    source?.close();
  };
  const stop = () => {
    stopped = true;
    close();
  };
  const open = () => {
    close();
    if (document.hidden || stopped) return;
    source = new EventSource(address());
    source.addEventListener("error", () => {
      close();
      retry = setTimeout(open, RETRY_MS);
    });
    source.addEventListener("renew", open);
    listen(source, stop, open);
  };
  document.addEventListener("visibilitychange", open);
  open();
}

/** @param {Node} node */
const keyOf = (node) => node.nodeName + (node instanceof Element ? `#${node.id} ${node.getAttribute("href")}` : "");

/**
 * Changes the children that are there rather than replace them, so that focus, selection and scrolling stay.
 * @param {Node} old
 * @param {Node} fresh
 */
function mergeChildren(old, fresh) {
  const spare = Map.groupBy(old.childNodes, keyOf);
  const wanted = [...fresh.childNodes].map((node) => merge(spare.get(keyOf(node))?.shift(), node));
  for (const node of [...spare.values()].flat()) node.remove();
  let place = old.firstChild;
  for (const node of wanted) {
    if (node === place) place = node.nextSibling;
    else old.insertBefore(node, place);
  }
}

/**
 * @param {ChildNode | undefined} old
 * @param {ChildNode} fresh
 */
function merge(old, fresh) {
  if (!old) return fresh;
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (old.hasAttribute("data-pin")) {
    // What a person is deciding on is never swapped under them.
    const isStale = old.getAttribute("data-pin") !== fresh.getAttribute("data-pin");
    const failure = fresh.querySelector(".failure");
    old.querySelector(".failure")?.remove();
    if (failure) old.querySelector("fieldset")?.before(failure);
    old.querySelector(".stale")?.toggleAttribute("hidden", !isStale || failure !== null);
    old.querySelector("fieldset")?.toggleAttribute("disabled", isStale);
  } else if (!old.hasAttribute("data-own") && !old.isEqualNode(fresh)) {
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      const value = fresh.getAttribute(name);
      if (name === "open" || value === old.getAttribute(name)) continue;
      if (value === null) old.removeAttribute(name);
      else old.setAttribute(name, value);
    }
    mergeChildren(old, fresh);
  }
  return old;
}

const relative = new Intl.RelativeTimeFormat("en", { style: "short" });
/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];

/** @param {ParentNode} root */
function showAges(root) {
  for (const time of root.querySelectorAll("time.age")) {
    const seconds = (Date.parse(time.getAttribute("datetime") ?? "") - Date.now()) / 1000;
    const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? ["second", 1];
    time.textContent = relative.format(Math.trunc(seconds / size) || -0, unit);
  }
}

const title = document.title;

function showWaiting() {
  const waiting = document.getElementById("waiting")?.textContent;
  document.title = waiting ? `(${waiting}) ${title}` : title;
}

/**
 * @param {string} tone
 * @param {string} text
 */
function showConnection(tone, text) {
  const status = document.getElementById("connection");
  if (status && status.textContent !== text) Object.assign(status, { className: `count ${tone}`, textContent: text });
}

/** @param {HTMLElement} page */
function followPage(page) {
  follow(() => page.dataset.live ?? "", (source, _stop, reopen) => {
    /** @type {string[]} */
    let pieces = [];
    source.addEventListener("message", (event) => {
      /** @type {(string | number)[]} A number is a place in the message before. */
      const update = JSON.parse(event.data);
      pieces = update.map((piece) => typeof piece === "number" ? pieces[piece] : piece);
      const fresh = parse(pieces.join("")), focused = document.activeElement;
      showAges(fresh);
      mergeChildren(page, fresh);
      if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
      showConnection("good", "Live");
      showWaiting();
      followLog();
      // From now on the stream is about what is shown, whatever else arrives.
      const pinned = document.getElementById("main")?.dataset.pinnedTo;
      if (pinned && pinned !== page.dataset.live) {
        page.dataset.live = pinned;
        reopen();
      }
    });
    source.addEventListener("signed-out", () => location.reload());
    source.addEventListener("error", () => showConnection("bad", "Reconnecting"));
  });
}

function followLog() {
  const log = document.querySelector("[data-log]:not([data-state])");
  if (!(log instanceof HTMLElement)) return;
  let skip = "0", characters = 0;
  log.dataset.state = "open";
  follow(() => `${log.dataset.log}&skip=${skip}`, (source, stop) => {
    source.addEventListener("message", (event) => {
      const wasAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
      const piece = document.createElement("span");
      piece.append(parse(JSON.parse(event.data)));
      log.append(piece);
      skip = event.lastEventId;
      characters += piece.textContent?.length ?? 0;
      while (characters > LOG_CHARACTERS && log.firstChild) {
        characters -= log.firstChild.textContent?.length ?? 0;
        log.firstChild.remove();
        log.classList.add("trimmed");
      }
      if (wasAtEnd) log.scrollTop = log.scrollHeight;
    });
    source.addEventListener("end", () => {
      log.dataset.state = "ended";
      stop();
    });
  });
}

/** @type {Record<string, [number, number] | undefined>} */
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

document.addEventListener("keydown", (event) => {
  const step = ARROWS[event.key], cell = document.activeElement?.closest(".map td, .map th");
  if (!step || event.altKey || event.metaKey || !(cell instanceof HTMLTableCellElement)) return;
  event.preventDefault();
  const rows = cell.closest("table")?.rows;
  let row = cell.closest("tr")?.rowIndex ?? 0, column = cell.cellIndex;
  for (let next; (next = rows?.[row += step[0]]?.cells[column += step[1]]);) {
    const link = next.querySelector("a");
    if (link) return link.focus();
  }
});

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof Element)) return;
  if (target.id === "dismiss") target.parentElement?.remove();
  if (target.id !== "theme") return;
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  document.cookie = `tender_theme=${dataset.theme}; path=/console; max-age=31536000; samesite=lax`;
});

const page = document.getElementById("page");
const signOuts = new BroadcastChannel("signed-out");
// The form has no such field once the cookie is gone. Other windows' streams cannot know that.
if (document.getElementById("token") && !document.querySelector("[name=csrf]")) signOuts.postMessage(null);
if (page) {
  signOuts.addEventListener("message", () => location.reload());
  showAges(page);
  setInterval(() => showAges(page), 5000);
  showWaiting();
  followPage(page);
  followLog();
}
