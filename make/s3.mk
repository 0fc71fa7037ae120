# A real S3-compatible server, for tests/integration/test_s3.py. Without micromamba, and with no
# `weed` on the PATH, those tests are skipped.
SEAWEEDFS := .cache/seaweedfs

.PHONY: s3-server
s3-server: $(if $(shell command -v micromamba),$(SEAWEEDFS)/bin/weed)
test-integration: s3-server

$(SEAWEEDFS)/bin/weed:
	micromamba create --quiet --yes --prefix $(abspath $(SEAWEEDFS)) -c conda-forge 'seaweedfs=4'
