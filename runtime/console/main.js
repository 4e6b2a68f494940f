// Shows the view that the URL names: `#/` lists sessions, `#/s/ID` is one, and `#/s/ID/AGENT` opens a thread.

/** @import { Server } from "./types.js" */
import { get, keepToken } from "./api.js";
import { button, byId, make, say } from "./dom.js";
import { ListPage } from "./list.js";
import { SessionPage } from "./session.js";
import * as words from "./words.js";

const SESSION = /^#\/s\/([\w.:-]+)(?:\/([\w:]+))?$/;

/** @type {SessionPage | null} */
let open = null;
let leaving = new AbortController();

/** @returns {AbortSignal} */
function leave() {
  leaving.abort();
  [open, leaving] = [null, new AbortController()];
  return leaving.signal;
}

/**
 * Takes the token out of the URL that the command printed, so that a copied link does not carry it.
 * @returns {void}
 */
function takeToken() {
  if (!location.hash.startsWith("#token=")) return;
  const given = new URLSearchParams(location.hash.slice(1));
  const session = given.get("session");
  keepToken(given.get("token") ?? "");
  history.replaceState(null, "", session ? words.route(session) : "#/");
}

/** @returns {Promise<void>} */
async function show() {
  takeToken();
  const [, id, agent] = SESSION.exec(location.hash) ?? [];
  if (open && open.detail.id === id) return open.select(agent);
  const signal = leave();
  say(byId("place"), id ?? "");
  try {
    /** @type {Server} */
    const server = await get("server", signal);
    const page = id
      ? new SessionPage(await get(`sessions/${id}`, signal), server, signal)
      : new ListPage(new URLSearchParams(location.hash.split("?")[1]), server, signal);
    byId("view").replaceChildren(page.element);
    if (page instanceof SessionPage) (open = page).select(agent);
    await page.run();
  } catch (error) {
    if (signal.aborted) return;
    leave();
    const cause = error instanceof Error ? error.message : String(error);
    showCard("This cannot be shown", make("p", { className: "bad" }, cause), make("a", { href: "#/" }, "All sessions"));
  }
}

/** @param {string} title @param {HTMLElement[]} parts @returns {void} */
function showCard(title, ...parts) {
  byId("view").replaceChildren(make("section", { className: "stack card" }, make("h1", {}, title), ...parts));
}

/** @returns {void} */
function askForToken() {
  leave();
  const token = make("input", { type: "password", ariaLabel: "Token", placeholder: "Token", autocomplete: "off" });
  const go = button("Go on", () => {
    keepToken(token.value);
    void show();
  }, "primary");
  token.onkeydown = (key) => void (key.key === "Enter" && go.click());
  const help = "Open the URL that the command printed when it last started, or give the server's token here.";
  showCard("This needs a token", make("p", { className: "note" }, help), make("div", { className: "row" }, token, go));
  token.focus();
}

addEventListener("unauthorised", askForToken);
addEventListener("hashchange", show);
// Another tab has been given a new token.
addEventListener("storage", show);
void show();
