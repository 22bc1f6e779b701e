# Chart values that point the harness at the demo's model.
model:
  provider: scripted
  api: anthropic-messages
  baseUrl: http://scripted-model:8080
  default: scripted
  prices:
    scripted: { input: 0, output: 0 }
