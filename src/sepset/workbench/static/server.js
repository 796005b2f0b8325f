// Requests to the JSON interface.

import { Refusal } from "sepset/notices.js";

// The token stays in the address's fragment, which no request carries, so that a reload or a reopened tab still has it.
const token = () => decodeURIComponent(location.hash.match(/token=([^&]*)/)?.[1] ?? "");

/**
 * @param {string} name @param {object | File} fields Or a file, with any fields in the name's query.
 * @param {AbortSignal} [signal] Aborting it also stops the server's work.
 * @returns {Promise<any>}
 */
export async function request(name, fields = {}, signal = undefined) {
  const body = fields instanceof File ? fields : JSON.stringify(fields);
  const headers = { Authorization: `Bearer ${token()}` };
  const response = await fetch(`/api/${name}`, { method: "POST", body, headers, signal }).catch((error) => {
    throw signal?.aborted ? error : new Error("The server does not answer. Is sepset serve still running?");
  });
  const answer = await response.json();
  if (response.status === 401) throw new Error("Open the whole address that sepset serve printed, with its token.");
  if (!response.ok) throw new Refusal(answer.error, { ...answer, status: response.status });
  return answer;
}

/** @param {string} name @param {File} file @param {Record<string, string>} fields @param {AbortSignal} signal */
export const upload = (name, file, fields, signal) =>
  request(`${name}?${new URLSearchParams({ name: file.name, ...fields })}`, file, signal);
