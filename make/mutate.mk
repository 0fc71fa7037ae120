# Breaks the rules of money and safety one line at a time. Not part of CI.
.PHONY: mutate
mutate: .venv/.mutate
	rm -rf .cache/mutants
	$(BIN)/python -m tests.mutation $(MUTATE)

.venv/.mutate: $(READY)
	$(BIN)/python -m pip install --quiet --editable '.[mutate]'
	touch $@
