# make lint. clang-tidy is slow, so each file is checked again only when it or a header of its
# changes: `make build/tidy/src/main.c.ok` checks one.
project_files = $(sort $(shell find $(wildcard .ci bpf btf loader release src tests) -type f $(1)))
C_FILES := $(call project_files,-name '*.[ch]')
TIDY_SOURCES := $(filter %.c,$(C_FILES))
TIDY_STAMPS := $(TIDY_SOURCES:%=$(BUILD)/tidy/%.ok)
TIDY_FLAGS = $(LANGUAGE) -DBUILD_DIR='"$(BUILD)"'
# The analyser follows fewer paths than its default, which takes minutes longer, unless FULL=1.
TIDY := clang-tidy --quiet $(if $(FULL),,$(addprefix --extra-arg=,\
	-Xclang -analyzer-config -Xclang max-nodes=20000))
PAGE_SCRIPTS = $(wildcard src/*/*.js)
SHELL_SCRIPTS = $(sort $(call project_files,-name '*.*sh') \
	$(shell grep -rlIE '^.!/bin/(ba)?sh' $(wildcard .ci btf release)))

.PHONY: lint lint-layers lint-format lint-tidy lint-python lint-shell lint-script
lint:
	@+$(PARALLEL) -k lint-layers lint-format lint-tidy lint-python lint-shell lint-script

lint-layers:
	$(PYTHON) tests/layers.py

lint-format:
	clang-format --dry-run -Werror $(C_FILES)

lint-tidy: $(TIDY_STAMPS)

# BPF sources are checked as both objects.
$(BUILD)/tidy/%.bpf.c.ok: %.bpf.c .clang-tidy
	@mkdir -p $(@D)
	$(CLANG) $(BPF_CFLAGS) $(BPF_CFLAGS_510) -MM -MP -MT $@ -MF $(@:.ok=.d) $<
	$(TIDY) $< -- $(BPF_CFLAGS) $(BPF_CFLAGS_418)
	$(TIDY) $< -- $(BPF_CFLAGS) $(BPF_CFLAGS_510)
	@touch $@

$(BUILD)/tidy/%.c.ok: %.c .clang-tidy
	@mkdir -p $(@D)
	$(CLANG) $(TIDY_FLAGS) -MM -MP -MT $@ -MF $(@:.ok=.d) $<
	$(TIDY) $< -- $(TIDY_FLAGS)
	@touch $@

lint-python:
	flake8 $(call project_files,-name '*.py')

lint-shell:
	shellcheck $(SHELL_SCRIPTS)

# Debian keeps eslint's modules where only its own build of node looks.
lint-script:
	$(if $(PAGE_SCRIPTS),NODE_PATH=/usr/share/nodejs:/usr/lib/nodejs /usr/bin/eslint -f unix $(PAGE_SCRIPTS))

-include $(TIDY_STAMPS:.ok=.d)
