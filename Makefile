# Builds and tools go outside the checkout, so that every clone shares them.
CACHE ?= $(HOME)/.cache/tfleet
export CARGO_TARGET_DIR ?= $(CACHE)/target
export TFLEET_TOOLS ?= $(CACHE)/tools
export TFLEET_TEST_IMAGE = $(CACHE)/image-debug
# Cargo looks for the corpus again when this changes, and so notices one that has appeared.
export TFLEET_CORPUS ?= $(realpath ../shared/corpus)
export CHECKPOINT_DISABLE = 1
export AWS_EC2_METADATA_DISABLED = true

# What the emulators run. `make test-stack DIST=dist` tries the release build instead.
DIST ?= $(CACHE)/dist-debug
EMULATE = localstack/run.sh --tools "$(TFLEET_TOOLS)" --dist "$(abspath $(DIST))"
WITH_RUNNERS = PATH="$$PATH:$(TFLEET_TOOLS)/runners/bin:$(TFLEET_TOOLS)/qemu/path"
# Any other choice of packages would compile the AWS SDK again, with other features.
CARGO_TEST = cargo test --locked --workspace --no-fail-fast
STACK_TESTS = $(CARGO_TEST) --offline --test stack -- --test-threads 4
SIDE_BY_SIDE = --jobs 5 --output-sync --keep-going
# These suites run under the product's own timeouts, which a crowded host would miss.
IN_TURN = flock --close Makefile
TEST_TOOLS = engines oldest-engines backends emulators runners slirp qemu gitea gnupg terragrunt \
	kubernetes gitops aws-provider cloud-providers browser firefox browser-tools lfs go policy vault cluster
AWS_TOOLS = engines oldest-engines aws-provider cloud-providers emulators policy browser browser-tools
LINTERS = $(TFLEET_TOOLS)/linters/bin
GO = CGO_ENABLED=0 GOPATH="$(CACHE)/go" GOFLAGS=-modcacherw GOTOOLCHAIN=local "$(TFLEET_TOOLS)/go/bin/go" -C tests/go-tfe
# The simulator has no timeouts to meet, so it takes the time in which other tests wait. Only the
# crates in which it spends its time are optimised.
SIMULATE = nice -n 19 $(CARGO_TEST) --test simulator \
	$(foreach crate,types ports control simulator,--config profile.dev.package.tfleet-$(crate).opt-level=1) --
IMAGE ?= $(or $(TFLEET_HOME),$(HOME)/.tfleet)/image
TEST_IMAGE_FILES = "$(TFLEET_TOOLS)/engines/plugins=/opt/mirror" tests/fixtures/guest.tfrc=/opt/cli.tfrc
BENCHES ?= overhead control server affected graph webhooks console guarantees cloud policies
FUZZ_SECONDS ?= 600
TERRAFORM_DIRS = examples infra localstack

ALL_CODE = --locked --workspace --features tfleet-fuzz/targets
ifdef LINT_WHILE_BUILDING
export RUSTC_WORKSPACE_WRAPPER = $(CURDIR)/scripts/clippy-as-rustc.sh
clippy = cargo build $(ALL_CODE) $(1)
else
clippy = cargo clippy $(ALL_CODE) $(1) -- --deny warnings
endif

.PHONY: demo build test test-all test-fast test-aws test-stack test-ministack test-localstack test-infra \
	simulate soak fuzz lint bench bench-runners bench-aws tools aws-tools dist dist-debug image image-debug localstack \
	test-kube test-cluster crds package programs bench-kube archive reference screenshots linters all-tools localstack-tools

demo: build
	@scripts/demo.sh "$(CARGO_TARGET_DIR)/debug/tfleet" "$(TFLEET_TOOLS)"

build:
	cargo build --locked

