# Builds and tools go outside the checkout, so that every clone shares them.
CACHE ?= $(HOME)/.cache/tfleet
export CARGO_TARGET_DIR ?= $(CACHE)/target
export TFLEET_TOOLS ?= $(CACHE)/tools
export CHECKPOINT_DISABLE = 1
export AWS_EC2_METADATA_DISABLED = true

# Always the whole workspace: `-p` unifies features differently, which rebuilds dependencies.
WORKSPACE = --workspace --locked

.PHONY: demo build test test-fast lint bench tools

demo: build
	@scripts/demo.sh "$(CARGO_TARGET_DIR)/debug/tfleet" "$(TFLEET_TOOLS)"

build:
	cargo build $(WORKSPACE)

test: tools
	cargo test $(WORKSPACE) --no-fail-fast
	$(MAKE) demo

# All tests but those in `system`, and then one of those on each engine.
test-fast: tools
	cargo test $(WORKSPACE) --lib --bins --test '[!s]*'
	cargo test $(WORKSPACE) --test system create_change_no_op_and_destroy

lint:
	@scripts/tools.sh "$(TFLEET_TOOLS)" engines linters
	cargo fmt --all --check
	cargo clippy $(WORKSPACE) --all-targets -- --deny warnings
	TF_CLI_CONFIG_FILE=/dev/null "$(TFLEET_TOOLS)/engines/bin/terraform" fmt -check -diff -recursive examples
	"$(TFLEET_TOOLS)/linters/bin/tflint" --chdir examples --recursive
	"$(TFLEET_TOOLS)/linters/bin/shellcheck" .ci/run $$(find scripts examples -name '*.sh')

bench: tools
	cargo bench $(WORKSPACE) --bench overhead

tools:
	@scripts/tools.sh "$(TFLEET_TOOLS)" engines oldest-engines backends
