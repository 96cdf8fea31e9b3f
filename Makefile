# The tests and checks select the whole workspace. Selecting one package would change the dependencies' features, and
# build them all again.
TARGET := $(or $(CARGO_TARGET_DIR),target)
CHART := charts/tenantstore
CRD := $(CHART)/files/crd.yaml
SCRIPTS := .ci/run .ci/tool e2e/cluster e2e/demo e2e/peers e2e/run
WITH_CLUSTER_TESTS := --features tenantstore-cluster-tests/cluster

.PHONY: demo test cgroup e2e lint crd definition

## Runs every test that needs no cluster.
test:
	cargo build --locked --workspace --all-targets
	cargo test --locked --workspace --no-fail-fast

## Runs a store, a Prometheus and a node exporter on loopback until Ctrl-C. See e2e/demo.
## This builds what `cargo run --release` does, unless TENANTSTORE names a program.
demo:
	$(if $(TENANTSTORE),,cargo build --locked --release)
	@exec e2e/demo "$(or $(TENANTSTORE),$(TARGET)/release/tenantstore)"

## Runs the store in a 256 MiB cgroup. It needs root. See docs/testing.md.
cgroup:
	cargo test --locked --workspace --test process -- --ignored --nocapture --test-threads 1 memory::

## Runs the cluster tests. See docs/testing.md.
e2e:
	e2e/run

lint: definition
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets $(WITH_CLUSTER_TESTS) -- -D warnings
	cargo check --locked --workspace --all-targets
	.ci/tool helm lint --strict $(CHART)
	.ci/tool helm lint --strict $(CHART) --values e2e/kubernetes/every-option.yaml
	.ci/tool shellcheck $(SCRIPTS)
	$(TARGET)/debug/examples/definition | diff -u $(CRD) - || { echo "$(CRD) is out of date: run 'make crd'"; exit 1; }

## Regenerates the CustomResourceDefinition from the Rust types.
crd: definition
	$(TARGET)/debug/examples/definition >$(CRD)

definition:
	cargo build --locked --workspace --example definition
