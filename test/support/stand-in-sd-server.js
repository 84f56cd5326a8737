#!/usr/bin/env node
// A stand-in for stable-diffusion.cpp's server. Its image holds its flags and the request.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

const PNG_START = Buffer.from(
  "89504e470d0a1a0a0000000d4948445200000001000000010802000000907753de0000000049444154",
  "hex",
);
const flags = process.argv.slice(2);
createServer(async (request, response) => {
  const seen = JSON.stringify({ flags, path: request.url, request: JSON.parse((await text(request)) || "{}") });
  response.end(JSON.stringify({ images: [Buffer.concat([PNG_START, Buffer.from(seen)]).toString("base64")] }));
}).listen(flags.at(-1), "127.0.0.1");
