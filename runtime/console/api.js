// The HTTP API. Its paths are relative, so that the console works wherever a host mounts it.

/** @import { Event, Piece } from "./types.js" */
import { byId, notify, say } from "./dom.js";

const TOKEN = `deputize token ${location.pathname}`;
const RETRY_MS = 1000;
const POST_TRIES = 5;
/** The server writes to an idle stream every 15 s. */
const SILENCE_MS = 45_000;

export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} token @returns {void} */
export function keepToken(token) {
  localStorage.setItem(TOKEN, token.trim().replace(/[^ -~]/g, "?"));
}

/** @param {unknown} error @returns {boolean} */
export const mayPass = (error) => !(error instanceof Refusal) || [502, 503, 504].includes(error.status);

/** @param {number} milliseconds @returns {Promise<void>} */
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** @param {boolean} isUp @returns {void} */
function showLink(isUp) {
  say(byId("link"), isUp ? "Live" : "Reconnecting…");
  byId("link").classList.toggle("is-down", !isUp);
}

/** @param {string} path @param {RequestInit} init @returns {Promise<Response>} */
export async function request(path, init = {}) {
  const [headers, token] = [new Headers(init.headers), localStorage.getItem(TOKEN)];
  if (token) headers.set("Authorization", `Bearer ${token}`);
  const response = await fetch(`../v1/${path}`, { ...init, headers }).catch((error) => {
    if (!init.signal?.aborted) showLink(false);
    throw new Error("The server cannot be reached.", { cause: error });
  });
  showLink(response.status < 502);
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new CustomEvent("unauthorised"));
  const body = await response.json().catch(() => null);
  throw new Refusal(response.status, body?.error?.message ?? response.statusText);
}

/** @template T @param {string} path @param {AbortSignal} signal @returns {Promise<T>} */
export async function get(path, signal) {
  for (;;) {
    try {
      return await (await request(path, { signal })).json();
    } catch (error) {
      if (signal.aborted || !mayPass(error)) throw error;
      await pause(RETRY_MS);
    }
  }
}

/**
 * Every try has the same key, so a command whose answer was lost is not carried out twice.
 * @param {string} path @param {object} body @returns {Promise<{ id: string }>}
 */
export async function post(path, body = {}) {
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const headers = { "Content-Type": "application/json", "Idempotency-Key": key };
  for (let tries = 1; ; tries++) {
    try {
      const response = await request(path, { method: "POST", headers, body: JSON.stringify(body) });
      if (response.status === 202) notify("Stored. No process hosts this session, so it waits until one resumes it.");
      return await response.json();
    } catch (error) {
      if (tries === POST_TRIES || !mayPass(error)) throw error;
      await pause(RETRY_MS);
    }
  }
}

/**
 * Gives each of a session's events once and in order, across any number of connections. It reads with `fetch`,
 * since `EventSource` cannot send a token.
 * @param {string} session
 * @param {AbortSignal} signal
 * @param {{ event(event: Event): void, piece(piece: Piece): void, lost(): void }} reader
 * @returns {Promise<void>}
 */
export async function follow(session, signal, reader) {
  let seq = 0;
  while (!signal.aborted) {
    const silence = new AbortController();
    let timer = 0;
    try {
      const path = `sessions/${session}/events?deltas=true&from=${seq + 1}`;
      const response = await request(path, { signal: AbortSignal.any([signal, silence.signal]) });
      const chunks = response.body?.pipeThrough(new TextDecoderStream()).getReader();
      for (let rest = "", chunk; (chunk = (await chunks?.read())?.value) !== undefined; ) {
        clearTimeout(timer);
        timer = setTimeout(() => silence.abort(), SILENCE_MS);
        const lines = (rest + chunk).split("\n");
        rest = lines.pop() ?? "";
        for (const line of lines.filter((it) => it.startsWith("data:"))) {
          const update = JSON.parse(line.slice("data:".length));
          if (update.type === "failure") throw new Refusal(503, update.message);
          if (update.seq) seq = update.seq;
          if (update.seq) reader.event(update);
          else reader.piece(update);
        }
      }
    } catch (error) {
      if (signal.aborted) return;
      if (!mayPass(error)) throw error;
      if (error instanceof Refusal) notify(error);
    } finally {
      clearTimeout(timer);
    }
    showLink(false);
    reader.lost();
    await pause(RETRY_MS);
  }
}
