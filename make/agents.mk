# The coding agents that the tests of `run` and of the README start. Two of them need their install scripts.
AGENTS := .cache/agents

.PHONY: coding-agents
coding-agents: $(AGENTS)/.installed
test-integration test-wheel: coding-agents

$(AGENTS)/.installed: make/agents.mk
	mkdir -p $(AGENTS)
	npm install --prefix $(AGENTS) --ignore-scripts --no-audit --no-fund --no-package-lock \
		@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 opencode-ai@1.19.5 \
		@google/gemini-cli@0.72.0
	npm rebuild --prefix $(AGENTS) @anthropic-ai/claude-code opencode-ai
	touch $@
