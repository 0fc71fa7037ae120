# The JSON schema of SARIF 2.1.0, as Microsoft ships it, for tests/integration/test_sarif.py.
SARIF_SCHEMA := .cache/sarif-schema

.PHONY: sarif-schema
sarif-schema: $(SARIF_SCHEMA)/package/package.json
test-integration: sarif-schema

$(SARIF_SCHEMA)/package/package.json:
	mkdir -p $(SARIF_SCHEMA)
	cd $(SARIF_SCHEMA) && tar xzf "$$(npm pack --silent @microsoft/jest-sarif@1.0.0-beta.0)"
