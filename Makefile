# `make` builds build/schedblame and installs nothing. The rest is in release/*.mk and tests/*.mk.
VERSION := 0.1.0
BUILD ?= build
CLANG ?= clang
LLVM_STRIP ?= llvm-strip
MUSL_CC ?= musl-gcc
KERNEL_HEADERS ?= /usr/include
MACHINE ?= $(shell uname -m)

WARNINGS := -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
LANGUAGE := -std=c11 -D_GNU_SOURCE -iquote . -iquote src -DVERSION='"$(VERSION)"'
# The binary must stay small, so only what runs for each record is built for speed.
SMALLEST ?= -Os
FASTEST ?= -O2
OPTIMISE := $(SMALLEST)
FAST_FILES := $(addprefix base/,codec crc histogram index sort) \
	symbols/cfi symbols/frame_state symbols/unwind report/record_sum \
	$(addprefix blame/,group_rq handoffs history log_reader matrix runs spans waiters) \
	$(addprefix model/,builder rollup stretches wait_graph) \
	$(addprefix recording/,container reader seconds stored_interval)
$(FAST_FILES:%=$(BUILD)/obj/src/%.o): OPTIMISE := $(FASTEST)
CFLAGS ?= $(OPTIMISE) -g
MUSL_CFLAGS = $(LANGUAGE) $(WARNINGS) $(CFLAGS) -isystem $(BUILD)/include \
	-ffunction-sections -fdata-sections -fstack-protector-strong \
	-fno-pie -fno-asynchronous-unwind-tables -ffile-prefix-map="$(CURDIR)"=.
# A build id would sum the debug information, and with it the paths of this build.
MUSL_LDFLAGS = -static -Wl,--gc-sections -Wl,-z,noexecstack -Wl,-z,stack-size=1048576 \
	-Wl,--build-id=none
BPF_CFLAGS := -target bpf -std=gnu11 -O2 -g -Wall -Wextra -Werror -ffreestanding -iquote . \
	-fdebug-compilation-dir=. -D__TARGET_$(MACHINE)
BPF_CFLAGS_418 := -mcpu=v2 -DOBJECT=418
BPF_CFLAGS_510 := -mcpu=v3 -DOBJECT=510

SOURCES := $(sort $(wildcard loader/*.c src/*/*.c))
TRACERS := $(patsubst bpf/%.bpf.c,%,$(sort $(wildcard bpf/*.bpf.c)))
BPF_OBJECTS := $(foreach t,$(TRACERS),$(BUILD)/bpf/$(t).418.o $(BUILD)/bpf/$(t).510.o)
# Pages' scripts and styles: src/why/page.js becomes embedded_why_page_js.
ASSETS := $(sort $(wildcard src/*/*.js src/*/*.css src/*/*.html))
EMBEDDED := $(BPF_OBJECTS:$(BUILD)/%=$(BUILD)/embedded/%.o) $(ASSETS:src/%=$(BUILD)/embedded/%.o)
OBJECTS := $(SOURCES:%.c=$(BUILD)/obj/%.o)

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY:
all: $(BUILD)/schedblame

-include btf/embed.mk

$(BUILD)/schedblame: $(BUILD)/schedblame.debug
	$(LLVM_STRIP) -o $@ $<

$(BUILD)/schedblame.debug: $(BUILD)/obj/src/main.o $(OBJECTS) $(EMBEDDED)
	$(MUSL_CC) $(MUSL_LDFLAGS) -o $@ $^

$(BUILD)/obj/%.o: %.c Makefile | $(BUILD)/include
	@mkdir -p $(@D)
	$(MUSL_CC) $(MUSL_CFLAGS) -MMD -MP -c -o $@ $<

# musl-gcc must see the kernel's headers but none of glibc's, which share their directory.
$(BUILD)/include:
	@mkdir -p $@
	ln -sfn $(KERNEL_HEADERS)/linux $(KERNEL_HEADERS)/asm-generic \
		$(firstword $(wildcard $(KERNEL_HEADERS)/$(MACHINE)-linux-gnu/asm) $(KERNEL_HEADERS)/asm) $@

define compile_bpf
	@mkdir -p $(@D)
	$(CLANG) $(BPF_CFLAGS) $(BPF_CFLAGS_$(1)) -MMD -MP -c -o $@ $<
	$(LLVM_STRIP) -g $@
endef
$(BUILD)/bpf/%.418.o: bpf/%.bpf.c Makefile
	$(call compile_bpf,418)
$(BUILD)/bpf/%.510.o: bpf/%.bpf.c Makefile
	$(call compile_bpf,510)

define embed
	@mkdir -p $(@D)
	$(MUSL_CC) -c -o $@ -DFILE='"$<"' -DSYMBOL=embedded_$(subst .,_,$(subst /,_,$(1))) \
		src/base/embed.S
endef
$(BUILD)/embedded/bpf/%.o.o: $(BUILD)/packed/% src/base/embed.S
	$(call embed,$*)
$(BUILD)/trimmed/%: src/% Makefile
	@mkdir -p $(@D)
	sed -e 's/^ *//' -e '\|^//|d' -e '/^$$/d' $(if $(filter %.css,$<),-e 's/\([:;{]\) /\1/g') $< >$@
$(BUILD)/embedded/%.o: $(BUILD)/trimmed/% src/base/embed.S
	$(call embed,$*)

clean:
	rm -rf $(BUILD)

include $(sort $(wildcard tests/*.mk)) $(sort $(wildcard release/*.mk))
-include $(OBJECTS:.o=.d) $(BUILD)/obj/src/main.d $(BPF_OBJECTS:.o=.d)
