# Most tests wait on a cluster, so more of them run at once than there are cores.
TEST_THREADS ?= 6
SECONDS ?= 60
VERSIONS ?= 1.30.3 1.31.4 1.32.3 1.33.4
TESTS ?= api::

.PHONY: help demo playground test test-node test-upgrade test-install test-versions lint fuzz bench image dist generate

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' $(MAKEFILE_LIST) | awk -F'|' '{printf "  make %-13s %s\n", $$1, $$2}'

demo: ## Show the incidents being caught by a real API server on loopback
	@cargo test --locked --test demo

playground: ## The same cluster, left running for your own kubectl
	@cargo test --locked --test demo -- --playground

test: ## Run the pure and API tiers; needs no root
	cargo test --locked -- --test-threads=$(TEST_THREADS)
ifdef KUBE_TETHER_CORPUS
	cargo test --locked --test suite -- --ignored corpus
else
	@echo "SKIPPED: the corpus tests, because KUBE_TETHER_CORPUS is not set"
endif

test-node: ## Run the node tier: real pods, nftables, ZooKeeper and OVN in sealed namespaces; needs root
	tests/node.sh

test-upgrade: ## Upgrade from the last release under a stream of writes; needs root and the git history
	tests/upgrade.sh

test-install: ## Try the crate, a git install, and the release's chart and image; needs root
	tests/install.sh

test-versions: ## Run the API tier on each older Kubernetes in VERSIONS, with Helm 3
	for version in $(VERSIONS); do \
		KUBE_TETHER_KUBERNETES=$$version KUBE_TETHER_HELM=3.19 \
			cargo test --locked --test suite -- --test-threads=$(TEST_THREADS) $(TESTS) || exit; \
	done

fuzz: ## Fuzz the readers of reviews, manifests, the configuration and Calico selectors for SECONDS each; needs cargo-fuzz
	tests/fuzz/run.sh $(SECONDS) $(TARGETS)

bench: ## Measure beside OPA, a CEL policy and a constant reply; Linux, two cores. PARTS="reviews instructions writes namespace calls scale templates files growth repository gitops flows audit"
	binary=$$(manifests/static-binary.sh) && KUBE_TETHER_BINARY=$$(realpath "$$binary") cargo bench --locked --bench bench -- $(PARTS)

image: ## Build target/kube-tether-image.tar, tagged localhost/kube-tether:dev
	manifests/image.sh

dist: ## Write the files of a release to target/dist
	manifests/dist.sh

generate: ## Rewrite the generated manifests and pages
	KUBE_TETHER_GENERATE=1 cargo test --locked --test suite -- generated

lint: ## Check formatting, licences and duplicate crates, and run clippy with warnings denied
	cargo fmt --check
	@# cargo fmt does not follow the modules that the registries declare.
	rustfmt --check src/rules/*/*.rs src/needs/*.rs
	cargo clippy --locked --all-targets -- -D warnings
	cargo clippy --locked --test demo -- -D warnings
	cargo check --locked --all-targets
	cargo rustc --locked --lib --profile check -- --cfg fuzzing -D warnings
	"$$(manifests/tool.sh cargo-deny cargo-deny=0.19.0)" --locked check --config .cargo/deny.toml licenses bans
