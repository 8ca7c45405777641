# What the release's router was asked. Each tenant's key is its name.
model: {name: m, model: ibm-granite/granite-4.0-350m, engine: replay, replay_step_ms: 2}
tenants:
  agent: {}
  few-requests: {limits: {requests_per_minute: 1}}
  few-tokens: {limits: {tokens_per_minute: 100}}
  one-at-a-time: {limits: {concurrent_requests: 1}}
# The reply to each cue is `text`, repeated `times` times.
script:
  - {match: "#result", text: It is sunny in Paris.}
  - match: "#call"
    text: |-
      Let me look.
      <tool_call>
      {"name": "get_weather", "arguments": {"city": "Paris"}}
      </tool_call>
  - {match: "#long", text: "word ", times: 400}
  - {match: "#endless", text: "word ", times: 10000}
  - {match: "", text: Hello.}

# These are sent in turn. They leave a usage record each, a stored response, and two spent quotas.
requests:
  - tenant: agent
    url: /v1/responses
    body:
      instructions: Be brief.
      input: "What is the weather in Paris? #call"
      metadata: {ticket: "7"}
      tools: &tools
        - type: function
          name: get_weather
          description: Get the weather.
          parameters: {type: object, properties: {city: {type: string}}, required: [city]}
  - tenant: agent
    url: /v1/messages
    body: {model: m, max_tokens: 10, messages: [{role: user, content: Hi}]}
  - {tenant: few-requests, url: /v1/completions, body: {prompt: Hi}}
  - {tenant: few-requests, url: /v1/completions, body: {prompt: Hi}}
  - tenant: few-tokens
    url: /v1/chat/completions
    body: {stream: true, messages: [{role: user, content: "#long"}]}

# This stream is open while Valkey's keys are saved, so it holds its tenant's only slot.
open_stream: {tenant: one-at-a-time, content: "#endless"}
# This gives the result of the stored response's call, and continues from that response.
continuation: {tenant: agent, output: "Sunny. #result", tools: *tools}
