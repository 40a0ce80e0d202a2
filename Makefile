# Builds and tools go outside the checkout, so that every clone shares them.
CACHE ?= $(HOME)/.cache/tfleet
export CARGO_TARGET_DIR ?= $(CACHE)/target
export TFLEET_TOOLS ?= $(CACHE)/tools
export CHECKPOINT_DISABLE = 1
export AWS_EC2_METADATA_DISABLED = true

.PHONY: demo build test test-fast test-aws lint bench tools

demo: build
	@scripts/demo.sh "$(CARGO_TARGET_DIR)/debug/tfleet" "$(TFLEET_TOOLS)"

build:
	cargo build --locked

test: tools
	cargo test --locked --no-fail-fast
	$(MAKE) demo test-aws

# All tests but those in `system`, and then one of those on each engine.
test-fast: tools
	cargo test --locked --lib --bins --test '[!s]*'
	cargo test --locked --test system create_change_no_op_and_destroy

test-aws:
	@scripts/tools.sh "$(TFLEET_TOOLS)" emulators
	cargo test --locked --package tfleet-aws

lint:
	@scripts/tools.sh "$(TFLEET_TOOLS)" engines linters
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	TF_CLI_CONFIG_FILE=/dev/null "$(TFLEET_TOOLS)/engines/bin/terraform" fmt -check -diff -recursive examples
	"$(TFLEET_TOOLS)/linters/bin/tflint" --chdir examples --recursive
	"$(TFLEET_TOOLS)/linters/bin/shellcheck" .ci/run $$(find scripts examples -name '*.sh')

bench: tools
	cargo bench --locked --bench overhead

tools:
	@scripts/tools.sh "$(TFLEET_TOOLS)" engines oldest-engines backends
