# A child with a tool call, in each format, against a real llama.cpp server. Needs micromamba and 1 GB.
# LOCAL_MODEL is a folder with to_gguf.py (safetensors to GGUF) and tools.jinja (a chat template
# with which so small a model calls tools). With your own GGUF file, set MODEL_GGUF instead.
LOCAL_MODEL ?= ../shared/local-model
MODEL_CACHE := .cache/model
MODEL_GGUF ?= $(MODEL_CACHE)/smol.gguf
LLAMA_SERVER ?= $(MODEL_CACHE)/llama/bin/llama-server

.PHONY: test-model
test-model: $(READY) $(LLAMA_SERVER) $(MODEL_GGUF)
	LLAMA_SERVER=$(LLAMA_SERVER) MODEL_GGUF=$(MODEL_GGUF) \
	MODEL_TEMPLATE=$(if $(filter $(MODEL_CACHE)/%,$(MODEL_GGUF)),$(LOCAL_MODEL)/tools.jinja) \
	$(BIN)/pytest -m model tests/dispatcher/hosts/test_real_model.py

$(MODEL_CACHE)/llama/bin/llama-server:
	micromamba create --quiet --yes --prefix $(abspath $(MODEL_CACHE))/llama -c conda-forge 'llama.cpp=*=cpu*'

$(MODEL_CACHE)/smol.gguf: $(LOCAL_MODEL)/to_gguf.py | $(READY)
	$(BIN)/python -m venv $(MODEL_CACHE)/venv
	$(MODEL_CACHE)/venv/bin/pip install --quiet gguf numpy huggingface_hub
	HF_HUB_DISABLE_TELEMETRY=1 $(MODEL_CACHE)/venv/bin/hf download HuggingFaceTB/SmolLM2-135M-Instruct \
		config.json tokenizer.json tokenizer_config.json model.safetensors --local-dir $(MODEL_CACHE)/smol
	$(MODEL_CACHE)/venv/bin/python $< $(MODEL_CACHE)/smol $@.part
	mv $@.part $@
