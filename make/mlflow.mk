# A real tracing backend for the integration tests. It has a venv of its own, because it pins
# libraries that we use too.
MLFLOW_VERSION := 3.18
MLFLOW_VENV := .cache/mlflow

.PHONY: mlflow
mlflow: $(MLFLOW_VENV)/installed-$(MLFLOW_VERSION)

$(MLFLOW_VENV)/installed-$(MLFLOW_VERSION):
	$(PYTHON) -m venv --clear $(MLFLOW_VENV)
	$(MLFLOW_VENV)/$(notdir $(BIN))/python -m pip install --quiet --no-compile "mlflow==$(MLFLOW_VERSION).*"
	touch $@
