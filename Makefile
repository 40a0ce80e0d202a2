# Builds and tools go outside the checkout, so that every clone shares them.
CACHE ?= $(HOME)/.cache/tfleet
export CARGO_TARGET_DIR ?= $(CACHE)/target
export TFLEET_TOOLS ?= $(CACHE)/tools
export CHECKPOINT_DISABLE = 1
export AWS_EC2_METADATA_DISABLED = true

# What the emulators run. `make test-stack DIST=dist` tries the release build instead.
DIST ?= $(CACHE)/dist-debug
EMULATE = localstack/run.sh --tools "$(TFLEET_TOOLS)" --dist "$(abspath $(DIST))"
# Any other choice of packages would compile the AWS SDK again, with other features.
TEST_ALL = cargo test --locked --workspace --no-fail-fast
STACK_TESTS = $(TEST_ALL) --offline --test stack -- --test-threads 4
# The emulators mostly wait.
SIDE_BY_SIDE = --jobs 3 --output-sync --keep-going
LINTERS = $(TFLEET_TOOLS)/linters/bin
SIMULATE = cargo run --locked --profile simulate --package tfleet-simulator --
FUZZ_SECONDS ?= 600
TERRAFORM_DIRS = examples infra localstack

.PHONY: demo build test test-fast test-aws test-stack test-ministack test-localstack test-infra \
	simulate soak fuzz lint bench bench-aws tools aws-tools dist dist-debug localstack

demo: build
	@scripts/demo.sh "$(CARGO_TARGET_DIR)/debug/tfleet" "$(TFLEET_TOOLS)"

build:
	cargo build --locked

test: tools dist-debug
	$(TEST_ALL)
	@scripts/demo.sh "$(CARGO_TARGET_DIR)/debug/tfleet" "$(TFLEET_TOOLS)"
	$(MAKE) $(SIDE_BY_SIDE) simulate test-infra test-stack

# All tests but those in `system` and on AWS, and then one from `system` on each engine.
test-fast: tools
	cargo test --locked --lib --bins --test '[!s]*'
	cargo test --locked --test system create_change_no_op_and_destroy

test-aws: dist-debug
	$(TEST_ALL) --lib --test adapters --test instances --test machines
	$(MAKE) $(SIDE_BY_SIDE) test-infra test-stack

test-stack: test-ministack test-localstack

# MiniStack enforces IAM, so all of these tests run there.
test-ministack: dist-debug
	$(EMULATE) --emulator ministack -- $(STACK_TESTS)

test-localstack: dist-debug
	$(EMULATE) --emulator localstack --engine tofu -- $(STACK_TESTS) ec2::

test-infra: aws-tools
	scripts/test-infra.sh "$(TFLEET_TOOLS)"

simulate:
	$(SIMULATE) $(SEEDS)

soak:
	$(SIMULATE) 100000

fuzz: fuzz-bundle fuzz-dot fuzz-events fuzz-masking

# It needs cargo-fuzz and a C++ compiler. Sanitizers would need a nightly Rust.
fuzz-%:
	mkdir -p "$(CACHE)/corpus/$*"
	cargo fuzz run --fuzz-dir tests/fuzz --features libfuzzer --sanitizer none $* "$(CACHE)/corpus/$*" \
	  -- -max_total_time=$(FUZZ_SECONDS) -timeout=10 -dict=tests/fuzz/words.dict

localstack: dist-debug
	@PATH="$(CARGO_TARGET_DIR)/debug:$$PATH" $(EMULATE) --emulator localstack

dist:
	scripts/dist.sh dist release

dist-debug: aws-tools
	cargo build --locked --workspace --bins --tests
	scripts/dist.sh "$(CACHE)/dist-debug" debug

lint:
	@scripts/tools.sh "$(TFLEET_TOOLS)" engines linters
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets --test stack --bench start \
	  --features tfleet-fuzz/targets -- --deny warnings
	for dir in $(TERRAFORM_DIRS); do \
	  TF_CLI_CONFIG_FILE=/dev/null "$(TFLEET_TOOLS)/engines/bin/terraform" fmt -check -diff -recursive $$dir && \
	  "$(LINTERS)/tflint" --chdir $$dir --recursive || exit; \
	done
	"$(LINTERS)/shellcheck" .ci/run $$(find crates examples localstack scripts -name '*.sh')
	"$(LINTERS)/ruff" check --no-cache localstack
	"$(LINTERS)/ruff" format --no-cache --check localstack
	cd localstack && "$(LINTERS)/mypy" --cache-dir "$(CACHE)/mypy" .

bench: tools
	cargo bench --locked --bench overhead --bench guarantees

# It times the programs in dist/, so it needs no optimised build of its own.
bench-aws: dist
	cargo test --locked --bench start -- "$$(dirname "$(CURDIR)"/dist/*/api.zip)"

tools:
	@scripts/tools.sh "$(TFLEET_TOOLS)" engines oldest-engines backends emulators

aws-tools:
	@scripts/tools.sh "$(TFLEET_TOOLS)" engines aws-provider emulators localstack
