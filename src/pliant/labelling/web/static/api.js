// Requests to the server. The page's <base> holds the token.

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export async function send(method, path, body) {
  const options = { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, options).catch(() => null);
  if (!response || response.status === 403)
    throw new ApiError("pliant is no longer running at this address", 0);
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new ApiError(
    typeof detail === "string" ? detail : `the server answered ${response.status}`,
    response.status,
  );
}

export const request = async (method, path, body) => (await send(method, path, body)).json();

export const picturePath = (id, kind) => `photos/${id}/picture?kind=${kind}`;
