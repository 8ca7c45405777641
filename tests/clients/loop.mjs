// The loop of loops.py with Vercel's AI SDK: node loop.mjs URL KEY QUESTION RESULT
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { isStepCount, streamText, tool } from "ai";
import { z } from "zod";

const [baseURL, apiKey, prompt, result] = process.argv.slice(2);
const cities = [];
const get_weather = tool({
  inputSchema: z.object({ city: z.string() }),
  execute: ({ city }) => (cities.push(city), `${city}: ${result}`),
});
const model = createOpenAICompatible({ name: "callgate", baseURL, apiKey, includeUsage: true })("m");
const reply = streamText({ model, prompt, tools: { get_weather }, stopWhen: isStepCount(5), maxRetries: 0 });
console.log(JSON.stringify({ text: await reply.text, cities }));