# One more than there are cores, since a test often waits.
test: export RUST_TEST_THREADS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 1)
test: tools dist-debug image-debug
	$(WITH_RUNNERS) $(CARGO_TEST)
	@$(WITH_RUNNERS) scripts/demo.sh "$(CARGO_TARGET_DIR)/debug/tfleet" "$(TFLEET_TOOLS)"
	$(MAKE) $(SIDE_BY_SIDE) --assume-old=dist-debug test-ministack test-infra simulate
	$(MAKE) test-cluster APPLIES=30

test-all: test
	$(WITH_RUNNERS) $(CARGO_TEST) --test system -- --ignored ::old_
	$(MAKE) --keep-going --assume-old=dist-debug --assume-old=programs \
	  test-kube test-cluster test-localstack

# All tests but those in `system`, in microVMs, on AWS and on Kubernetes, and then one from `system` on each engine.
test-fast: tools
	$(WITH_RUNNERS) cargo test --locked --lib --bins --test '[!sk]*' -- --skip microvms_
	cargo test --locked --test system create_change_no_op_and_destroy

test-aws: dist-debug
	$(CARGO_TEST) --lib --test adapters --test instances --test machines
	$(MAKE) $(SIDE_BY_SIDE) test-infra test-stack

test-stack: test-ministack test-localstack

# MiniStack enforces IAM, so all of these tests run there.
test-ministack: dist-debug
	$(IN_TURN) $(EMULATE) --emulator ministack -- $(STACK_TESTS)

test-localstack: dist-debug localstack-tools
	$(IN_TURN) $(EMULATE) --emulator localstack --engine tofu -- $(STACK_TESTS) ec2::

test-kube: tools programs
	$(IN_TURN) $(CARGO_TEST) --test kube -- --test-threads 3

APPLIES ?= 200
test-cluster: tools
	TFLEET_CLUSTER_APPLIES=$(APPLIES) $(IN_TURN) $(CARGO_TEST) --test several_servers -- --test-threads 3

crds: programs
	"$(CARGO_TARGET_DIR)/debug/tfleet-kube" crds >kubernetes/crds/crds.yaml

package:
	scripts/xpkg.sh "$$(scripts/static.sh --package tfleet-agent --package tfleet-kube)/tfleet-kube" \
	  dist/provider-tfleet.xpkg

test-infra: aws-tools
	scripts/test-infra.sh "$(TFLEET_TOOLS)"

simulate:
	$(SIMULATE) $(SEEDS)

soak:
	cargo test --locked --profile soak --package tfleet-simulator --test simulator -- 100000

fuzz: fuzz-bundle fuzz-dot fuzz-events fuzz-masking

# It needs cargo-fuzz and a C++ compiler. Sanitizers would need a nightly Rust.
fuzz-%:
	mkdir -p "$(CACHE)/corpus/$*"
	cargo fuzz run --fuzz-dir tests/fuzz --features libfuzzer --sanitizer none $* "$(CACHE)/corpus/$*" \
	  -- -max_total_time=$(FUZZ_SECONDS) -timeout=10 -dict=tests/fuzz/words.dict

localstack: dist-debug localstack-tools
	@PATH="$(CARGO_TARGET_DIR)/debug:$$PATH" $(EMULATE) --emulator localstack

dist: archive
	scripts/dist.sh dist release

archive:
	cargo build --locked --release --package tfleet
	scripts/archive.sh "$(CARGO_TARGET_DIR)/release/tfleet" dist

reference: tools
	TFLEET_WRITE_REFERENCE=1 $(CARGO_TEST) reference_is_that_of_the_code

screenshots: tools
	mkdir -p "$(CACHE)/screenshots"
	TFLEET_SCREENSHOTS="$(CACHE)/screenshots" $(CARGO_TEST) --test system console::
	cp "$(CACHE)/screenshots/plan.png" docs/console.png

# `make image ADD='/srv/mirror ./cli.tfrc=/etc/terraformrc'` puts more files in it.
image:
	scripts/image.sh "$(IMAGE)" "$$(scripts/static.sh --package tfleet-agent)/tfleet-agent" $(ADD)

