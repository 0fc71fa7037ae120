# The tests on the lowest version of each dependency that pyproject.toml allows. Not part of CI.
LOWEST := .cache/lowest

.PHONY: test-lowest
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet uv
	$(LOWEST)/bin/uv pip compile --quiet --python $(LOWEST)/bin/python --resolution lowest-direct \
		--extra mcp --no-deps pyproject.toml -o $(LOWEST)/pins.txt
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST)/bin/python --compile-bytecode \
		--override $(LOWEST)/pins.txt --editable '.[dev]'
	$(LOWEST)/bin/pytest -n auto --maxprocesses 4 --dist loadfile