image-debug: tools dist-debug
	PATH="$(TFLEET_TOOLS)/engines/bin:$$PATH" scripts/image.sh "$(TFLEET_TEST_IMAGE)" \
	  "$(CARGO_TARGET_DIR)/debug/tfleet-agent" $(TEST_IMAGE_FILES)

programs:
	cargo build --locked --workspace --bins --tests

dist-debug: aws-tools programs
	scripts/dist.sh "$(CACHE)/dist-debug" debug

# Cargo ignores `--test NAME` beside `--tests`, which leaves out those that run only when named.
lint: linters
	cargo fmt --all --check
	$(call clippy,--bins --tests --bench '*')
	$(call clippy,--test '*')
	for dir in $(TERRAFORM_DIRS); do \
	  TF_CLI_CONFIG_FILE=/dev/null "$(TFLEET_TOOLS)/engines/bin/terraform" fmt -check -diff -recursive $$dir && \
	  "$(LINTERS)/tflint" --chdir $$dir --recursive || exit; \
	done
	"$(LINTERS)/shellcheck" .ci/run $$(find crates examples infra localstack scripts tests -name '*.sh')
	! "$(TFLEET_TOOLS)/go/bin/gofmt" -d tests/go-tfe | grep .
	$(GO) vet
	"$(LINTERS)/helm" lint --quiet kubernetes/chart --set image=a,publicUrl=b,s3.bucket=c,controller.image=d
	"$(LINTERS)/ruff" check --no-cache localstack
	"$(LINTERS)/ruff" format --no-cache --check localstack
	cd localstack && "$(LINTERS)/mypy" --cache-dir "$(CACHE)/mypy" .
	cd crates/server/console && "$(LINTERS)/biome" ci --error-on-warnings assets
	cd crates/server/console && CONDA_PREFIX="$(TFLEET_TOOLS)/linters" PATH="$(LINTERS):$$PATH" tsc
	PATH="$(LINTERS):$$PATH" actionlint .github/workflows/*.yml examples/ci/github-actions.yml
	"$(LINTERS)/cargo-deny" --locked --workspace check --deny warnings licenses bans sources

# `make bench BENCHES=control` runs one.
bench: tools
	cargo bench --locked $(BENCHES:%=--bench %)

bench-runners: TFLEET_TEST_IMAGE = $(CACHE)/image
bench-runners: tools
	PATH="$(TFLEET_TOOLS)/engines/bin:$$PATH" $(MAKE) image IMAGE="$(CACHE)/image" ADD='$(TEST_IMAGE_FILES)'
	cargo bench --locked --bench runners

bench-kube: tools
	cargo build --locked --profile bench --package tfleet --package tfleet-kube --bins --bench kube
	cargo bench --locked --package tfleet --package tfleet-kube --bench kube

# It times the programs in dist/, so it needs no optimised build of its own.
bench-aws: dist
	cargo test --locked --bench start -- "$$(dirname "$(CURDIR)"/dist/*/lambda.zip)"

CODER = $(TFLEET_TOOLS)/go/plugins/registry.terraform.io/coder/coder/2.20.0/linux_amd64
tools:
	@scripts/tools.sh "$(TFLEET_TOOLS)" $(TEST_TOOLS)
	@$(GO) test -c -o "$(TFLEET_TOOLS)/go/go-tfe.test"
	@test -d "$(CODER)" || GOBIN="$(CODER)" $(GO) install github.com/coder/terraform-provider-coder/v2@v2.20.0

aws-tools:
	@scripts/tools.sh "$(TFLEET_TOOLS)" $(AWS_TOOLS)

localstack-tools:
	@scripts/tools.sh "$(TFLEET_TOOLS)" localstack

linters:
	@scripts/tools.sh "$(TFLEET_TOOLS)" engines linters go

# It can download while `lint` compiles. Both need the engines, so those come first.
all-tools: linters
	@scripts/tools.sh "$(TFLEET_TOOLS)" $(TEST_TOOLS) $(AWS_TOOLS) zip guest
